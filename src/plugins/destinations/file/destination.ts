import { dirname } from "node:path";
import { z } from "zod";
import { JsonLines } from "../../../formats/json/lines.js";
import { systemDisk } from "../../../storage/disk.js";
import { checkDiskShare, diskCheckMs, retainedBytesMax } from "../../../storage/disk-share.js";
import { messageOf } from "../../../support/errors.js";
import { Mutex } from "../../../support/mutex.js";
import {
  type BatchContext,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
  type EncodedBatch,
  type EncodingDestination,
} from "../../api/destination.js";
import { duration, size } from "../../api/options.js";
import { encodedBatchesOf } from "../encoded-batch.js";
import { type FileEnd, LiveFile, statIfAny } from "./live-file.js";
import { type Note, recover } from "./recovery.js";
import { partSizes, removePart, rotate } from "./rotation.js";

const config = z.strictObject({
  path: z.string().min(1).describe("The live file. Missing folders are made."),
  rotation: z
    .strictObject({
      max_size: size
        .refine((bytes) => bytes > 0, "max_size must be above 0")
        .optional()
        .describe("A line that would take the file past this size starts a new one."),
      max_age: duration
        .refine((ms) => ms > 0, "max_age must be above 0")
        .optional()
        .describe("A line that comes this long after the file's first starts a new one."),
      keep: z
        .int()
        .min(1)
        .optional()
        .describe("How many rotated files are kept, if the disk has room. By default, all."),
    })
    .refine(({ max_size, max_age }) => max_size !== undefined || max_age !== undefined, {
      error: "rotation needs max_size, max_age or both",
    })
    .optional()
    .describe("When the live file is set aside for a new one. By default, never."),
});

type Config = z.output<typeof config>;

/** On a small disk a file is rotated at this part of the share, so that no removal takes all. */
const LIVE_SHARE: number = 1 / 4;
const LIVE_BYTES_MIN: number = 256 * 1024;

class JsonLinesFile implements EncodingDestination {
  readonly beginBatch: () => EncodedBatch;
  readonly #path: string;
  readonly #rotation: NonNullable<Config["rotation"]>;
  readonly #context: DestinationContext;
  readonly #live: LiveFile;
  /** Keeps a sweep apart from a write. */
  readonly #mutex = new Mutex();
  /** Of the rotated files, when they were last listed. */
  #partBytes = 0;
  #sweepTimer: unknown;
  /** When the live file got its first line, on the data folder's clock. */
  #started: { readonly inode: string; readonly ageMs: number } | undefined;

  constructor({ path, rotation = {} }: Config, context: DestinationContext) {
    this.#path = context.resolvePath(path);
    this.#rotation = rotation;
    this.beginBatch = encodedBatchesOf(
      () => new JsonLines(context.shape),
      (lines, batch) => this.#mutex.runExclusive(() => this.#append(lines, batch)),
    );
    this.#context = context;
    this.#live = new LiveFile(this.#path);
  }

  async connect(): Promise<void> {
    await this.#live.open();
    await this.#prune();
    if (this.#rotation.keep) this.#sweepLater(this.#spareBytes());
  }

  close(): Promise<void> {
    this.#context.clock.clearTimeout(this.#sweepTimer);
    this.#sweepTimer = undefined;
    return this.#mutex.runExclusive(() => this.#live.close());
  }

  async #append(lines: JsonLines, batch: BatchContext): Promise<void> {
    const { max_size = Infinity, max_age = Infinity, keep } = this.#rotation;
    let done = 0;
    if (batch.remembered !== undefined) {
      const each = Array.from({ length: lines.count }, (_, at) => lines.bytes(at, at + 1));
      done = await recover(this.#path, batch.remembered, each);
    }
    while (done < lines.count) {
      batch.signal.throwIfAborted();
      const end = await this.#live.end();
      const ownBytes = end.size + this.#partBytes;
      if (!keep) checkDiskShare(ownBytes, this.#spareBytes(), "set rotation.keep");
      const shareBytes = keep ? this.#shareBytes(ownBytes) : Infinity;
      if (ownBytes > shareBytes && this.#partBytes > 0) await this.#prune();
      const liveBytesMax = Math.min(max_size, Math.max(shareBytes * LIVE_SHARE, LIVE_BYTES_MIN));
      const fitting = lines.countFitting(done, liveBytesMax - end.size);
      if (this.#ageMsOf(end) >= max_age || (fitting === 0 && end.size > 0)) {
        await rotate(this.#path);
        await this.#live.open();
        await this.#prune();
        continue;
      }
      const note: Note = { format: 1, inode: end.inode, offset: end.size, done };
      await batch.remember(note);
      done += Math.max(fitting, 1);
      await this.#live.append(lines.bytes(note.done, done));
    }
  }

  /** A file from an earlier run starts at the age that its creation date gives it. */
  #ageMsOf({ inode, size, bornMs }: FileEnd): number {
    const nowMs = this.#context.ageMs();
    if (size === 0 || this.#started?.inode !== inode) {
      const wallMs = Number(this.#context.clock.wallNs() / 1_000_000n);
      const earlierMs = size > 0 && bornMs > 0 ? Math.max(wallMs - bornMs, 0) : 0;
      this.#started = { inode, ageMs: nowMs - earlierMs };
    }
    return nowMs - this.#started.ageMs;
  }

  #spareBytes(): number {
    return systemDisk.freeBytes(dirname(this.#path)) - this.#context.minFreeBytes;
  }

  #shareBytes(ownBytes: number): number {
    const freeBytes = systemDisk.freeBytes(dirname(this.#path));
    return retainedBytesMax(ownBytes, freeBytes, this.#context.minFreeBytes);
  }

  /** Removes the oldest rotated files that are past `keep`, or past the share of the disk. */
  async #prune(): Promise<void> {
    const { keep } = this.#rotation;
    const parts = await partSizes(this.#path);
    this.#partBytes = [...parts.values()].reduce((sum, bytes) => sum + bytes, 0);
    if (!keep) return;
    const liveBytes = Number((await statIfAny(this.#path))?.size ?? 0);
    // Once only, since some file systems report freed space late.
    const shareBytes = this.#shareBytes(liveBytes + this.#partBytes);
    for (const [part, bytes] of parts) {
      if (parts.size <= keep && liveBytes + this.#partBytes <= shareBytes) break;
      this.#context.reportExpired(await removePart(part));
      parts.delete(part);
      this.#partBytes -= bytes;
    }
  }

  /** Others can fill the disk while nothing is written here. */
  #sweepLater(spareBytes: number): void {
    const sweep = async (): Promise<void> => {
      let spareNow = Infinity;
      try {
        spareNow = this.#spareBytes();
        const liveBytes = Number((await statIfAny(this.#path))?.size ?? 0);
        const shareBytes = this.#shareBytes(liveBytes + this.#partBytes);
        if (liveBytes > shareBytes) await rotate(this.#path);
        if (liveBytes + this.#partBytes > shareBytes) await this.#prune();
      } catch (error) {
        this.#context.log.warn({ cause: messageOf(error) }, "old files could not be removed yet");
      }
      if (this.#sweepTimer !== undefined) this.#sweepLater(spareNow);
    };
    const { clock } = this.#context;
    this.#sweepTimer = clock.setTimeout(
      () => this.#mutex.runExclusive(sweep),
      diskCheckMs(spareBytes),
    );
  }
}

export const fileDestination: DestinationDefinition<
  "file",
  Config,
  z.input<typeof config>
> = defineDestination({
  kind: "file",
  description: "JSON lines in a file, each once and whole after a crash.",
  config,
  create: (options, context) => new JsonLinesFile(options, context),
});
