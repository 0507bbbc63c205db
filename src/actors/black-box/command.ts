/** The trigger of `engine.capture()` and of `dc-engine capture`. */
import { z } from "zod";
import { stringifyJson } from "../../formats/json/json.js";
import { parseTime } from "../../formats/recordings/selection.js";
import type { TriggeredCapture } from "../../record/capture.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError } from "../../support/errors.js";
import type { Capture } from "./capture.js";
import { lossesSoFar } from "./capture-file.js";
import type { Recorder } from "./recorder.js";
import { REASON_LENGTH_MAX } from "./triggers.js";
import { windowOf } from "./window.js";

/** A recording that has just been started has no time until its first batch. */
const FIRST_BATCH_MS = 5000;

const requestKeys = z.strictObject({
  id: z.string().optional(),
  time: z.union([z.bigint(), z.string()], "expected nanoseconds, as a bigint").optional(),
  origin: z.string().min(1).max(255).optional(),
  reason: z.string().max(REASON_LENGTH_MAX).optional(),
  /** The answer is then JSON text, since the control socket cannot carry a bigint. */
  json: z.boolean().optional(),
});

type CaptureRequest = z.input<typeof requestKeys>;

function checked(request: unknown): Omit<CaptureRequest, "time"> & { time?: bigint } {
  const { data, error } = requestKeys.safeParse(request);
  const [issue] = error?.issues ?? [];
  if (!data)
    throw new ConfigError(`cannot capture: ${[...(issue?.path ?? []), issue?.message].join(": ")}`);
  const time = data.time === undefined ? undefined : parseTime(data.time);
  if (typeof time === "string") throw new ConfigError(`cannot capture: ${time}`);
  return { ...data, time };
}

function hasBegun({ progress }: Capture): boolean {
  return [...progress.replays.values()].every(
    ({ time, hasEnded }) => hasEnded || time !== undefined,
  );
}

export async function triggerByCommand(
  recorder: Recorder,
  request: unknown,
): Promise<TriggeredCapture[] | string> {
  const { id, time, origin = null, reason, json } = checked(request);
  const { runtime, triggerStore } = recorder.deps;
  const ids = recorder.captures.map(({ entry }) => entry.id);
  const captures = recorder.captures.filter(({ entry }) => entry.id === (id ?? entry.id));
  if (id !== undefined && captures.length === 0) {
    throw new ConfigError(`there is no capture "${id}"${didYouMean(id, ids)}`);
  }
  if (time === undefined && !captures.every(hasBegun)) {
    const patience = AbortSignal.timeout(FIRST_BATCH_MS);
    await recorder.changed.until(() => captures.every(hasBegun) || recorder.isClosed, patience);
  }
  if (recorder.isClosed) throw new Error("cannot capture: the engine has been stopped");
  const cause = { trigger: "command", reason } as const;
  const triggerings = captures.map((capture) => {
    const at = time ?? capture.progress.recordedNow(origin) ?? runtime.clock.wallNs();
    return { capture, ...capture.open({ key: runtime.random.epoch(), time: at, cause }, origin) };
  });
  void triggerStore.flush();
  recorder.review();
  const armed = await Promise.all(triggerings.map((triggering) => triggering.armed));
  await Promise.all(captures.map((capture) => capture.spilled()));
  if (armed.includes(false)) throw new Error("the engine stopped before the trigger was on disk");
  const answers: TriggeredCapture[] = [];
  for (const { capture, trigger, ignored } of triggerings) {
    const truncated = ignored ? [] : await lossesSoFar(capture, trigger);
    const path = capture.directory.pathOf(trigger.id);
    answers.push({
      ...windowOf(capture.entry.id, trigger),
      path,
      ...(ignored && { ignored }),
      truncated,
    });
  }
  return json ? stringifyJson(answers) : answers;
}
