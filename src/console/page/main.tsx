import { render } from "preact";
import { App } from "./app.js";

// Graphs and plots measure their text, so the font comes first.
await document.fonts.load('13px "Console Inter"').catch(() => []);
render(<App />, document.getElementById("app") as HTMLElement);
