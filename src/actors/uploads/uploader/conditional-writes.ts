import { posix } from "node:path";
import type { Bucket } from "../../../protocols/s3/bucket.js";
import type { S3Fault } from "../../../protocols/s3/fault.js";
import { RemoteObject, type Stored, spanOf } from "../../../protocols/s3/objects.js";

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
