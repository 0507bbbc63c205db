/** A real engine in its own process, and its console in real Chromium. */
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "../../scripts/chromium.js";
import { until } from "../support/basics.js";
import { startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";

let browser;

export function useChromium() {
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());
}

/** Runs a command that serves the console, and waits for the address that it prints. */
export async function serve(args, options) {
  const run = startCli(args, options);
  const address = () => /http:\/\/127\.0\.0\.1:\d+\//.exec(run.output.stdout + run.output.stderr);
  await until(() => expect(address() ?? run.child.exitCode).not.toBeNull());
  expect(run.child.exitCode, run.output.stderr).toBeNull();
  const [url] = address();
  const kill = async () => {
    run.child.kill("SIGKILL");
    await run.ended;
  };
  return { ...run, url, kill };
}

/** An engine with a Forward Source, `ingest`. `again()` starts it anew, on the same ports. */
export async function startEngine(keys = {}) {
  const dir = scratch();
  const port = await freePort();
  const config = {
    origin: "base",
    sources: [{ id: "ingest", kind: "forward", config: { listen: `127.0.0.1:${port}` } }],
    destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
    ...keys,
  };
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  const dataDir = join(dir, "data");
  const start = async (listen) => {
    const args = ["run", join(dir, "config.yaml"), "--data-dir", dataDir, "--listen", listen];
    const served = await serve(args);
    await until(async () => expect((await fetch(`${served.url}ready`)).status).toBe(200));
    const again = () => start(new URL(served.url).host);
    return { ...served, port, dataDir, again, send: (tag, records) => send(port, tag, records) };
  };
  return start("127.0.0.1:0");
}

/** Sends a JSON frame of the Forward protocol, and waits until it is on disk. Text is JSON. */
async function send(port, tag, records) {
  const socket = connect(port, "127.0.0.1");
  const entries = records.map(
    (data) => `[0,${data.constructor === String ? data : JSON.stringify(data)}]`,
  );
  socket.write(`[${JSON.stringify(tag)},[${entries}],{"chunk":"c"}]`);
  await once(socket, "data");
  socket.destroy();
}

export const odometry = (robot_id, x = 0, y = 0) => ({
  robot_id,
  position: { x, y },
  linear_velocity: { x: 0.2 },
});

/**
 * Opens the page. The test fails if a request leaves its origin, or if the browser reports an
 * error that `expected` does not match. A breach of the Content-Security-Policy is one.
 */
export async function openPage(url, view = "", { expected = /$^/, ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  page.setDefaultTimeout(40_000);
  const errors = [];
  const requests = [];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(String(error)));
  page.on("dialog", (dialog) => errors.push(`a script ran: ${dialog.message()}`));
  page.context().on("request", (request) => requests.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(errors.filter((error) => !expected.test(error))).toEqual([]);
    expect(requests.filter((to) => new URL(to).origin !== new URL(url).origin)).toEqual([]);
  });
  await page.goto(`${url}#/${view}`);
  const panel = (name) => page.getByRole("region", { name, exact: true });
  const button = (name) => page.getByRole("button", { name, exact: true });
  const tab = (name) => page.getByRole("navigation", { name: "Views" }).getByText(name).click();
  return { page, panel, button, tab, requests };
}

/** Waits until an element's text holds this. */
export const shows = (locator, text) =>
  until(async () => expect((await locator.allInnerTexts()).join("\n")).toMatch(text));

/** Waits until the page is no wider than a phone's window. A new size takes it a frame or more. */
export const fitsWidth = (page) =>
  until(async () =>
    expect(await page.locator("html").evaluate((html) => html.scrollWidth), page.url()).toBe(
      page.viewportSize().width,
    ),
  );
