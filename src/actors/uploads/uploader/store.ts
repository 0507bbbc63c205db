import { posix } from "node:path";
import type { Actor } from "xstate";
import type { FilesDestination } from "../../../config/files.js";
import { circuitBreakerMachine } from "../../../machines/circuit-breaker.js";
import type { Backoff } from "../../../plugins/api/options.js";
import { prefixOf } from "../../../plugins/destinations/s3/connection.js";
import { Bucket } from "../../../protocols/s3/bucket.js";
import { S3Fault } from "../../../protocols/s3/fault.js";
import { RemoteObject, type Stored, spanOf } from "../../../protocols/s3/objects.js";
import { Mutex } from "../../../support/mutex.js";
import { OutageLog } from "../../../support/outage-log.js";
import { Throttle } from "../../../support/throttle.js";
import type { Runtime } from "../../runtime.js";
import { spawn } from "../../spawn.js";
import { tidyKey } from "../intents.js";
import { FileRefusal } from "../roots.js";

const CHECK_NAME = ".dc-engine-write-check";
const CHECK_TYPE = "text/plain";
const CHECK_TEXT = "dc-engine writes this to check that the store honours If-None-Match.\n";

/** Some stores accept the condition only on a `put`. */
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

/** How one store treats `If-None-Match: *`. A store may honour, ignore or refuse the header. */
class ConditionalWrites {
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

  /**
   * Writes a small object twice to find out, since a store does not say that it ignores a header.
   */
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

/** When this many different intents fail in a row, the store is at fault, and not a File. */
const FAILED_INTENTS_MAX = 8;

/** The store is unavailable: its breaker has rejected the request, or the request has failed. */
export class StoreUnavailableError extends Error {}

/** One Files Destination, behind its circuit breaker. */
export class UploadStore {
  readonly destination: FilesDestination;
  readonly bucket: Bucket;
  readonly conditions: ConditionalWrites;
  readonly throttle: Throttle;
  readonly #breaker: Actor<typeof circuitBreakerMachine>;
  readonly #outage: OutageLog;
  /** For each key with uploads: their mutex, and how many of them run or wait. */
  readonly #uploads = new Map<string, { readonly mutex: Mutex; count: number }>();

  constructor(
    destination: FilesDestination,
    backoff: Backoff,
    runtime: Runtime,
    onRecovery: () => void,
  ) {
    const log = runtime.log.child({ destination: destination.id });
    this.destination = destination;
    this.bucket = new Bucket(destination, runtime);
    this.conditions = new ConditionalWrites(this.bucket, prefixOf(destination));
    this.throttle = new Throttle(runtime.clock, destination.max_rate);
    const random = runtime.random.fraction;
    const input = { failedIntentsMax: FAILED_INTENTS_MAX, backoff, random, onRecovery };
    const name = `breaker ${destination.id}`;
    this.#breaker = spawn(circuitBreakerMachine, { name, input }, runtime).actor;
    this.#outage = new OutageLog(log, runtime.clock, "upload Files");
  }

  get isDown(): boolean {
    return !this.#breaker.getSnapshot().matches("closed");
  }

  /** Whether the breaker would reject a request now. */
  get isRejecting(): boolean {
    return this.#breaker.getSnapshot().hasTag("rejecting");
  }

  /** Why the last request failed, unless a request has worked since. */
  get error(): string | undefined {
    return this.#outage.cause;
  }

  /** Adds the prefix to a Record's key. Throws `FileRefusal` if the key could leave the prefix. */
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

  /**
   * Runs the uploads to one key in order, since a store without conditional writes lets them race.
   */
  inOrder<Result>(key: string, upload: () => Promise<Result>): Promise<Result> {
    const uploads = this.#uploads.get(key) ?? { mutex: new Mutex(), count: 0 };
    this.#uploads.set(key, uploads);
    uploads.count++;
    return uploads.mutex.runExclusive(upload).finally(() => {
      if (--uploads.count === 0) this.#uploads.delete(key);
    });
  }

  /**
   * Runs an intent's requests through the breaker. Throws `StoreUnavailableError`, or `FileRefusal`
   * for a File that the store will never accept.
   */
  async use<Result>(
    intent: string,
    signal: AbortSignal,
    work: () => Promise<Result>,
  ): Promise<Result> {
    if (this.isRejecting) throw new StoreUnavailableError(this.error);
    const isProbe = this.isDown;
    if (isProbe) this.#breaker.send({ type: "begin", intent });
    try {
      const result = await work();
      this.noteSuccess();
      return result;
    } catch (error) {
      throw error instanceof S3Fault && !signal.aborted ? this.#noteFault(intent, error) : error;
    } finally {
      if (isProbe) this.#breaker.send({ type: "end", intent });
    }
  }

  /** A multipart upload calls this after each part, so that a long probe blocks no other upload. */
  noteSuccess(): void {
    this.#outage.worked();
    // A store that works sends no events, which would only fill the inspector's trace.
    const hasFailed = this.#breaker.getSnapshot().context.failed.length > 0;
    if (hasFailed || this.isDown) this.#breaker.send({ type: "success" });
  }

  /** Returns the error to throw. A fault of one File or one object does not count for the breaker. */
  #noteFault(intent: string, fault: S3Fault): Error {
    if (fault.isBadKey) return new FileRefusal("invalid_key", fault.message);
    if (fault.isTooLarge) return new FileRefusal("too_large", fault.message);
    this.#outage.failed(fault);
    if (fault.isOfObject) return fault;
    this.#breaker.send({ type: "failure", intent });
    return new StoreUnavailableError(fault.message);
  }
}
