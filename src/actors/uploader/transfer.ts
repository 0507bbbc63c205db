/** One File to one key: sending it, whole or in parts, and making sure of what is there. */
import { createHash } from "node:crypto";
import type { Multipart } from "../../storage/intents/progress.js";
import { fewAtOnce } from "../../streams/few-at-once.js";
import type { S3Fault } from "../../wire/s3/fault.js";
import { RemoteObject, type Span, type StoredPart } from "../../wire/s3/objects.js";
import type { FilesPlan } from "../files/plan.js";
import { contentTypeOf } from "./content-type.js";
import type { LocalFile, Meter } from "./local-file.js";
import type { Store } from "./store.js";

const PARTS_MAX = 10_000;
const PARTS_AT_ONCE = 4;

/** What was sent, and what the server made of it. */
export interface Receipt {
  readonly key: string;
  readonly size: number;
  /** Absent for a File that went whole. */
  readonly partBytes?: number;
  /** The ETag that the local bytes come to, by S3's rule. */
  readonly expected: string;
  /** The ETag with which the server answered. */
  readonly answered: string;
}

interface Transfer {
  readonly file: LocalFile;
  readonly store: Store;
  readonly key: string;
  readonly signal: AbortSignal;
  readonly sizes: Pick<FilesPlan, "multipart_threshold" | "part_size">;
  /** What an earlier attempt has begun. */
  readonly unfinished: Multipart | undefined;
  /** Makes a multipart upload's id durable, before any part goes. */
  began(multipart: Multipart): Promise<void>;
  sent(bytes: number): void;
}

function etagOfParts(md5s: readonly Buffer[]): string {
  return `${createHash("md5").update(Buffer.concat(md5s)).digest("hex")}-${md5s.length}`;
}

function meterOf({ store, sent }: Transfer): Meter {
  return { throttle: store.throttle, sent };
}

/** Resolves to the ETag that the parts come to. */
async function eachPart(
  transfer: Transfer,
  partBytes: number,
  work: (span: Span, index: number) => Promise<void>,
): Promise<string> {
  const { file, store, signal } = transfer;
  const indexes = Array.from({ length: Math.ceil(file.size / partBytes) }, (_, index) => index);
  const md5s: Buffer[] = [];
  // On a metered link, parts side by side only mean that more is lost when it fails.
  await fewAtOnce(indexes, store.throttle.isLimited ? 1 : PARTS_AT_ONCE, async (index) => {
    const start = index * partBytes;
    const length = Math.min(partBytes, file.size - start);
    const span = await file.span(start, length, meterOf(transfer), signal);
    await file.assertUnchanged();
    md5s[index] = span.md5;
    await work(span, index);
  });
  return etagOfParts(md5s);
}

async function sendParts(
  transfer: Transfer,
  remote: RemoteObject,
  { id, part_bytes: partBytes }: Multipart,
  finished: ReadonlyMap<number, StoredPart>,
): Promise<Receipt> {
  const { file, store, key, sent } = transfer;
  const etags: string[] = [];
  // The File is unchanged, and the server has checked each part. The verification judges the whole.
  const expected = await eachPart(transfer, partBytes, async (span, index) => {
    const stored = finished.get(index + 1);
    const isThere = stored?.size === span.length;
    if (isThere) sent(span.length);
    etags[index] = isThere ? stored.etag : await remote.putPart(id, index + 1, span);
    store.answered();
  });
  await file.assertUnchanged();
  return { key, size: file.size, partBytes, expected, answered: await remote.complete(id, etags) };
}

/** Undefined when the server has let the upload expire, or has finished it already. */
async function resume(
  transfer: Transfer,
  remote: RemoteObject,
  unfinished: Multipart,
): Promise<Receipt | undefined> {
  try {
    return await sendParts(transfer, remote, unfinished, await remote.parts(unfinished.id));
  } catch (error) {
    const { code, status } = error as S3Fault;
    const isSpoilt = /^(InvalidPart|XMinioInvalidUploadID|MalformedUploadID)$/.test(code);
    if (isSpoilt) await remote.abandon(unfinished.id);
    if (isSpoilt || (status === 404 && code !== "NoSuchBucket")) return undefined;
    throw error;
  }
}

async function sendMultipart(transfer: Transfer, remote: RemoteObject): Promise<Receipt> {
  const { file, key, sizes } = transfer;
  const { size, fingerprint } = file;
  const partBytes = Math.max(sizes.part_size, Math.ceil(size / PARTS_MAX));
  // It may have arrived just before a kill.
  const found = await remote.head();
  if (typeof found === "object" && found.size === size) {
    const expected = await eachPart(transfer, partBytes, async () => undefined);
    if (expected === found.etag) return { key, size, partBytes, expected, answered: expected };
  }
  const id = await remote.begin(contentTypeOf(key));
  const multipart = { id, key, part_bytes: partBytes, fingerprint };
  await transfer.began(multipart);
  return sendParts(transfer, remote, multipart, new Map());
}

async function sendWhole(transfer: Transfer, remote: RemoteObject): Promise<Receipt> {
  const { file, key, signal } = transfer;
  const span = await file.span(0, file.size, meterOf(transfer), signal);
  const answered = await remote.put(span, contentTypeOf(key));
  return { key, size: file.size, expected: span.md5.toString("hex"), answered };
}

/** Throws `FileChanged` if the File has, whatever else went wrong because of it. */
export async function send(transfer: Transfer): Promise<Receipt> {
  const { file, store, key, signal, sizes, unfinished } = transfer;
  const remote = new RemoteObject(store.bucket, key, signal);
  const isLarge = file.size > 0 && file.size >= sizes.multipart_threshold;
  const canResume = unfinished?.fingerprint === file.fingerprint && unfinished.key === key;
  if (unfinished && !canResume) {
    await new RemoteObject(store.bucket, unfinished.key, signal).abandon(unfinished.id);
  }
  try {
    const resumed = canResume ? await resume(transfer, remote, unfinished) : undefined;
    return resumed ?? (await (isLarge ? sendMultipart : sendWhole)(transfer, remote));
  } finally {
    await file.assertUnchanged();
  }
}

/** What the object's own bytes come to, by the same rule as `expected`. */
async function readBack(
  remote: RemoteObject,
  { partBytes }: Receipt,
  pay: (bytes: number) => Promise<void>,
): Promise<string> {
  const md5s: Buffer[] = [];
  let hash = createHash("md5");
  let filled = 0;
  await remote.read(async (piece) => {
    await pay(piece.length);
    for (let rest = piece; rest.length > 0; ) {
      const taken = rest.subarray(0, (partBytes ?? Number.POSITIVE_INFINITY) - filled);
      hash.update(taken);
      filled += taken.length;
      rest = rest.subarray(taken.length);
      if (filled !== partBytes) continue;
      md5s.push(hash.digest());
      [hash, filled] = [createHash("md5"), 0];
    }
  });
  if (partBytes === undefined) return hash.digest("hex");
  return etagOfParts(filled > 0 ? [...md5s, hash.digest()] : md5s);
}

/** Whether the key holds the bytes that were read. A size alone never says so. */
export async function verify(
  store: Store,
  receipt: Receipt,
  signal: AbortSignal,
): Promise<boolean> {
  const { key, size, expected, answered } = receipt;
  const remote = new RemoteObject(store.bucket, key, signal);
  const found = await remote.head();
  // For a key that may only write, the server's hash of what it received is all there is.
  if (found === "hidden") return answered.toLowerCase() === expected;
  if (found === "absent" || found.size !== size) return false;
  if (found.etag.toLowerCase() === expected) return true;
  // The server has checked each Content-MD5, and this is still the object that it made of them.
  if (found.isOpaque && found.etag === answered) return true;
  const pay = (bytes: number): Promise<void> => store.throttle.pay(bytes, signal);
  return (await readBack(remote, receipt, pay)) === expected;
}
