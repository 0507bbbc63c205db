/** Finds where the records go on behind damaged bytes. */
import type { InputFile } from "../input-file.js";
import type { Catalog } from "./catalog.js";
import { CHUNK_HEAD_BYTES, parseChunkHead } from "./chunk.js";
import { FRAME_BYTES, MESSAGE_HEAD_BYTES, Opcode, recordLength } from "./records.js";

const STEP_BYTES: number = 32 * 1024;

/** Whether the bytes start with a chunk's two lengths in agreement, whatever their opcode. */
export function isChunkShaped(bytes: Buffer): boolean {
  const head = parseChunkHead(bytes);
  if (!head || head.dataLength === 0) return false;
  return head.dataOffset + head.dataLength === recordLength(bytes, 0);
}

/** Whether a record of a kind that the format defines starts here, and ends by `end`. */
export async function startsRecord(file: InputFile, at: number, end: number): Promise<boolean> {
  if (at === end) return true;
  const frame = await file.read(at, FRAME_BYTES);
  const opcode = frame[0] ?? 0;
  return opcode >= Opcode.header && opcode <= Opcode.dataEnd && at + recordLength(frame, 0) <= end;
}

/** A schema and a channel are both their ids and three fields that state their lengths. */
async function isDefinitionShaped(file: InputFile, start: number, next: number): Promise<boolean> {
  let at = start + FRAME_BYTES + ((await file.read(start, 1))[0] === Opcode.schema ? 2 : 4);
  for (let field = 0; field < 3; field++) {
    if (at + 4 > next) return false;
    const length = (await file.read(at, 4)).readUInt32LE();
    if (field === 0 && length === 0) return false;
    at += 4 + length;
  }
  return at === next;
}

/**
 * The first offset in `[start, stop)` with a chunk, a definition, or a message on a known channel
 * that another record follows. Records end by `end`.
 */
export async function findRecord(
  file: InputFile,
  catalog: Catalog,
  range: { readonly start: number; readonly stop: number; readonly end: number },
): Promise<number | undefined> {
  const { start, stop, end } = range;
  for (let base = start; base < stop; base += STEP_BYTES) {
    const bytes = await file.read(base, STEP_BYTES + CHUNK_HEAD_BYTES);
    for (let at = 0; at < Math.min(STEP_BYTES, stop - base); at++) {
      const opcode = bytes[at] ?? 0;
      if (opcode < Opcode.schema || opcode > Opcode.chunk) continue;
      const offset = base + at;
      if (opcode === Opcode.chunk && isChunkShaped(bytes.subarray(at))) return offset;
      const next = offset + recordLength(bytes, at);
      if (opcode === Opcode.chunk || next > end) continue;
      const isFound =
        opcode === Opcode.message
          ? next - offset >= MESSAGE_HEAD_BYTES &&
            catalog.isComplete(bytes.readUInt16LE(at + FRAME_BYTES)) &&
            (await startsRecord(file, next, end))
          : await isDefinitionShaped(file, offset, next);
      if (isFound) return offset;
    }
  }
  return undefined;
}
