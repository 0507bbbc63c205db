/** Writes ROS 1 bags, format 2.0. */
import { lz4Frame, type TestMessage } from "./recordings.js";

const u32 = (...values: number[]) => Buffer.from(Uint32Array.from(values).buffer);
const u64 = (value: number) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const stamp = (time: bigint) => u32(Number(time / 10n ** 9n), Number(time % 10n ** 9n));
const sized = (bytes: Uint8Array) => Buffer.concat([u32(bytes.length), bytes]);

function fields(values: Record<string, string | Buffer>) {
  const field = ([name, value]) =>
    sized(Buffer.concat([Buffer.from(`${name}=`), Buffer.from(value)]));
  return Buffer.concat(Object.entries(values).map(field));
}

function record(op: number, header: Record<string, string | Buffer>, data: Uint8Array) {
  return Buffer.concat([sized(fields({ ...header, op: Buffer.of(op) })), sized(data)]);
}

/** A `std_msgs/String`. */
export function ros1Text(topic: string, time: bigint | number, text: string): TestMessage {
  return { topic, time: BigInt(time), payload: sized(Buffer.from(text)) };
}

/** `unclosed` leaves the file as a killed recorder does: no index, and a last chunk without lengths. */
export function* bagPieces(
  messages: Iterable<TestMessage>,
  options = {},
): Generator<Buffer, Buffer> {
  const { chunkSize = 300, compression = "none", unclosed = false } = options;
  const header = (indexOffset: number, connections: number, chunks: number) => {
    const counts = {
      index_pos: u64(indexOffset),
      conn_count: u32(connections),
      chunk_count: u32(chunks),
    };
    return Buffer.concat([Buffer.from("#ROSBAG V2.0\n"), record(3, counts, Buffer.alloc(40, " "))]);
  };
  const connections = new Map<string, { id: number; bytes: Buffer }>();
  const infos: Buffer[] = [];
  let [offset, size] = [header(0, 0, 0).length, 0];
  let records: Buffer[] = [];
  let entries: { id: number; time: bigint; at: number }[] = [];
  const chunk = (isOpen: boolean) => {
    const plain = Buffer.concat(records);
    const data = compression === "lz4" ? lz4Frame(plain) : plain;
    if (isOpen)
      return Buffer.concat([record(5, { compression, size: u32(0) }, Buffer.alloc(0)), data]);
    const ids = [...new Set(entries.map(({ id }) => id))];
    const own = ids.map((id) => entries.filter((entry) => entry.id === id));
    const indexes = own.map((list, at) => {
      const rows = Buffer.concat(list.flatMap((entry) => [stamp(entry.time), u32(entry.at)]));
      return record(4, { ver: u32(1), conn: u32(ids[at]), count: u32(list.length) }, rows);
    });
    const times = entries.map(({ time }) => time).sort((left, right) => Number(left - right));
    const range = { start_time: stamp(times[0]), end_time: stamp(times.at(-1)) };
    const counts = u32(...ids.flatMap((id, at) => [id, own[at].length]));
    infos.push(
      record(6, { ver: u32(1), chunk_pos: u64(offset), ...range, count: u32(ids.length) }, counts),
    );
    const bytes = Buffer.concat([record(5, { compression, size: u32(size) }, data), ...indexes]);
    [offset, size, records, entries] = [offset + bytes.length, 0, [], []];
    return bytes;
  };
  const add = (bytes: Buffer) => {
    records.push(bytes);
    size += bytes.length;
  };
  yield header(0, 0, 0);
  for (const {
    topic,
    time,
    payload,
    type = "std_msgs/String",
    definition = "string data",
  } of messages) {
    if (size >= chunkSize) yield chunk(false);
    if (!connections.has(topic)) {
      const about = fields({ topic, type, md5sum: "*", message_definition: definition });
      const id = connections.size;
      connections.set(topic, { id, bytes: record(7, { conn: u32(id), topic }, about) });
      add(connections.get(topic).bytes);
    }
    const { id } = connections.get(topic);
    entries.push({ id, time, at: size });
    add(record(2, { conn: u32(id), time: stamp(time) }, payload));
  }
  if (size > 0) yield chunk(unclosed);
  if (unclosed) return header(0, 0, 0);
  yield Buffer.concat([...Array.from(connections.values(), ({ bytes }) => bytes), ...infos]);
  // It replaces the first piece.
  return header(offset, connections.size, infos.length);
}

export function bagBytes(messages: Iterable<TestMessage>, options = {}) {
  const pieces: Buffer[] = [];
  const writer = bagPieces(messages, options);
  let step = writer.next();
  for (; !step.done; step = writer.next()) pieces.push(step.value);
  return Buffer.concat([step.value, ...pieces.slice(1)]);
}
