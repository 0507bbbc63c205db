import { basename } from "node:path";
import type { ConsoleSettings } from "../config/console.js";
import type { InspectorUpdate } from "../record/trace.js";
import { systemClock } from "../support/clock.js";
import { type Listening, listen } from "./http/listener.js";
import { handlerOf } from "./routes.js";
import { readTrace } from "./trace-file.js";

/** A console whose only view is the inspector, on a saved trace. */
export async function serveTrace(settings: ConsoleSettings, file: string): Promise<Listening> {
  const { charts, actors, timeline } = await readTrace(file);
  const inspection = { charts, actors, timeline };
  const whole = { ...inspection, reset: true, removed: [], timeline_max: timeline.length };
  const follow = (): (() => InspectorUpdate | undefined) => {
    const untold = [whole];
    return () => untold.pop();
  };
  const handle = handlerOf({
    about: { mode: "trace", title: basename(file) },
    clock: systemClock,
    mask: (text) => text,
    inspector: { read: () => inspection, follow },
  });
  return listen(settings, { handle, readiness: () => ({ ready: false, cause: "it is a trace" }) });
}
