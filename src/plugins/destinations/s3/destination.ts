import { randomUUID } from "node:crypto";
import { z } from "zod";
import { Bucket } from "../../../protocols/s3/bucket.js";
import { S3Fault } from "../../../protocols/s3/fault.js";
import { RemoteObject, type Span, spanOf } from "../../../protocols/s3/objects.js";
import { forEachLimit } from "../../../support/concurrency.js";
import { BadRecordError } from "../../../support/errors.js";
import {
  type Destination,
  type DestinationBatch,
  type DestinationContext,
  type DestinationDefinition,
  defineDestination,
} from "../../api/destination.js";
import { duration, size } from "../../api/options.js";
import { bucketKeys, prefixOf, requireBothKeys } from "./connection.js";
import { type BatchName, gzippedLines, partitionsOf } from "./objects.js";

const UPLOADS_AT_ONCE = 4;

/** A server that calls so small an object too large is set up wrongly: no Record is to blame. */
const PLAUSIBLE_LIMIT_BYTES: number = 64 * 1024;

/** A batch stays within one segment of the log, and none is larger. */
const BATCH_BYTES_MAX: number = 64 * 1024 * 1024;

const config = bucketKeys
  .extend({
    encoding: z
      .enum(["jsonl", "parquet"])
      .default("jsonl")
      .describe("Gzipped JSON lines, or Parquet with a typed column for each field."),
    batch: z
      .strictObject({
        max_size: size
          .refine((bytes) => bytes > 0 && bytes <= BATCH_BYTES_MAX, "write up to 64MiB, above 0")
          .prefault("4MiB")
          .describe("Upload once this much waits in the log."),
        max_age: duration
          .refine((ms) => ms > 0, "max_age must be above 0")
          .prefault("1m")
          .describe("Upload once a Record has waited this long."),
      })
      .prefault({})
      .describe("When the waiting Records become objects."),
  })
  .superRefine(requireBothKeys);

type Config = z.output<typeof config>;

interface NewObject {
  readonly key: string;
  readonly span: Span;
  readonly contentType: string;
}

class RecordObjects implements Destination {
  readonly batching: Destination["batching"];
  readonly check: Destination["check"];
  readonly #encoding: Config["encoding"];
  readonly #context: DestinationContext;
  readonly #bucket: Bucket;
  readonly #prefix: string;
  /** Of the batch in hand, so that a link that keeps failing still gets through it. */
  readonly #storedKeys = new Set<string>();

  constructor(config: Config, context: DestinationContext) {
    this.batching = { bytes: config.batch.max_size, ageMs: config.batch.max_age };
    this.#encoding = config.encoding;
    if (config.encoding === "parquet") this.check = (record) => void record.data;
    this.#context = context;
    this.#bucket = new Bucket(config, context);
    this.#prefix = prefixOf(config);
  }

  connect(signal: AbortSignal): Promise<void> {
    return this.#bucket.probe(this.#prefix, signal);
  }

  async write(batch: DestinationBatch): Promise<void> {
    const name = this.#nameOf(batch);
    // On a retry too, since it may be `remember` that failed.
    await batch.remember(name);
    const [largest, ...others] = await this.#missingObjects(batch, name);
    // It goes alone, so that a refusal of its size finds nothing stored that a split would repeat.
    if (largest) await this.#putFirst(largest, batch);
    await forEachLimit(others, UPLOADS_AT_ONCE, (object) => this.#put(object, batch));
    this.#storedKeys.clear();
  }

  close(): void {
    this.#bucket.disconnect();
  }

  #nameOf({ remembered }: DestinationBatch): BatchName {
    const earlier = remembered as Partial<BatchName> | null | undefined;
    // The note may be another kind's, if this Destination's kind was changed.
    if (earlier?.nonce && (earlier.format === 1 || earlier.format === 2))
      return earlier as BatchName;
    this.#storedKeys.clear();
    const now = new Date(Number(this.#context.clock.wallNs() / 1_000_000n));
    const stamp = now.toISOString().replace(/[-:.]/g, "");
    return { format: 2, stamp, nonce: randomUUID(), encoding: this.#encoding };
  }

  /** The largest first. */
  async #missingObjects(batch: DestinationBatch, name: BatchName): Promise<NewObject[]> {
    const objects: NewObject[] = [];
    const parquet = name.encoding === "parquet" && (await import("./parquet-object.js"));
    const contentType = parquet ? "application/vnd.apache.parquet" : "application/gzip";
    for (const partition of partitionsOf(batch.records, name)) {
      batch.signal.throwIfAborted();
      const key = this.#prefix + partition.key;
      if (this.#storedKeys.has(key)) continue;
      const body = await (parquet
        ? parquet.parquetObject(partition.records, this.#context.datasets)
        : gzippedLines(partition.records));
      objects.push({ key, span: spanOf(body, batch.sent), contentType });
    }
    return objects.sort((a, b) => b.span.length - a.span.length);
  }

  async #putFirst(object: NewObject, batch: DestinationBatch): Promise<void> {
    try {
      await this.#put(object, batch);
    } catch (error) {
      const bytes = object.span.length;
      const tooLarge = error instanceof S3Fault && error.isTooLarge;
      if (!tooLarge || bytes <= PLAUSIBLE_LIMIT_BYTES || this.#storedKeys.size > 0) throw error;
      throw new BadRecordError(`the server refuses an object of ${bytes} bytes as too large`);
    }
  }

  async #put({ key, span, contentType }: NewObject, { signal }: DestinationBatch): Promise<void> {
    const remote = new RemoteObject(this.#bucket, key, signal);
    await remote.put(span, contentType, { metadata: { "dc-format": "1" } });
    this.#storedKeys.add(key);
  }
}

export const s3Destination: DestinationDefinition<
  "s3",
  Config,
  z.input<typeof config>
> = defineDestination({
  kind: "s3",
  description:
    "JSON lines or Parquet in an S3 bucket, by origin, topic and date; each Record once.",
  config,
  create: (options, context) => new RecordObjects(options, context),
});
