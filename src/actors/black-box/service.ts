import type { CaptureEntry } from "../../config/captures.js";
import type { SourceEntry } from "../../config/model.js";
import type { Source, SourceBatch } from "../../plugins/api/source.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import { CAPTURES_SOURCE, CAPTURES_TOPIC } from "../../record/capture.js";
import type { Channel } from "../../record/record.js";
import type { Claim, RoutedRecord } from "../../record/routed.js";
import { matchesTopic } from "../../record/topic.js";
import type { BridgeService, ServiceDeps, SourceTraits } from "../bridge/service.js";
import { ManagedNode } from "../managed-node.js";
import { runtimeAt } from "../spawn.js";
import { triggerByCommand } from "./command.js";
import { Recorder } from "./recorder.js";
import { CaptureReports } from "./reports.js";

/** Keeps the captures' topics, and writes the window around each trigger as an MCAP File. */
export class BlackBox implements BridgeService {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly answers: BridgeService["answers"] = {
    capture: async (request: unknown) => triggerByCommand(this.#running(), request),
  };
  readonly #deps: ServiceDeps;
  #recorder: Recorder | undefined;

  constructor(given: ServiceDeps) {
    const deps = { ...given, runtime: runtimeAt(given.runtime, "black-box") };
    const reports = new CaptureReports();
    const close = async (): Promise<void> => {
      const recorder = this.#recorder;
      this.#recorder = undefined;
      await recorder?.close();
    };
    this.#deps = deps;
    this.lifecycle = new ManagedNode(deps.runtime, {
      configure: async () => {
        this.#recorder = await Recorder.open(deps, reports);
        this.#warnIfNotUploaded();
      },
      activate: () => {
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

  see(
    source: string,
    records: readonly RoutedRecord[],
    given?: SourceBatch,
  ): Promise<void> | undefined {
    if (source === CAPTURES_SOURCE) return undefined;
    this.#recorder?.noteLosses(source, records, given);
    return records.length > 0 ? this.#recorder?.see(source, records) : undefined;
  }

  heldBack(source: string, isHeld: boolean): void {
    this.#recorder?.heldBack(source, isHeld);
  }

  passed(records: readonly RoutedRecord[], stored: Promise<boolean>): void {
    this.#recorder?.passed(records, stored);
  }

  configured(source: string, { recorded, topics }: SourceTraits): void {
    if (recorded) this.#recorder?.recording(source, topics);
  }

  ended(source: string): void {
    this.#recorder?.ended(source);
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
