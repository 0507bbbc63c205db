/**
 * Sends one File to one Destination: chooses the key, uploads the File, and verifies the object.
 *
 * The key is checked, and then written with `If-None-Match: *`, so of two robots only one gets it.
 * An object that has the File's bytes already counts as its upload. With credentials that may only
 * write, a taken key shows only at the end of an upload, so the File is sent twice. After a lost
 * answer it can then be under both keys, and never under more.
 *
 * An object is verified by its size and ETag, and is read back where only the sizes agree.
 * Credentials that may only write rely on the ETag in the upload's answer.
 */
import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { S3Fault } from "../../../protocols/s3/fault.js";
import {
  RemoteObject,
  type Span,
  type Stored,
  type StoredObject,
  type StoredPart,
} from "../../../protocols/s3/objects.js";
import type { Multipart } from "../../../storage/intents/intent.js";
import { forEachLimit } from "../../../support/concurrency.js";
import type { FilesPlan } from "../plan.js";
import type { LocalFile, Meter } from "./local-file.js";
import { contentTypeOf } from "./local-file.js";
import type { WriteKind } from "./store.js";
import { KEY_BYTES_MAX, type UploadStore } from "./store.js";

const PARTS_MAX = 10_000;
const PARTS_AT_ONCE = 4;

/** MinIO's limit for one part of a key. */
const NAME_BYTES_MAX = 255;
const HASH_DIGITS = 16;

/** After these errors, S3 wants a new multipart upload. */
const RESTART_ERRORS =
  /^(InvalidPart|XMinioInvalidUploadID|MalformedUploadID|ConditionalRequestConflict)$/;

/** What an object with the File's bytes looks like. */
interface Expectation {
  readonly size: number;
  /** Absent for a File that is sent in one request. */
  readonly partBytes?: number;
  /** The ETag of the local bytes, by S3's rule. */
  readonly expected: string;
}

/** What was sent, and what the server answered. */
export interface Receipt extends Expectation {
  readonly key: string;
  /** Absent if the key already had an object that may differ from the File. */
  readonly answered?: Stored;
}

interface TransferRequest {
  readonly file: LocalFile;
  readonly store: UploadStore;
  readonly key: string;
  readonly signal: AbortSignal;
  readonly sizes: Pick<FilesPlan, "multipart_threshold" | "part_size">;
  /** The multipart upload that an earlier attempt began. */
  readonly unfinished: Multipart | undefined;
  /** An earlier attempt has left an object that failed its verification. */
  readonly hasMismatched: boolean;
  /** Makes a multipart upload's id durable, before any part is sent. */
  began(multipart: Multipart): Promise<void>;
  /** From now on the bytes go to this key, and their count starts at 0. */
  chose(key: string): void;
  sent(bytes: number): void;
}

interface Transfer extends TransferRequest {
  /** Whether `key` is the requested key, or contains the File's hash. */
  readonly keyKind: "given" | "content";
}

/** `a/map.pgm` becomes `a/map.<hash>.pgm`. A retry and another robot come to the same key. */
export function contentKeyOf(key: string, sha256: string): string {
  const name = posix.basename(key);
  const folder = key.slice(0, -name.length);
  const [extension = ""] = /(?<=.)(\.[a-z]\w{0,7})?\.\w{1,8}$/i.exec(name) ?? [];
  const ending = `.${sha256.slice(0, HASH_DIGITS)}${extension}`;
  const stemBytesMax =
    Math.min(NAME_BYTES_MAX, KEY_BYTES_MAX - Buffer.byteLength(folder)) - ending.length;
  const stem = [...name.slice(0, name.length - extension.length)];
  while (stem.length > 0 && Buffer.byteLength(stem.join("")) > stemBytesMax) stem.pop();
  return folder + stem.join("") + ending;
}

function etagOfParts(md5s: readonly Buffer[]): string {
  return `${createHash("md5").update(Buffer.concat(md5s)).digest("hex")}-${md5s.length}`;
}

function meterOf({ store, sent }: Transfer): Meter {
  return { throttle: store.throttle, sent };
}

/** Runs `work` for each part, and resolves to the ETag of all parts together. */
async function eachPart(
  transfer: Transfer,
  partBytes: number,
  work: (span: Span, index: number) => Promise<void>,
): Promise<string> {
  const { file, store, signal } = transfer;
  const indexes = Array.from({ length: Math.ceil(file.size / partBytes) }, (_, index) => index);
  const md5s: Buffer[] = [];
  // On a metered link, parallel parts only mean that a failure loses more bytes.
  await forEachLimit(indexes, store.throttle.isLimited ? 1 : PARTS_AT_ONCE, async (index) => {
    const start = index * partBytes;
    const length = Math.min(partBytes, file.size - start);
    const span = await file.span(start, length, meterOf(transfer), signal);
    await file.assertUnchanged();
    md5s[index] = span.md5;
    await work(span, index);
  });
  return etagOfParts(md5s);
}

function kindOf({ file, sizes }: Transfer): WriteKind {
  return file.size > 0 && file.size >= sizes.multipart_threshold ? "multipart" : "put";
}

function partBytesOf({ file, sizes }: Transfer): number {
  return Math.max(sizes.part_size, Math.ceil(file.size / PARTS_MAX));
}

async function expectationOf(transfer: Transfer): Promise<Expectation> {
  const { file, signal } = transfer;
  const { size } = file;
  if (kindOf(transfer) === "put") return { size, expected: await file.hash("md5", signal) };
  const partBytes = partBytesOf(transfer);
  return { size, partBytes, expected: await eachPart(transfer, partBytes, async () => undefined) };
}

/**
 * Writes the object. Undefined if the key has an object that differs, or may differ, from the File.
 */
async function commit(
  { store }: Transfer,
  kind: WriteKind,
  expected: string,
  write: (ifAbsent: boolean) => Promise<Stored>,
): Promise<Stored | undefined> {
  if (store.destination.overwrite) return write(false);
  try {
    return await store.conditions.write(kind, write);
  } catch (error) {
    const { isKeyTaken, etag } = error as S3Fault;
    if (!isKeyTaken) throw error;
    return etag === expected ? { etag, isOpaque: false } : undefined;
  }
}

async function sendParts(
  transfer: Transfer,
  remote: RemoteObject,
  { id, part_bytes: partBytes }: Multipart,
  finished: ReadonlyMap<number, StoredPart>,
): Promise<Receipt> {
  const { file, store, key, sent } = transfer;
  const parts: Stored[] = [];
  // A stored part is reused: the File is unchanged, the server has checked the part, and `verify`
  // checks the whole object.
  const expected = await eachPart(transfer, partBytes, async (span, index) => {
    const stored = finished.get(index + 1);
    const isStored = stored?.size === span.length;
    if (isStored) sent(span.length);
    parts[index] = isStored
      ? { etag: stored.etag, isOpaque: false }
      : await remote.putPart(id, index + 1, span);
    store.noteSuccess();
  });
  await file.assertUnchanged();
  const receipt = { key, size: file.size, partBytes, expected };
  // The parts may have taken hours, and the store may ignore the condition.
  if (!store.destination.overwrite && typeof (await remote.head()) === "object") {
    await remote.abandon(id);
    return receipt;
  }
  const etags = parts.map(({ etag }) => etag);
  let isCompleted = false;
  const answered = await commit(transfer, "multipart", expected, async (ifAbsent) => {
    const { etag, isOpaque } = await remote.complete(id, etags, ifAbsent);
    isCompleted = true;
    return { etag, isOpaque: isOpaque || parts.some((part) => part.isOpaque) };
  });
  if (!isCompleted) await remote.abandon(id);
  return { ...receipt, answered };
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
    const mustRestart = RESTART_ERRORS.test(code);
    if (mustRestart) await remote.abandon(unfinished.id);
    if (mustRestart || (status === 404 && code !== "NoSuchBucket")) return undefined;
    throw error;
  }
}

async function sendMultipart(transfer: Transfer, remote: RemoteObject): Promise<Receipt> {
  const { file, key, unfinished } = transfer;
  const resumed = unfinished && (await resume(transfer, remote, unfinished));
  if (resumed) return resumed;
  const id = await remote.begin(contentTypeOf(key));
  const multipart = { id, key, part_bytes: partBytesOf(transfer), fingerprint: file.fingerprint };
  await transfer.began(multipart);
  return sendParts(transfer, remote, multipart, new Map());
}

async function sendWhole(transfer: Transfer, remote: RemoteObject): Promise<Receipt> {
  const { file, key, signal } = transfer;
  const span = await file.span(0, file.size, meterOf(transfer), signal);
  await file.assertUnchanged();
  const expected = span.md5.toString("hex");
  const answered = await commit(transfer, "put", expected, (ifAbsent) =>
    remote.put(span, contentTypeOf(key), { ifAbsent }),
  );
  return { key, size: file.size, expected, answered };
}

/** Undefined unless the object under the key has the File's bytes. */
async function recognise(
  transfer: Transfer,
  remote: RemoteObject,
  found: StoredObject,
): Promise<Receipt | undefined> {
  const { file, store, key, signal } = transfer;
  if (found.size !== file.size) return undefined;
  const receipt = { key, ...(await expectationOf(transfer)) };
  const isSame = await hasSameBytes(store, remote, found, receipt, signal).catch((error) => {
    // Under SSE-KMS, a key that may look at an object may still be unable to decrypt it.
    if (!(error as S3Fault).isForbidden) throw error;
    return isContentKey(transfer);
  });
  return isSame ? { ...receipt, answered: { etag: found.etag, isOpaque: true } } : undefined;
}

/** A content key contains the File's hash, so the object under that key is the File. */
function isContentKey({ keyKind, hasMismatched }: Transfer): boolean {
  return keyKind === "content" && !hasMismatched;
}

/** Undefined when the key has an object that must stay, or may have one. */
async function sendToKey(transfer: Transfer): Promise<Receipt | undefined> {
  const { store, key, keyKind, signal, unfinished } = transfer;
  const { overwrite } = store.destination;
  const remote = new RemoteObject(store.bucket, key, signal);
  const kind = unfinished ? "multipart" : kindOf(transfer);
  transfer.chose(key);
  const found = overwrite && kind === "put" ? "absent" : await remote.head();
  if (typeof found === "object") {
    // The File may have arrived just before a kill, or its answer may have been lost.
    const same = await recognise(transfer, remote, found);
    if (same || !overwrite) {
      if (unfinished) await remote.abandon(unfinished.id);
      return same;
    }
  }
  const needsCondition = found === "hidden" && !overwrite && keyKind === "given";
  if (needsCondition && !(await store.conditions.areHonoured(kind, key, signal))) return undefined;
  const receipt = await (kind === "put" ? sendWhole : sendMultipart)(transfer, remote);
  if (receipt.answered) return receipt;
  const winner = await remote.head();
  if (typeof winner === "object") return recognise(transfer, remote, winner);
  const answered = { etag: receipt.expected, isOpaque: false };
  return winner === "hidden" && isContentKey(transfer) ? { ...receipt, answered } : undefined;
}

async function sendToFreeKey(request: TransferRequest): Promise<Receipt> {
  const { file, store, key, signal } = request;
  let { unfinished } = request;
  const contentKey = async (): Promise<string> => {
    const sha256 = await file.hash("sha256", signal);
    await file.assertUnchanged();
    return contentKeyOf(key, sha256);
  };
  const isResumable = unfinished?.fingerprint === file.fingerprint;
  const ownKey = isResumable && unfinished?.key !== key ? await contentKey() : undefined;
  if (unfinished && !(isResumable && [key, ownKey].includes(unfinished.key))) {
    await new RemoteObject(store.bucket, unfinished.key, signal).abandon(unfinished.id);
    unfinished = undefined;
  }
  // An upload that was begun under the content key has found the given key taken.
  if (!unfinished || unfinished.key === key) {
    const receipt = await sendToKey({ ...request, keyKind: "given", unfinished });
    if (receipt) return receipt;
    unfinished = undefined;
  }
  const own = { ...request, key: ownKey ?? (await contentKey()), unfinished };
  const receipt = await sendToKey({ ...own, keyKind: "content" });
  return receipt ?? { key: own.key, size: file.size, expected: "" };
}

/**
 * Throws `FileChanged` if the File has changed, in place of any error that the change has caused.
 */
export async function send(request: TransferRequest): Promise<Receipt> {
  try {
    return await request.store.inOrder(request.key, () => sendToFreeKey(request));
  } finally {
    await request.file.assertUnchanged();
  }
}

/** Downloads the object and computes its ETag, by the same rule as `expected`. */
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

async function hasSameBytes(
  store: UploadStore,
  remote: RemoteObject,
  found: StoredObject,
  receipt: Receipt,
  signal: AbortSignal,
): Promise<boolean> {
  const { size, expected, answered } = receipt;
  if (found.size !== size) return false;
  if (found.etag.toLowerCase() === expected) return true;
  // The server has checked each Content-MD5, and the object has not been replaced since.
  if (found.etag === answered?.etag && (found.isOpaque || answered.isOpaque)) return true;
  const pay = (bytes: number): Promise<void> => store.throttle.pay(bytes, signal);
  return (await readBack(remote, receipt, pay)) === expected;
}

/** Whether the key holds the bytes that were read. An equal size is not enough. */
export async function verify(
  store: UploadStore,
  receipt: Receipt,
  signal: AbortSignal,
): Promise<boolean> {
  const { key, expected, answered } = receipt;
  if (!answered) return false;
  const remote = new RemoteObject(store.bucket, key, signal);
  const found = await remote.head();
  // Write-only credentials leave only the answer to check. The server has checked Content-MD5.
  if (found === "hidden") return answered.isOpaque || answered.etag.toLowerCase() === expected;
  return found !== "absent" && hasSameBytes(store, remote, found, receipt, signal);
}
