import type { CaptureEntry } from "../../config/captures.js";
import type { SourceEntry } from "../../config/model.js";
import type { Source } from "../../plugins/api/source.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import { CAPTURES_SOURCE, CAPTURES_TOPIC, type TriggeredCapture } from "../../record/capture.js";
import type { Channel } from "../../record/record.js";
import type { Claim } from "../../record/routed.js";
import { matchesTopic } from "../../record/topic.js";
import type { Stage, StageBatch, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { triggerByCommand } from "./command.js";
import { Recorder } from "./recorder.js";
import { CaptureReports } from "./reports.js";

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

  /** For `engine.capture()` and the `capture` command. It checks the request. */
  async capture(request: unknown): Promise<TriggeredCapture[] | string> {
    return triggerByCommand(this.#running(), request);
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
