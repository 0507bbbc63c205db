import { posix } from "node:path";
import type { FilesDestination } from "../../../config/files.js";
import type { Backoff } from "../../../plugins/api/options.js";
import { prefixOf } from "../../../plugins/destinations/s3/connection.js";
import { Bucket } from "../../../protocols/s3/bucket.js";
import { S3Fault } from "../../../protocols/s3/fault.js";
import { RemoteObject, type Stored, spanOf } from "../../../protocols/s3/objects.js";
import { OutageLog } from "../../../support/outage-log.js";
import { backoffMs } from "../../../support/retry.js";
import { Throttle } from "../../../support/throttle.js";
import type { Runtime } from "../../runtime.js";
import { tidyKey } from "../intents.js";
import { FileRefusal } from "../roots.js";

const CHECK_NAME = ".dc-engine-write-check";
const CHECK_TYPE = "text/plain";
const CHECK_TEXT = "dc-engine writes this to check that the store honours If-None-Match.\n";

/** Some stores take the condition on the first only. */
export type WriteKind = "put" | "multipart";

async function writeCheck(remote: RemoteObject, kind: WriteKind): Promise<void> {
  const span = spanOf([Buffer.from(CHECK_TEXT)], () => undefined);
  if (kind === "put") return void (await remote.put(span, CHECK_TYPE, { ifAbsent: true }));
  const id = await remote.begin(CHECK_TYPE);
  try {
    await remote.complete(id, [(await remote.putPart(id, 1, span)).etag], true);
  } catch (error) {
    await remote.abandon(id);
    throw error;
  }
}

/** What one store makes of `If-None-Match: *`. It may honour it, ignore it or refuse it. */
export class ConditionalWrites {
  readonly #bucket: Bucket;
  readonly #prefix: string;
  readonly #support = new Map<WriteKind, "honoured" | "ignored" | "refused">();

  constructor(bucket: Bucket, prefix: string) {
    this.#bucket = bucket;
    this.#prefix = prefix;
  }

  /** Writes with the condition, or without it where the store refuses it. */
  async write(kind: WriteKind, write: (ifAbsent: boolean) => Promise<Stored>): Promise<Stored> {
    if (this.#support.get(kind) === "refused") return write(false);
    try {
      return await write(true);
    } catch (error) {
      if (!(error as S3Fault).isNotImplemented || this.#support.get(kind) === "honoured")
        throw error;
      this.#support.set(kind, "refused");
      return write(false);
    }
  }

  /** Finds out by writing a small object twice: a store that ignores a header does not say so. */
  async areHonoured(kind: WriteKind, nearKey: string, signal: AbortSignal): Promise<boolean> {
    // A policy may let a robot write only into its own folder.
    const keys = [this.#prefix + CHECK_NAME, posix.join(posix.dirname(nearKey), CHECK_NAME)];
    for (const key of new Set(keys)) {
      if (this.#support.has(kind)) break;
      const remote = new RemoteObject(this.#bucket, key, signal);
      try {
        await writeCheck(remote, kind);
        await writeCheck(remote, kind);
        this.#support.set(kind, "ignored");
      } catch (error) {
        const fault = error as S3Fault;
        if (fault.isKeyTaken) this.#support.set(kind, "honoured");
        else if (fault.isNotImplemented) this.#support.set(kind, "refused");
        else if (!fault.isForbidden) throw error;
      }
    }
    return this.#support.get(kind) === "honoured";
  }
}

export const KEY_BYTES_MAX = 1024;

/** When this many intents fail in a row, the fault is the Destination's and not a File's. */
const FAILING_MAX = 8;

/** The Destination is away, so nothing was tried or nothing got through. */
export class StoreUnavailableError extends Error {}

/** One Files Destination. While it is down, one intent at a time may find out whether it still is. */
export class UploadStore {
  readonly destination: FilesDestination;
  readonly bucket: Bucket;
  readonly conditions: ConditionalWrites;
  readonly throttle: Throttle;
  readonly #runtime: Runtime;
  readonly #backoff: Backoff;
  readonly #recovered: () => void;
  readonly #outage: OutageLog;
  readonly #failing = new Set<string>();
  /** By key: the last upload that has asked for it. */
  readonly #uploads = new Map<string, Promise<unknown>>();
  #probeAtMs = 0;
  #isProbing = false;

  constructor(
    destination: FilesDestination,
    backoff: Backoff,
    runtime: Runtime,
    recovered: () => void,
  ) {
    const log = runtime.log.child({ destination: destination.id });
    this.destination = destination;
    this.bucket = new Bucket(destination, runtime);
    this.conditions = new ConditionalWrites(this.bucket, prefixOf(destination));
    this.throttle = new Throttle(runtime.clock, destination.max_rate);
    this.#runtime = runtime;
    this.#backoff = backoff;
    this.#recovered = recovered;
    this.#outage = new OutageLog(log, runtime.clock, "upload Files");
  }

  get isDown(): boolean {
    return this.#failing.size >= FAILING_MAX;
  }

  /** Whether an attempt would be turned away at present. */
  get isClosed(): boolean {
    return this.isDown && (this.#isProbing || this.#runtime.clock.monotonicMs() < this.#probeAtMs);
  }

  /** Why its last request failed, unless one has worked since. */
  get error(): string | undefined {
    return this.#outage.cause;
  }

  /** The whole key for one that a Record gave. Throws `FileRefusal` if it could leave the prefix. */
  keyFor(given: string): string {
    const name = tidyKey(given);
    const key = prefixOf(this.destination) + name;
    const refuse = (why: string): never => {
      throw new FileRefusal("invalid_key", `the key ${JSON.stringify(given.slice(0, 200))} ${why}`);
    };
    if (name === "" || given.endsWith("/")) refuse("has no name at its end");
    if (given.split(/[/\\]/).includes("..")) refuse('has a part ".."');
    if (/[\p{Cc}\p{Cs}]/u.test(given)) refuse("has a control character");
    if (Buffer.byteLength(key) > KEY_BYTES_MAX) refuse(`is over ${KEY_BYTES_MAX} bytes long`);
    return key;
  }

  urlOf(key: string): string {
    return `s3://${this.destination.bucket}/${key}`;
  }

  /** Runs the uploads to one key in order, so that they do not race where a store cannot judge. */
  inOrder<Result>(key: string, upload: () => Promise<Result>): Promise<Result> {
    const result: Promise<Result> = (this.#uploads.get(key) ?? Promise.resolve())
      .then(upload, upload)
      .finally(() => this.#uploads.get(key) === result && this.#uploads.delete(key));
    this.#uploads.set(key, result);
    return result;
  }

  /** Runs an intent's requests. Throws `StoreAway`, or `FileRefusal` for what it will never take. */
  async use<Result>(
    intent: string,
    signal: AbortSignal,
    work: () => Promise<Result>,
  ): Promise<Result> {
    if (this.isClosed) throw new StoreUnavailableError(this.error);
    const isProbe = this.isDown;
    if (isProbe) this.#isProbing = true;
    try {
      const result = await work();
      this.answered();
      return result;
    } catch (error) {
      throw error instanceof S3Fault && !signal.aborted ? this.#judged(intent, error) : error;
    } finally {
      if (isProbe) this.#isProbing = false;
    }
  }

  /** Something has been stored. A long upload says so after each part, so that it holds up no other. */
  answered(): void {
    const wasDown = this.isDown;
    this.#failing.clear();
    this.#outage.worked();
    if (wasDown) this.#recovered();
  }

  #judged(intent: string, fault: S3Fault): Error {
    if (fault.isBadKey) return new FileRefusal("invalid_key", fault.message);
    if (fault.isTooLarge) return new FileRefusal("too_large", fault.message);
    this.#outage.failed(fault);
    if (fault.isOfObject) return fault;
    const { clock, random } = this.#runtime;
    if (!this.isDown) this.#failing.add(intent);
    this.#probeAtMs = clock.monotonicMs() + backoffMs(this.#backoff, 2, random.fraction());
    return new StoreUnavailableError(fault.message);
  }
}
