import type { FileSettings, FilesDestination } from "../../config/files.js";
import type { SourceEntry } from "../../config/model.js";
import { parseJson } from "../../formats/json/json.js";
import { codecFor } from "../../formats/payload.js";
import type { SourceDefinition } from "../../plugins/api/source.js";
import { STRING_STAMPED, type StringStamped } from "../../protocols/ros/string-stamped.js";
import { UPLOADER_SOURCE } from "../../record/files.js";
import type { Channel } from "../../record/record.js";
import { type Claim, idOf, type RoutedRecord } from "../../record/routed.js";
import { unlessMissing } from "../../storage/disk.js";
import { isIntentName, type NewIntent, stampNow } from "../../storage/intents/intent.js";
import { IntentQueue } from "../../storage/intents/queue.js";
import { bufferOf } from "../../support/bytes.js";
import { sleep } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import { LogLimiter } from "../../support/log-limiter.js";
import { OutageLog } from "../../support/outage-log.js";
import { retry } from "../../support/retry.js";
import type { Stage, StageBatch, StageDeps } from "../bridge/stage.js";
import { ManagedNode } from "../managed-node.js";
import { type CustomKey, customKeysOf } from "../measurements/enrichment.js";
import { superviseOwnChild } from "../processes/own-child.js";
import type { SupervisedProcess } from "../processes/supervised.js";
import type { Runtime } from "../runtime.js";
import { intentOf } from "./intents.js";
import { destinationsListing, type FilesPlan, planOf } from "./plan.js";
import { readmit } from "./roots.js";
import { createStatusSource } from "./status-source.js";

const MARKER = "local_paths";
const POLL_MS = 100;

/** Avoids decoding a Record that cannot name a File, such as every scan under the input `/**`. */
function mayNameFiles({ channel: { encoding, schema }, payload }: RoutedRecord): boolean {
  const isTyped = encoding === "cdr" && schema?.name !== STRING_STAMPED;
  return isTyped ? schema?.text?.includes(MARKER) === true : bufferOf(payload).includes(MARKER);
}

function dataOf({ channel, payload }: RoutedRecord): unknown {
  const data = codecFor(channel).decode(payload);
  const isWrapped = channel.encoding === "cdr" && channel.schema?.name === STRING_STAMPED;
  return isWrapped ? parseJson((data as StringStamped).data) : data;
}

/** The stage of the Files: it queues intents, runs the Uploader, and takes in its status. */
export class Uploads implements Stage {
  readonly lifecycle: ManagedNode;
  readonly entries: readonly SourceEntry[];
  readonly #deps: StageDeps;
  readonly #runtime: Runtime;
  readonly #plan: FilesPlan;
  readonly #queue: IntentQueue;
  readonly #outage: OutageLog;
  readonly #losses: LogLimiter;
  readonly #listings = new WeakMap<Channel, readonly FilesDestination[]>();
  #customKeys: readonly CustomKey[] = [];
  #uploader: SupervisedProcess | undefined;

  constructor(deps: StageDeps) {
    const { runtime } = deps;
    const plan = planOf(deps.config, deps.config.files as FileSettings);
    this.#deps = deps;
    this.#runtime = runtime;
    this.#plan = plan;
    this.#queue = new IntentQueue(runtime.disk, plan.dataDir);
    this.#outage = new OutageLog(runtime.log, runtime.clock, "queue Files for upload");
    this.#losses = new LogLimiter(runtime.log, runtime.clock);
    const definition: SourceDefinition = {
      role: "source",
      kind: UPLOADER_SOURCE,
      create: (_, context) => createStatusSource(plan.dataDir, runtime.disk, context),
    };
    this.entries = [{ id: UPLOADER_SOURCE, path: ["uploader"], definition, config: undefined }];
    this.lifecycle = new ManagedNode("files", runtime, {
      configure: async () => {
        this.#customKeys = await customKeysOf(deps.config, runtime);
        await this.#queue.open();
        await this.#readmit();
      },
      activate: () => this.#startUploader(),
      deactivate: async () => this.#uploader?.stop(deps.deadline),
    });
  }

  claim(_: string, { topic }: Channel): Claim | undefined {
    return destinationsListing(this.#plan, topic).length > 0 ? "seen" : undefined;
  }

  beforeAppend({ source, records }: StageBatch): Promise<void> | undefined {
    const naming = records.filter(
      (record) => this.#listing(record.channel).length > 0 && mayNameFiles(record),
    );
    return naming.length > 0 ? this.#enqueue(source, naming) : undefined;
  }

  afterLastBatch(): void {}

  /** Waits for an empty queue, but not for an external Uploader, which may never start. */
  async settled(stopped: AbortSignal): Promise<void> {
    const { clock, disk } = this.#runtime;
    const { run_uploader, dc_queue } = this.#plan;
    while (run_uploader && !stopped.aborted && this.lifecycle.state !== "finalized") {
      const beganMs = clock.monotonicMs();
      // DC's queue is listed first, since an intent moves from there to our queue.
      const left = (await unlessMissing(disk.list(dc_queue))) ?? [];
      if (!left.some(isIntentName) && (await this.#queue.list()).length === 0) return;
      await sleep(clock, Math.max(POLL_MS, 50 * (clock.monotonicMs() - beganMs)), stopped);
    }
  }

  async #readmit(): Promise<void> {
    const { disk, log } = this.#runtime;
    try {
      const intents = await readmit(this.#queue, this.#plan, disk);
      if (intents > 0) log.info({ intents }, "the new roots admit Files that had been refused");
    } catch (error) {
      // A full disk must not stop the start that drains it. The next start tries again.
      log.warn({}, `cannot look at the refused Files: ${messageOf(error)}`);
    }
  }

  #listing(channel: Channel): readonly FilesDestination[] {
    const listing = this.#listings.get(channel) ?? destinationsListing(this.#plan, channel.topic);
    this.#listings.set(channel, listing);
    return listing;
  }

  /** A full disk holds the batch back, as it does for the log. */
  async #enqueue(source: string, records: readonly RoutedRecord[]): Promise<void> {
    const { config, deadline } = this.#deps;
    const isFinished = config.sources.some(
      ({ id, definition }) => id === source && definition.kind === "directory",
    );
    const intents: NewIntent[] = [];
    for (const record of records) {
      const intent = await this.#intentOf(record, isFinished);
      if (intent) intents.push(intent);
    }
    if (intents.length === 0) return;
    const retryOptions = { outage: this.#outage, clock: this.#runtime.clock, signal: deadline };
    await retry(() => this.#queue.add(intents), retryOptions).catch((error) => {
      throw new Error(`cannot queue Files: ${messageOf(error)}`);
    });
  }

  async #intentOf(record: RoutedRecord, isFinished: boolean): Promise<NewIntent | undefined> {
    const { topic, origin } = record.channel;
    let data: unknown;
    try {
      data = dataOf(record);
    } catch (error) {
      this.#losses.warn({ topic }, `cannot look for Files in a Record: ${messageOf(error)}`);
      return undefined;
    }
    const naming = {
      data,
      record: { id: idOf(record), topic, origin },
      queued: stampNow(this.#runtime),
      destinations: this.#listing(record.channel),
      isFinished,
      customKeys: this.#customKeys,
    };
    return intentOf(naming, this.#plan);
  }

  #startUploader(): void {
    if (!this.#plan.run_uploader) return;
    const { log } = this.#runtime;
    this.#uploader = superviseOwnChild(
      {
        name: "the Uploader",
        args: ["uploader"],
        childConfig: this.#plan,
        silenceMs: this.#deps.config.shipper.heartbeat_timeout,
        exited({ failure }): boolean {
          if (failure) log.error({}, `the Uploader has failed: ${failure.message}`);
          return false;
        },
      },
      this.lifecycle.runtime,
    );
  }
}
