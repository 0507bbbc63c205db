import type { CaptureEntry } from "../../config/captures.js";
import type { SourceEntry } from "../../config/model.js";
import { timeOption } from "../../formats/recordings/selection.js";
import type { Source } from "../../plugins/api/source.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import {
  type AlertRecord,
  CAPTURES_SOURCE,
  CAPTURES_TOPIC,
  type TriggeredCapture,
} from "../../record/capture.js";
import { type Channel, matchesTopic } from "../../record/record.js";
import type { Claim } from "../../record/routed.js";
import { withTimeout } from "../../support/deadline.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError } from "../../support/errors.js";
import type { Stage, StageBatch, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { type ArgsOf, parseArgs } from "../requests.js";
import type { Capture } from "./capture.js";
import { lossesSoFar } from "./capture-file.js";
import { Recorder } from "./recorder.js";
import { CaptureReports } from "./trigger-store.js";
import { windowOf } from "./window.js";

/** A recording that has just been started has no time until its first batch. */
const FIRST_BATCH_MS = 5000;

function checked(request: unknown): Omit<ArgsOf<"capture">, "time"> & { time?: bigint } {
  const data = parseArgs("capture", request);
  return { ...data, time: timeOption("cannot capture", data.time) };
}

function hasBegun({ progress }: Capture): boolean {
  return [...progress.replays.values()].every(
    ({ time, hasEnded }) => hasEnded || time !== undefined,
  );
}

async function triggerByCommand(recorder: Recorder, request: unknown): Promise<TriggeredCapture[]> {
  const { id, time, origin = null, reason } = checked(request);
  const { runtime, triggerStore } = recorder.deps;
  const ids = recorder.captures.map(({ entry }) => entry.id);
  const captures = recorder.captures.filter(({ entry }) => entry.id === (id ?? entry.id));
  if (id !== undefined && captures.length === 0) {
    throw new ConfigError(`there is no capture "${id}"${didYouMean(id, ids)}`);
  }
  if (time === undefined && !captures.every(hasBegun)) {
    const isReady = (): boolean => captures.every(hasBegun) || recorder.isClosed;
    await withTimeout(runtime.clock, FIRST_BATCH_MS, (signal) =>
      recorder.changed.until(isReady, signal),
    );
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
  return answers;
}

/** The stage that keeps the captures' topics, and writes the window around each trigger as an MCAP File. */
export class BlackBox implements Stage {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly #deps: StageDeps;
  #recorder: Recorder | undefined;

  constructor(deps: StageDeps) {
    const reports = new CaptureReports();
    const close = async (): Promise<void> => {
      const recorder = this.#recorder;
      this.#recorder = undefined;
      await recorder?.close();
    };
    this.#deps = deps;
    this.lifecycle = new ManagedNode("black-box", deps.runtime, {
      configure: async () => {
        this.#recorder = await Recorder.open({ ...deps, runtime: this.lifecycle.runtime }, reports);
        this.#warnIfNotUploaded();
      },
      activate: () => {
        this.#running().findRecordings();
        for (const capture of this.#running().captures) capture.resume();
        this.#running().review();
      },
      cleanup: close,
      shutdown: close,
      recover: close,
    });
    const create = (): Source => reports.source(() => this.#recorder?.written());
    const definition = { role: "source", kind: "captures", create } as const;
    this.entries = [{ id: CAPTURES_SOURCE, path: ["captures"], definition, config: undefined }];
  }

  claim(source: string, { topic }: Channel): Claim | undefined {
    if (source === CAPTURES_SOURCE) return undefined;
    const entries = this.#deps.config.captures?.entries ?? [];
    const has = (patterns: readonly string[]): boolean =>
      patterns.some((pattern) => matchesTopic(pattern, topic));
    if (entries.some(({ topics, keep }) => keep === "log" && has(topics))) return "logged";
    const isRead = ({ inputs, alerts }: CaptureEntry): boolean =>
      has(inputs.map((input) => input.topic)) || (topic === ALERTS_TOPIC && alerts.length > 0);
    const isLatched = entries.some(({ latched }) => has(latched));
    return isLatched || entries.some(isRead) ? "seen" : undefined;
  }

  beforeAppend(batch: StageBatch): Promise<void> | undefined {
    return batch.source === CAPTURES_SOURCE ? undefined : this.#recorder?.beforeAppend(batch);
  }

  afterLastBatch(source: string): void {
    this.#recorder?.afterLastBatch(source);
  }

  /** Checks and runs a request of `engine.capture()` or of the `capture` command. */
  async capture(request: unknown): Promise<TriggeredCapture[]> {
    return triggerByCommand(this.#running(), request);
  }

  /** The Alerts whose File is still to come. */
  pendingAlerts(): AlertRecord[] {
    return (this.#recorder?.windows ?? []).flatMap(({ trigger }) => trigger.alert_records ?? []);
  }

  async settled(stopped: AbortSignal): Promise<void> {
    const recorder = this.#recorder;
    // Without Sources, Records can still come from `emit`.
    const haveEnded = this.#deps.config.sources.length > 0;
    await recorder?.changed.until(() => {
      if (haveEnded) for (const window of recorder.windows) window.send("closed");
      return recorder.windows.length === 0;
    }, stopped);
  }

  #running(): Recorder {
    if (this.#recorder) return this.#recorder;
    throw new Error("cannot capture: the collecting nodes are not configured");
  }

  #warnIfNotUploaded(): void {
    const { config, runtime } = this.#deps;
    const inputs = config.files?.destinations.flatMap((destination) => destination.inputs);
    if (!inputs || inputs.some((input) => matchesTopic(input, CAPTURES_TOPIC))) return;
    const remedy = `add ${CAPTURES_TOPIC} to the inputs of a Destination that receives files`;
    runtime.log.warn({}, `captures stay on this machine; to upload them, ${remedy}`);
  }
}
