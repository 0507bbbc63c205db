import { z } from "zod";
import { JsonLines } from "../../wire/json-lines.js";
import {
  type BatchCalls,
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  type Draft,
  defineDestination,
} from "../destination.js";
import { duration, size } from "../options.js";
import { draftsOf, writeAsDraft } from "./drafting.js";
import { type FileEnd, LiveFile } from "./file/live-file.js";
import { type Note, recover } from "./file/recovery.js";
import { prune, rotate } from "./file/rotation.js";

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
      keep: z.int().min(1).optional().describe("How many rotated files are kept. By default, all."),
    })
    .refine(({ max_size, max_age }) => max_size !== undefined || max_age !== undefined, {
      error: "rotation needs max_size, max_age or both",
    })
    .optional()
    .describe("When the live file is set aside for a new one. By default, never."),
});

type Config = z.output<typeof config>;

class JsonLinesFile implements Destination {
  readonly beginDraft: () => Draft;
  readonly #path: string;
  readonly #rotation: NonNullable<Config["rotation"]>;
  readonly #context: DestinationContext;
  readonly #live: LiveFile;
  /** When the live file got its first line, on the data folder's clock. */
  #started: { readonly inode: string; readonly ageMs: number } | undefined;

  constructor({ path, rotation = {} }: Config, context: DestinationContext) {
    this.#path = context.resolvePath(path);
    this.#rotation = rotation;
    this.beginDraft = draftsOf(
      () => new JsonLines(context.shape),
      (lines, batch) => this.#append(lines, batch),
    );
    this.#context = context;
    this.#live = new LiveFile(this.#path);
  }

  async connect(): Promise<void> {
    await this.#live.open();
    await this.#prune();
  }

  write(batch: DestinationBatch): Promise<void> {
    return writeAsDraft(this.beginDraft(), batch);
  }

  close(): Promise<void> {
    return this.#live.close();
  }

  async #append(lines: JsonLines, batch: BatchCalls): Promise<void> {
    const { max_size = Infinity, max_age = Infinity } = this.#rotation;
    let done = 0;
    if (batch.remembered !== undefined) {
      const each = Array.from({ length: lines.count }, (_, at) => lines.bytes(at, at + 1));
      done = await recover(this.#path, batch.remembered, each);
    }
    while (done < lines.count) {
      batch.signal.throwIfAborted();
      const end = await this.#live.end();
      const fitting = lines.countFitting(done, max_size - end.size);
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

  async #prune(): Promise<void> {
    const { keep } = this.#rotation;
    if (keep) await prune(this.#path, keep, (count) => this.#context.reportExpired(count));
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
