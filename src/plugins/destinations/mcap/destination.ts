import { randomUUID } from "node:crypto";
import type { z } from "zod";
import { RecordView } from "../../../formats/record-view.js";
import { CHANNELS_MAX } from "../../../formats/recordings/mcap/writer.js";
import type { DcRecord, RawRecord } from "../../../record/record.js";
import { makeDirDurably, systemDisk } from "../../../storage/disk.js";
import { checkDiskShare, diskCheckMs, retainedBytesMax } from "../../../storage/disk-share.js";
import { messageOf } from "../../../support/errors.js";
import { LogLimiter } from "../../../support/log-limiter.js";
import { Mutex } from "../../../support/mutex.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../../api/destination.js";
import { keepsAll } from "../../api/options.js";
import { type McapDestinationConfig, mcapDestinationConfig } from "./config.js";
import { FinishedSplits } from "./finished-splits.js";
import { type BagCommit, recoverBag, writeCommit } from "./recovery.js";
import { OpenSplit, publishPart } from "./split.js";

/** Each batch costs several fsyncs, and its Records are in memory together. */
const BATCH_BYTES: number = 4 * 1024 * 1024;

/** Under a retention a split is at most this part of the whole, so that no removal takes all. */
const SPLIT_SHARE: number = 1 / 4;
const SPLIT_BYTES_MIN: number = 64 * 1024;

/** A split this near its size is full, since what still fits would go in ever smaller chunks. */
const FULL_SHARE = 0.95;

const SWEEP_MS_MIN = 100;

/** A Dataset's row is JSON on a topic below that of its Record, such as `/odom/poses`. */
function messageOfRecord(record: DcRecord): RawRecord {
  const { dataset, topic, origin, time } = record;
  if (dataset === undefined) return RecordView.rawOf(record);
  const channel = { topic: `${topic}/${dataset}`, origin, encoding: "json" };
  return { channel, time, payload: Buffer.from(record.dataJson()) };
}

class McapBag implements Destination {
  readonly batching: Destination["batching"];
  readonly #dir: string;
  readonly #config: McapDestinationConfig;
  readonly #context: DestinationContext;
  readonly #finished: FinishedSplits;
  readonly #warnings: LogLimiter;
  /** Keeps a sweep apart from a write. */
  readonly #mutex = new Mutex();
  /** Undefined from a failure until the folder is recovered. */
  #commit: BagCommit | undefined;
  #open: OpenSplit | undefined;
  #openedMs = 0;
  #nextNumber = 0;
  #lastSpareBytes = 0;
  #sweepTimer: unknown;

  constructor(config: McapDestinationConfig, context: DestinationContext) {
    this.batching = {
      bytes: BATCH_BYTES,
      ageMs: Math.min(config.flush_interval, config.max_duration),
    };
    this.#dir = context.resolvePath(config.path);
    this.#config = config;
    this.#context = context;
    this.#finished = new FinishedSplits(this.#dir, context);
    this.#warnings = new LogLimiter(context.log, context.clock);
  }

  /** A file holds any bytes, so nothing is decoded. */
  check(record: DcRecord): void {
    if (record.dataset !== undefined) record.dataJson();
  }

  async connect(): Promise<void> {
    await this.#changing(() => this.#tidy());
    this.#sweepLater();
  }

  write(batch: DestinationBatch): Promise<void> {
    return this.#changing(async (commit) => {
      if (batch.remembered === commit.batch) return;
      if (keepsAll(this.#config.retention))
        checkDiskShare(this.#ownBytes, this.#spareBytes, "set a retention");
      const name = randomUUID();
      await batch.remember(name);
      const ended = await this.#append(batch.records);
      const open = this.#open as OpenSplit;
      await open.sync();
      const next = { batch: name, split: open.number, bytes: open.writer.bytes };
      await writeCommit(this.#dir, next);
      this.#commit = next;
      for (const part of ended) await publishPart(part);
      if (ended.length > 0) await this.#tidy();
    });
  }

  async close(): Promise<void> {
    this.#context.clock.clearTimeout(this.#sweepTimer);
    this.#sweepTimer = undefined;
    await this.#mutex.runExclusive(async () => undefined);
    // After a failure the next `connect` finishes the split.
    if (this.#commit) await this.#changing(() => this.#finish());
    this.#commit = undefined;
  }

  /** After any failure, the next change starts again from what is committed on disk. */
  #changing(change: (commit: BagCommit) => Promise<void>): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      try {
        await change(this.#commit ?? (await this.#recover()));
      } catch (error) {
        const open = this.#open;
        [this.#commit, this.#open] = [undefined, undefined];
        await open?.close();
        throw error;
      }
    });
  }

  async #recover(): Promise<BagCommit> {
    await makeDirDurably(systemDisk, this.#dir);
    const commit = await recoverBag(this.#dir, this.#context);
    await this.#finished.refresh();
    this.#nextNumber = Math.max(commit.split, this.#finished.lastNumber) + 1;
    this.#commit = commit;
    return commit;
  }

  /** Returns the parts that it has ended. */
  async #append(records: readonly DcRecord[]): Promise<string[]> {
    const { max_size, max_duration } = this.#config;
    const bytesMax = Math.min(max_size, Math.max(this.#bytesMax() * SPLIT_SHARE, SPLIT_BYTES_MIN));
    const spanMax = BigInt(max_duration) * 1_000_000n;
    const ended: string[] = [];
    for (const record of records) {
      const message = messageOfRecord(record);
      const open = this.#open;
      if (open) {
        const { writer } = open;
        const isTooLarge = (): boolean => writer.bytes + message.payload.length > bytesMax;
        const mayBeFull = isTooLarge();
        // Only compression shows how large the waiting messages are.
        if (mayBeFull) await writer.flush();
        const isFull = mayBeFull && (isTooLarge() || writer.bytes > bytesMax * FULL_SHARE);
        if (isFull || message.time - open.firstTime >= spanMax || writer.channels >= CHANNELS_MAX) {
          await open.end(this.#context.ageMs());
          ended.push(open.part);
          this.#open = undefined;
        }
      }
      if (!this.#open) {
        this.#open = await OpenSplit.create(this.#dir, this.#nextNumber++, message.time);
        this.#openedMs = this.#context.ageMs();
      }
      await this.#open.writer.add(message);
    }
    return ended;
  }

  async #finish(): Promise<void> {
    const open = this.#open;
    await open?.end(this.#context.ageMs());
    this.#open = undefined;
    if (open) await publishPart(open.part);
    await this.#tidy();
  }

  get #ownBytes(): number {
    return this.#finished.bytes + (this.#open?.writer.bytes ?? 0);
  }

  get #spareBytes(): number {
    return systemDisk.freeBytes(this.#dir) - this.#context.minFreeBytes;
  }

  /** The most that the bag may take. */
  #bytesMax(): number {
    const { retention } = this.#config;
    if (keepsAll(retention)) return Number.POSITIVE_INFINITY;
    const freeBytes = systemDisk.freeBytes(this.#dir);
    const share = retainedBytesMax(this.#ownBytes, freeBytes, this.#context.minFreeBytes);
    return Math.min(retention.max_size, share);
  }

  /** Applies the retention, and brings `metadata.yaml` in line with the folder. */
  async #tidy(): Promise<void> {
    await this.#finished.refresh();
    const bytesMax = this.#bytesMax() - (this.#open?.writer.bytes ?? 0);
    await this.#finished.prune(this.#config.retention.max_age, bytesMax);
    await this.#finished.writeMetadata();
    this.#lastSpareBytes = this.#spareBytes;
  }

  /** The Records that wait in the log may still belong in the open split, so they get their time. */
  get #isOverdue(): boolean {
    const openMsMax = this.#config.max_duration + (this.batching?.ageMs ?? 0);
    return this.#open !== undefined && this.#context.ageMs() - this.#openedMs >= openMsMax;
  }

  /** Splits grow old, are deleted by others, and lose their disk space while nothing is written. */
  #sweepLater(): void {
    const { clock } = this.#context;
    const sweep = async (): Promise<void> => {
      await this.#changing(() => (this.#isOverdue ? this.#finish() : this.#tidy())).catch((error) =>
        this.#warnings.warn({ cause: messageOf(error) }, "the bag cannot be tidied yet"),
      );
      if (this.#sweepTimer === timer) this.#sweepLater();
    };
    const { max_duration, retention } = this.#config;
    const soonestMs = Math.max(Math.min(max_duration, retention.max_age) / 10, SWEEP_MS_MIN);
    const timer = clock.setTimeout(sweep, Math.min(soonestMs, diskCheckMs(this.#lastSpareBytes)));
    this.#sweepTimer = timer;
  }
}

export const mcapDestination: DestinationDefinition<
  "mcap",
  McapDestinationConfig,
  z.input<typeof mcapDestinationConfig>
> = defineDestination({
  kind: "mcap",
  description: "A rosbag2 folder of MCAP splits, with each Record once after a crash.",
  config: mcapDestinationConfig,
  create: (config, context) => new McapBag(config, context),
});
