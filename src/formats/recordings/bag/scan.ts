/** Finds the chunks and connections of a ROS 1 bag whose index is missing or damaged. */
import type { InputFile } from "../input-file.js";
import { cutShort, DamageError, damageOf, type Report, SECTOR_BYTES, widen } from "../recording.js";
import { type BagSpan, type Chunk, readChunk, SERIALS_PER_BYTE } from "./chunk.js";
import { BAG_MAGIC, type Connections, Op, type RecordHead, readData, readHead } from "./records.js";

/** The field that every chunk's header has. Writers put it at different places among the others. */
const CHUNK_FIELD: Buffer = Buffer.from("\x04\0\0\0op=\x05", "latin1");
const CHUNK_HEADER_BYTES_MAX = 64;
const SEARCH_BYTES: number = 1024 * 1024;

async function headAt(file: InputFile, offset: number): Promise<RecordHead | string> {
  try {
    return await readHead(file, offset);
  } catch (error) {
    return damageOf(error);
  }
}

/** The offset of the first chunk from `start` on. */
async function findChunk(file: InputFile, start: number, end: number): Promise<number | undefined> {
  for (let base = start; base < end; base += SEARCH_BYTES) {
    const bytes = await file.read(base, SEARCH_BYTES + CHUNK_FIELD.length - 1);
    for (let at = bytes.indexOf(CHUNK_FIELD); at >= 0; at = bytes.indexOf(CHUNK_FIELD, at + 1)) {
      for (
        let offset = Math.max(start, base + at - CHUNK_HEADER_BYTES_MAX);
        offset < base + at;
        offset++
      ) {
        if ((await file.read(offset, 4)).readUInt32LE() > CHUNK_HEADER_BYTES_MAX) continue;
        const head = await headAt(file, offset);
        if (typeof head !== "string" && head.op === Op.chunk) return offset;
      }
    }
  }
  return undefined;
}

interface Walk {
  readonly chunks: Chunk[];
  /** Where the file breaks off. Undefined when it has been written to its end. */
  readonly cutOffset: number | undefined;
}

/** A chunk's lengths are written when it is closed, and are zero until then. */
async function isOpenChunk(file: InputFile, { dataOffset, end }: RecordHead): Promise<boolean> {
  if (end > dataOffset) return false;
  const next = await headAt(file, end);
  return typeof next === "string" || next.op === Op.message || next.op === Op.connection;
}

async function walkRecords(
  file: InputFile,
  connections: Connections,
  report: Report,
): Promise<Walk> {
  const zerosStart = await file.zerosStart();
  const end = file.size - zerosStart >= SECTOR_BYTES ? zerosStart : file.size;
  const starts: number[] = [];
  const ended = (cutOffset: number | undefined, isTorn: boolean = false): Walk => ({
    cutOffset,
    chunks: starts.map((offset, index) => ({
      offset,
      length: (starts[index + 1] ?? end) - offset,
      isTorn: isTorn && index === starts.length - 1,
    })),
  });
  let chunkInfos = 0;
  for (let offset = BAG_MAGIC.length; offset < end; ) {
    let head: RecordHead | undefined;
    let isTorn = false;
    try {
      head = await readHead(file, offset);
      isTorn = head.op === Op.chunk && (head.end > end || (await isOpenChunk(file, head)));
      if (isTorn || head.end > end) throw new DamageError("its length is wrong");
      if (head.op === Op.chunk) starts.push(offset);
      else if (head.op === Op.connection) connections.add(head.fields, await readData(file, head));
      else if (head.op === Op.chunkInfo) chunkInfos++;
      else if (head.op !== Op.index && head.op !== Op.bagHeader)
        throw new DamageError("its kind is unknown");
      offset = head.end;
    } catch (error) {
      const cause = damageOf(error);
      const next = await findChunk(file, offset + 1, end);
      if (isTorn) starts.push(offset);
      const isCut =
        isTorn || cause === "it ends early" || (head?.end ?? offset + SECTOR_BYTES) > end;
      if (next === undefined && isCut) return ended(end, isTorn);
      report(`the bytes from offset ${offset} to ${next ?? end} cannot be read: ${cause}`);
      if (next === undefined) return ended(undefined);
      offset = next;
    }
  }
  return ended(chunkInfos > 0 && chunkInfos >= starts.length ? undefined : end);
}

export interface Scan {
  readonly spans: BagSpan[];
  /** Only when the file ends early, and has no other fault. */
  readonly cutSerial: number | undefined;
}

/** Reads every chunk, since only its messages tell its times. */
export async function scanBag(
  file: InputFile,
  connections: Connections,
  report: Report,
): Promise<Scan> {
  let isDamaged = false;
  const onDamage: Report = (fault) => {
    isDamaged = true;
    report(fault);
  };
  const { chunks, cutOffset } = await walkRecords(file, connections, onDamage);
  const spans: BagSpan[] = [];
  let endSerial = 0;
  for (const chunk of chunks) {
    const messages = await readChunk(file, chunk, onDamage, connections);
    const [first] = messages;
    if (!first) continue;
    const times = { startTime: first.time, endTime: first.time };
    for (const { time } of messages) widen(times, time);
    const channelIds = [...new Set(messages.map(({ channelId }) => channelId))];
    spans.push({ ...chunk, ...times, channelIds, firstSerial: chunk.offset * SERIALS_PER_BYTE });
    endSerial = first.serial + messages.length;
  }
  if (cutOffset === undefined) return { spans, cutSerial: undefined };
  report(cutShort(cutOffset));
  return { spans, cutSerial: isDamaged ? undefined : endSerial };
}
