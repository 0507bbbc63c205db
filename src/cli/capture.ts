import type { Command } from "commander";
import type { TriggeredCapture, Truncation } from "../record/capture.js";
import { type DataOptions, dataDirOf, withDataOptions } from "./options.js";
import { print, printable, reportUnreadable, timeText, warn } from "./output.js";

interface CaptureCommandOptions extends DataOptions {
  readonly time?: string;
  readonly origin?: string;
  readonly reason?: string;
}

const WHY_IGNORED = { cooldown: "within the cooldown of", busy: "too many are waiting, up to" };

function lineOf({ capture, id, path, start, end, ignored }: TriggeredCapture): string {
  if (ignored) return `${capture}: ignored, ${WHY_IGNORED[ignored]} ${id}`;
  const [from, to] = [start, end].map((time) => timeText(BigInt(time)));
  return `${capture}: ${from} to ${to} will be written to ${path}`;
}

/** Neither is a loss: the File has all that the engine was there to receive. */
const ONLY_SHORT: readonly Truncation[] = ["late_start", "restart"];

function warnOfLack({ capture, ignored, truncated }: TriggeredCapture): void {
  if (ignored) reportUnreadable(`${capture}: this trigger makes no File`);
  if (truncated.length === 0) return;
  const lack = truncated.includes("no_messages") ? "has no messages so far" : "is incomplete";
  const report = truncated.every((cause) => ONLY_SHORT.includes(cause)) ? warn : reportUnreadable;
  report(`${capture}: the window ${lack} (truncated: ${truncated.join(", ")})`);
}

async function trigger(id: string | undefined, options: CaptureCommandOptions): Promise<void> {
  const { askEngine } = await import("../actors/requests.js");
  const { stringifyJson } = await import("../formats/json/json.js");
  const { time, origin, reason, json } = options;
  const dir = await dataDirOf(options);
  const answer = await askEngine(dir, "capture", { id, time, origin, reason });
  if (!answer) {
    throw new Error(
      `no engine answers for the data folder ${dir}; export reads a stopped one's log`,
    );
  }
  for (const triggered of answer.result) {
    await print(`${json ? stringifyJson(triggered) : printable(lineOf(triggered))}\n`);
    warnOfLack(triggered);
  }
}

export function register(program: Command): void {
  withDataOptions(program.command("capture"))
    .description("trigger the black box of a running engine")
    .argument("[id]", "the capture (default: every one)")
    .option("--time <time>", "the trigger's Record time: RFC 3339, or nanoseconds (default: now)")
    .option("--origin <origin>", "only this robot's Records")
    .option("--reason <text>", "a note for the capture's Record")
    .action(trigger);
}
