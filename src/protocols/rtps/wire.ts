/** RTPS messages, as in chapter 9 of the OMG's DDSI-RTPS 2.5. We read both byte orders, and write one. */

/** A participant's id: the first 12 bytes of each of its GUIDs, as 24 hex digits. */
export type Prefix = string;

export const Vendor = { unknown: 0x0000, fastDds: 0x010f, cyclone: 0x0110 } as const;

export const Entity = {
  unknown: 0,
  participant: 0x1c1,
  participantWriter: 0x100c2,
  participantReader: 0x100c7,
  publicationsWriter: 0x3c2,
  publicationsReader: 0x3c7,
  subscriptionsWriter: 0x4c2,
  subscriptionsReader: 0x4c7,
} as const;

const Id = {
  pad: 0x01,
  ackNack: 0x06,
  heartbeat: 0x07,
  gap: 0x08,
  timestamp: 0x09,
  source: 0x0c,
  destination: 0x0e,
  nackFrag: 0x12,
  heartbeatFrag: 0x13,
  data: 0x15,
  dataFrag: 0x16,
} as const;

const Flag = { littleEndian: 1, final: 2, noTime: 2, inlineQos: 2, data: 4, key: 8 } as const;

const MAGIC = 0x52545053;
const HEADER_BYTES = 20;
const NO_PREFIX: Prefix = "00".repeat(12);
const SENTINEL = 1;
/** The most numbers that one set can span. */
export const SET_SPAN = 256;

/** 32 hex digits. ROS uses the same bytes as a publisher's GID. */
export function guidOf(prefix: Prefix, entity: number): string {
  return prefix + entity.toString(16).padStart(8, "0");
}

export function prefixOf(guid: string): Prefix {
  return guid.slice(0, 24);
}

export function entityOf(guid: string): number {
  return Number.parseInt(guid.slice(24), 16);
}

/** Datagrams in a row mostly name the same participant, and to compare bytes costs less than a new text. */
class PrefixReader {
  readonly #bytes: Buffer = Buffer.alloc(12);
  #prefix: Prefix = NO_PREFIX;

  at(bytes: Buffer, start: number): Prefix {
    for (let index = 0; index < 12; index++) {
      if (bytes[start + index] === this.#bytes[index]) continue;
      bytes.copy(this.#bytes, 0, start, start + 12);
      this.#prefix = this.#bytes.toString("hex");
      break;
    }
    return this.#prefix;
  }
}

const sources = new PrefixReader();
const destinations = new PrefixReader();

/** Reads a part of a datagram. Reading past the part's end throws a RangeError. */
export class FieldReader {
  readonly #bytes: Buffer;
  readonly #isLittleEndian: boolean;
  readonly #end: number;
  #at: number;

  constructor(bytes: Buffer, isLittleEndian: boolean, at = 0, end: number = bytes.length) {
    this.#bytes = bytes;
    this.#isLittleEndian = isLittleEndian;
    this.#at = at;
    this.#end = end;
  }

  get left(): number {
    return this.#end - this.#at;
  }

  /** Returns where the skipped bytes start. */
  skip(count: number): number {
    if (count < 0 || count > this.left) throw new RangeError("a field runs past its end");
    this.#at += count;
    return this.#at - count;
  }

  u16(): number {
    const at = this.skip(2);
    return this.#isLittleEndian ? this.#bytes.readUInt16LE(at) : this.#bytes.readUInt16BE(at);
  }

  u32(): number {
    const at = this.skip(4);
    return this.#isLittleEndian ? this.#bytes.readUInt32LE(at) : this.#bytes.readUInt32BE(at);
  }

  /** An entity id is four bytes, and has no byte order. */
  entity(): number {
    return this.#bytes.readUInt32BE(this.skip(4));
  }

  sequence(): number {
    const sequence = (this.u32() | 0) * 2 ** 32 + this.u32();
    if (Math.abs(sequence) > 2 ** 52) throw new RangeError("a sequence number is too large");
    return sequence;
  }

  bytes(count: number): Buffer {
    return this.#bytes.subarray(this.skip(count), this.#at);
  }

  hex(count: number): string {
    return this.#bytes.toString("hex", this.skip(count), this.#at);
  }

  /** A string, or a sequence of bytes that holds text. */
  text(): string {
    const length = this.u32();
    const text = this.#bytes.toString("utf8", this.skip(length), this.#at);
    this.skip(Math.min(-length & 3, this.left));
    return text.replace(/\0$/, "");
  }

  /** The members of a set whose base has been read. */
  set(base: number): number[] {
    const bits = this.u32();
    if (bits > SET_SPAN) throw new RangeError("a set is too large");
    const members: number[] = [];
    for (let index = 0, word = 0; index < bits; index++) {
      if (index % 32 === 0) word = this.u32();
      if (word << (index % 32) < 0) members.push(base + index);
    }
    return members;
  }

  parameters(): ParameterList {
    const values: [number, Buffer][] = [];
    for (;;) {
      const [id, length] = [this.u16(), this.u16()];
      if (id === SENTINEL) return new ParameterList(values, this.#isLittleEndian);
      values.push([id, this.bytes(length)]);
    }
  }
}

export class ParameterList {
  readonly #values: readonly (readonly [id: number, value: Buffer])[];
  readonly #isLittleEndian: boolean;

  constructor(values: readonly (readonly [number, Buffer])[], isLittleEndian: boolean) {
    this.#values = values;
    this.#isLittleEndian = isLittleEndian;
  }

  all(id: number): FieldReader[] {
    const values = this.#values.filter(([given]) => given === id);
    return values.map(([, value]) => new FieldReader(value, this.#isLittleEndian));
  }

  one(id: number): FieldReader | undefined {
    return this.all(id)[0];
  }
}

/** What a writer and a reader say to each other. */
interface Addressed {
  readonly source: Prefix;
  readonly reader: number;
  readonly writer: number;
}

export interface Data extends Addressed {
  readonly kind: "data";
  readonly sequence: number;
  /** The writer's clock, in nanoseconds since 1970. */
  readonly sourceTime: bigint | undefined;
  readonly inlineQos: ParameterList | undefined;
  /** The sample, or its key when `isKey` is set. It starts with its encoding's four bytes. */
  readonly payload: Buffer;
  /** The sample only says that an instance has gone. */
  readonly isKey: boolean;
}

export interface DataFrag extends Omit<Data, "kind"> {
  readonly kind: "dataFrag";
  /** Fragments count from 1. `payload` has exactly these fragments. */
  readonly first: number;
  readonly count: number;
  readonly fragmentBytes: number;
  readonly sampleBytes: number;
}

export interface Heartbeat extends Addressed {
  readonly kind: "heartbeat";
  readonly first: number;
  readonly last: number;
  /** The writer needs no answer. */
  readonly isFinal: boolean;
}

/** The samples from `first` up to `base`, and the `members`, will never be sent. */
export interface Gap extends Addressed {
  readonly kind: "gap";
  readonly first: number;
  readonly base: number;
  readonly members: readonly number[];
}

/** The reader has all samples before `base`, and asks for the `missing`. */
export interface AckNack extends Addressed {
  readonly kind: "ackNack";
  readonly base: number;
  readonly missing: readonly number[];
  readonly isFinal: boolean;
}

export interface NackFrag extends Addressed {
  readonly kind: "nackFrag";
  readonly sequence: number;
  readonly missing: readonly number[];
}

export type Submessage = Data | DataFrag | Heartbeat | Gap | AckNack | NackFrag;

function check(isValid: boolean, what: string): void {
  if (!isValid) throw new RangeError(`${what} is not valid`);
}

function readData(
  id: number,
  flags: number,
  fields: FieldReader,
  source: Prefix,
  sourceTime: bigint | undefined,
): Data | DataFrag {
  fields.skip(2);
  const leftAtQos = fields.left - 2 - fields.u16();
  const reader = fields.entity();
  const writer = fields.entity();
  const sequence = fields.sequence();
  check(sequence > 0, "a sample's number");
  const shape = id === Id.dataFrag && [fields.u32(), fields.u16(), fields.u16(), fields.u32()];
  fields.skip(fields.left - leftAtQos);
  const inlineQos = flags & Flag.inlineQos ? fields.parameters() : undefined;
  if (!shape) {
    const payload = fields.bytes(flags & (Flag.data | Flag.key) ? fields.left : 0);
    const isKey = !(flags & Flag.data);
    return {
      kind: "data",
      source,
      reader,
      writer,
      sequence,
      sourceTime,
      inlineQos,
      payload,
      isKey,
    };
  }
  const [first = 0, count = 0, fragmentBytes = 0, sampleBytes = 0] = shape;
  const lastOffset = (first + count - 2) * fragmentBytes;
  check(first > 0 && count > 0 && fragmentBytes > 0 && lastOffset < sampleBytes, "a fragment");
  const length = Math.min(count * fragmentBytes, sampleBytes - (first - 1) * fragmentBytes);
  return {
    kind: "dataFrag",
    source,
    reader,
    writer,
    sequence,
    sourceTime,
    inlineQos,
    payload: fields.bytes(length),
    // A fragment has no data flag, so its key flag takes that bit.
    isKey: (flags & Flag.data) !== 0,
    first,
    count,
    fragmentBytes,
    sampleBytes,
  };
}

function readControl(id: number, flags: number, fields: FieldReader, source: Prefix): Submessage {
  const reader = fields.entity();
  const writer = fields.entity();
  const first = fields.sequence();
  const isFinal = (flags & Flag.final) !== 0;
  // Fast DDS starts with an ACKNACK whose base is 0.
  check(first >= 0, "a sequence number");
  if (id === Id.ackNack) {
    return {
      kind: "ackNack",
      source,
      reader,
      writer,
      base: first,
      missing: fields.set(first),
      isFinal,
    };
  }
  if (id === Id.nackFrag) {
    return {
      kind: "nackFrag",
      source,
      reader,
      writer,
      sequence: first,
      missing: fields.set(fields.u32()),
    };
  }
  // HEARTBEAT_FRAG says that a sample exists, and nothing of the samples before.
  if (id === Id.heartbeatFrag) {
    return { kind: "heartbeat", source, reader, writer, first: 0, last: first, isFinal: true };
  }
  const last = fields.sequence();
  if (id === Id.gap)
    return { kind: "gap", source, reader, writer, first, base: last, members: fields.set(last) };
  check(last >= first - 1, "a heartbeat");
  return { kind: "heartbeat", source, reader, writer, first: Math.max(first, 1), last, isFinal };
}

const CONTROLS: readonly number[] = [
  Id.heartbeat,
  Id.ackNack,
  Id.gap,
  Id.nackFrag,
  Id.heartbeatFrag,
];

/**
 * Passes on the submessages that are meant for the participant `own`, and skips unknown kinds.
 * Throws a RangeError at the first malformed one, since the rest of the datagram is then invalid.
 */
export function readMessage(
  bytes: Buffer,
  own: Prefix,
  take: (submessage: Submessage) => void,
): void {
  check(
    bytes.length >= HEADER_BYTES && bytes.readUInt32BE(0) === MAGIC && bytes[4] === 2,
    "a header",
  );
  let source = sources.at(bytes, 8);
  let sourceTime: bigint | undefined;
  let isOurs = true;
  for (let at = HEADER_BYTES, end = 0; at + 4 <= bytes.length; at = end) {
    const [id, flags] = [bytes[at] as number, bytes[at + 1] as number];
    const isLittleEndian = (flags & Flag.littleEndian) !== 0;
    const length = isLittleEndian ? bytes.readUInt16LE(at + 2) : bytes.readUInt16BE(at + 2);
    end = length > 0 || id === Id.pad || id === Id.timestamp ? at + 4 + length : bytes.length;
    check(end <= bytes.length, "a submessage's length");
    const fields = new FieldReader(bytes, isLittleEndian, at + 4, end);
    if (id === Id.timestamp) {
      sourceTime = flags & Flag.noTime ? undefined : nanosecondsOf(fields.u32(), fields.u32());
    } else if (id === Id.destination) {
      const destination = destinations.at(bytes, fields.skip(12));
      isOurs = destination === own || destination === NO_PREFIX;
    } else if (id === Id.source) {
      fields.skip(8);
      source = fields.hex(12);
    } else if (isOurs && (id === Id.data || id === Id.dataFrag)) {
      take(readData(id, flags, fields, source, sourceTime));
    } else if (isOurs && CONTROLS.includes(id)) take(readControl(id, flags, fields, source));
  }
}

/** A fraction is a 2^32nd of a second. */
function nanosecondsOf(seconds: number, fraction: number): bigint {
  return BigInt(seconds) * 1_000_000_000n + BigInt(Math.round((fraction / 2 ** 32) * 1e9));
}

// Writing

export function u32(...values: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(4 * values.length);
  for (const [index, value] of values.entries()) bytes.writeUInt32LE(value >>> 0, 4 * index);
  return bytes;
}

export function sequenceBytes(sequence: number): Buffer {
  return u32(Math.floor(sequence / 2 ** 32), sequence);
}

function padding(length: number): Buffer {
  return Buffer.alloc(-length & 3);
}

/** A sequence of bytes. For a string, end the text with a NUL. */
export function counted(text: string): Buffer {
  const bytes = Buffer.from(text);
  return Buffer.concat([u32(bytes.length), bytes, padding(bytes.length)]);
}

export function parameter(id: number, ...parts: readonly Uint8Array[]): Buffer {
  const value = Buffer.concat(parts);
  const pad = padding(value.length);
  return Buffer.concat([u32(id | ((value.length + pad.length) << 16)), value, pad]);
}

export function parameterList(parameters: readonly Uint8Array[]): Buffer {
  return Buffer.concat([...parameters, u32(SENTINEL)]);
}

function submessage(id: number, flags: number, ...parts: readonly Uint8Array[]): Buffer {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const pad = padding(length);
  const head = u32(id | ((flags | Flag.littleEndian) << 8) | ((length + pad.length) << 16));
  return Buffer.concat([head, ...parts, pad]);
}

type Ends = Pick<Addressed, "reader" | "writer">;

function endsBytes({ reader, writer }: Ends): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeUInt32BE(reader, 0);
  bytes.writeUInt32BE(writer, 4);
  return bytes;
}

/** The members are in rising order, within `SET_SPAN` of the base. */
function setBytes(base: number, members: readonly number[]): Buffer {
  const bits = (members.at(-1) ?? base - 1) - base + 1;
  const words = new Array<number>(Math.ceil(bits / 32)).fill(0);
  for (const member of members) {
    const index = (member - base) >> 5;
    words[index] = (words[index] ?? 0) | (1 << (31 - ((member - base) & 31)));
  }
  return u32(bits, ...words);
}

/** A receiver ignores a count that does not rise. One counter for all makes each of them rise. */
let lastCount = 0;

function nextCount(): Buffer {
  return u32(++lastCount);
}

export function headerOf(prefix: Prefix, vendor: number, destination?: Prefix): Buffer {
  const header = Buffer.from(`RTPS\x02\x03${"\0".repeat(14)}`, "latin1");
  header.writeUInt16BE(vendor, 6);
  header.write(prefix, 8, "hex");
  if (!destination) return header;
  return Buffer.concat([header, submessage(Id.destination, 0, Buffer.from(destination, "hex"))]);
}

/** A sample that we send. */
export interface Change {
  readonly sequence: number;
  readonly sourceTime: bigint;
  /** A whole parameter list. */
  readonly inlineQos?: Uint8Array;
  /** Empty when the sample only says that an instance has gone. */
  readonly payload: Uint8Array;
}

/** The most that `data` and `dataFrag` add to the payload and the inline QoS. */
export const DATA_OVERHEAD_BYTES = 52;

function stamped({ sourceTime }: Change, data: Buffer): Buffer {
  const fraction = ((sourceTime % 1_000_000_000n) << 32n) / 1_000_000_000n;
  const time = u32(Number(sourceTime / 1_000_000_000n), Number(fraction));
  return Buffer.concat([submessage(Id.timestamp, 0, time), data]);
}

export function data(ends: Ends, change: Change): Buffer {
  const { sequence, inlineQos, payload } = change;
  const flags = (inlineQos ? Flag.inlineQos : 0) | (payload.length > 0 ? Flag.data : 0);
  const head = [u32(16 << 16), endsBytes(ends), sequenceBytes(sequence)];
  const body = inlineQos ? [inlineQos, payload] : [payload];
  return stamped(change, submessage(Id.data, flags, ...head, ...body));
}

export function dataFrag(
  ends: Ends,
  change: Change,
  { first, count, fragmentBytes }: Pick<DataFrag, "first" | "count" | "fragmentBytes">,
): Buffer {
  const { sequence, inlineQos, payload } = change;
  const shape = u32(first, count | (fragmentBytes << 16), payload.length);
  const head = [u32(28 << 16), endsBytes(ends), sequenceBytes(sequence), shape];
  const piece = payload.subarray((first - 1) * fragmentBytes, (first + count - 1) * fragmentBytes);
  const body = inlineQos ? [inlineQos, piece] : [piece];
  return stamped(change, submessage(Id.dataFrag, inlineQos ? Flag.inlineQos : 0, ...head, ...body));
}

export function heartbeat(ends: Ends, first: number, last: number): Buffer {
  const range = [sequenceBytes(first), sequenceBytes(last)];
  return submessage(Id.heartbeat, 0, endsBytes(ends), ...range, nextCount());
}

/** From `first` up to, and without, `end`. */
export function gap(ends: Ends, first: number, end: number): Buffer {
  return submessage(Id.gap, 0, endsBytes(ends), sequenceBytes(first), sequenceBytes(end), u32(0));
}

export function ackNack(
  ends: Ends,
  base: number,
  missing: readonly number[],
  isFinal: boolean,
): Buffer {
  const state = [sequenceBytes(base), setBytes(base, missing)];
  return submessage(Id.ackNack, isFinal ? Flag.final : 0, endsBytes(ends), ...state, nextCount());
}

/** `missing` is not empty. */
export function nackFrag(ends: Ends, sequence: number, missing: readonly number[]): Buffer {
  const base = missing[0] as number;
  const state = [sequenceBytes(sequence), u32(base), setBytes(base, missing)];
  return submessage(Id.nackFrag, 0, endsBytes(ends), ...state, nextCount());
}
