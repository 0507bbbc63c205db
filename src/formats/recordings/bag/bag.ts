/** A ROS 1 bag: a header, chunks of messages, and an index that is written when the bag is closed. */
import { FaultList } from "../faults.js";
import type { InputFile } from "../input-file.js";
import {
  type Contents,
  DamageError,
  damageOf,
  earliest,
  type Layout,
  RefusedFileError,
  type Report,
  type ResolveSchema,
} from "../recording.js";
import { type BagSpan, describeChunk, readChunk, SERIALS_PER_BYTE } from "./chunk.js";
import { BAG_MAGIC, Connections, Op, type RecordHead, readData, readHead } from "./records.js";
import { scanBag } from "./scan.js";

async function readChunkInfo(file: InputFile, head: RecordHead): Promise<Omit<BagSpan, "length">> {
  const { fields } = head;
  const counts = await readData(file, head);
  const offset = fields.number("chunk_pos", 8);
  const times = { startTime: fields.time("start_time"), endTime: fields.time("end_time") };
  if (times.startTime > times.endTime) throw new DamageError("a chunk ends before it starts");
  if (counts.length !== 8 * fields.number("count", 4))
    throw new DamageError("a chunk's counts are damaged");
  const channelIds = Array.from({ length: counts.length / 8 }, (_, at) =>
    counts.readUInt32LE(8 * at),
  );
  return { offset, ...times, channelIds, firstSerial: offset * SERIALS_PER_BYTE, isTorn: false };
}

/** Undefined when the bag was not closed, or has lost its end. Throws for a damaged index. */
async function readIndex(
  file: InputFile,
  connections: Connections,
): Promise<BagSpan[] | undefined> {
  const { fields, end: firstChunk } = await readHead(file, BAG_MAGIC.length);
  if (fields.text("encryptor")) {
    throw new RefusedFileError(
      `${file.path} is an encrypted ROS 1 bag; decrypt it with \`rosbag decrypt\``,
    );
  }
  const indexOffset = fields.number("index_pos", 8);
  if (indexOffset === 0 || indexOffset > file.size) return undefined;
  const infos: Omit<BagSpan, "length">[] = [];
  const chunkCount = fields.number("chunk_count", 4);
  for (
    let left = fields.number("conn_count", 4) + chunkCount, offset = indexOffset;
    left > 0;
    left--
  ) {
    const head = await readHead(file, offset);
    if (head.op === Op.connection) connections.add(head.fields, await readData(file, head));
    else infos.push(await readChunkInfo(file, head));
    offset = head.end;
  }
  infos.sort((left, right) => left.offset - right.offset);
  const spans = infos.map((info, at) => ({
    ...info,
    length: (infos[at + 1]?.offset ?? indexOffset) - info.offset,
  }));
  const isIntact = ({ length, channelIds = [] }: BagSpan): boolean =>
    length > 0 && channelIds.every((id) => connections.byId.has(id));
  if (
    spans.length !== chunkCount ||
    (spans[0]?.offset ?? indexOffset) !== firstChunk ||
    !spans.every(isIntact)
  ) {
    throw new DamageError("it does not agree with the file");
  }
  return spans;
}

function layoutOf(
  file: InputFile,
  { byId }: Connections,
  spans: readonly BagSpan[],
  report: Report,
): Layout<BagSpan> {
  return {
    spans,
    channel: (id) => byId.get(id),
    describe: describeChunk,
    load: (span, onFault = report) => readChunk(file, span, onFault),
  };
}

/** Keeps no index: it is read again when the file's turn comes. */
function indexedContents(file: InputFile, connections: Connections, startTime: bigint): Contents {
  return {
    channels: [...connections.byId.values()],
    startTime,
    growsInPlace: true,
    layOut: async (report) =>
      layoutOf(file, connections, (await readIndex(file, connections)) ?? [], report),
  };
}

/** Reads only the index, or the whole file when it has none. */
export async function openBag(file: InputFile, resolve: ResolveSchema): Promise<Contents> {
  let indexFault: string | undefined;
  try {
    const connections = new Connections(resolve);
    const spans = await readIndex(file, connections);
    if (spans)
      return indexedContents(file, connections, earliest(spans.map((span) => span.startTime)));
  } catch (error) {
    indexFault = `its index cannot be read, so the file is scanned: ${damageOf(error)}`;
  }
  const faults = new FaultList();
  const connections = new Connections(resolve);
  const { spans, cutSerial } = await scanBag(file, connections, (fault) => void faults.add(fault));
  if (indexFault && faults.all.length === 0) faults.add(indexFault);
  return {
    channels: [...connections.byId.values()],
    startTime: earliest(spans.map((span) => span.startTime)),
    cutSerial,
    growsInPlace: true,
    async layOut(report: Report): Promise<Layout> {
      for (const fault of faults.all) report(fault);
      return layoutOf(file, connections, spans, report);
    },
  };
}
