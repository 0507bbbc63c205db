/** Decodes what a router sends: bytes into transport messages, and those into network messages. */
import {
  Body,
  DEFAULT_PRIORITY,
  Declaration,
  Extension,
  Flag,
  FRAME_NUMBERS,
  ID_MASK,
  InterestOption,
  Network,
  Transport,
} from "./codes.js";
import type { Query, Sample } from "./session.js";

const MANDATORY_KNOWN: ReadonlySet<number> = new Set([
  Extension.priority,
  Extension.nodeId,
  Extension.target,
  Extension.undeclaredKey,
]);

export function malformed(what: string): Error {
  return new Error(`malformed data from the router: ${what}`);
}

/** Reads Zenoh's primitives, and throws at a read past the end. */
export class Reader {
  readonly #bytes: Buffer;
  readonly #end: number;
  #at: number;
  /** Where the last chain of extensions starts, or -1 when the message had none. */
  #chain = -1;

  constructor(bytes: Buffer, start: number = 0, end: number = bytes.length) {
    this.#bytes = bytes;
    this.#at = start;
    this.#end = end;
  }

  get remaining(): number {
    return this.#end - this.#at;
  }

  /** Returns where the skipped bytes start. */
  skip(length: number): number {
    if (length > this.remaining) throw malformed("a message runs past the end of its batch");
    this.#at += length;
    return this.#at - length;
  }

  byte(): number {
    return this.#bytes[this.skip(1)] as number;
  }

  peek(): number {
    return this.#bytes[this.#at] as number;
  }

  /** Seven bits a byte, and eight in the ninth. Exact up to 2^53; only times are larger. */
  number(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.byte();
      if (byte < 0x80 || scale === 2 ** 56) return value + byte * scale;
      value += (byte - 0x80) * scale;
    }
  }

  /** The same, exact for all 64 bits. */
  bigNumber(): bigint {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.byte();
      if (byte < 0x80 || shift === 56n) return value + (BigInt(byte) << shift);
      value += BigInt(byte - 0x80) << shift;
    }
  }

  bytes(length: number): Buffer {
    return this.#bytes.subarray(this.skip(length), this.#at);
  }

  blob(): Buffer {
    return this.bytes(this.number());
  }

  text(): string {
    return this.#bytes.toString("utf8", this.skip(this.number()), this.#at);
  }

  /** Skips a body whose kind the header gives: none, a number or a blob. */
  skipBody(header: number): void {
    const kind = header & Extension.kindMask;
    if (kind === Extension.number) this.number();
    else if (kind === Extension.blob) this.skip(this.number());
    else if (kind !== 0) throw malformed(`an unknown kind of body in 0x${header.toString(16)}`);
  }

  /** Skips the message's extensions, if its header announces any. */
  extensions(header: number): void {
    this.#chain = header & Flag.extensions ? this.#at : -1;
    for (let last = header; last & Flag.extensions; ) {
      last = this.byte();
      if (last & Extension.mandatory && !MANDATORY_KNOWN.has(last & ~Flag.extensions)) {
        throw malformed(`the unknown mandatory extension 0x${last.toString(16)}`);
      }
      this.skipBody(last);
    }
  }

  /** A reader at the body of one of the extensions that were just skipped. */
  extension(wanted: number): Reader | undefined {
    if (this.#chain < 0) return undefined;
    const chain = new Reader(this.#bytes, this.#chain, this.#end);
    for (;;) {
      const header = chain.byte();
      if ((header & ~Flag.extensions) === wanted) return chain;
      if (!(header & Flag.extensions)) return undefined;
      chain.skipBody(header);
    }
  }
}

const CLOSE_REASONS: readonly string[] = [
  "no reason given",
  "unsupported",
  "invalid",
  "too many sessions",
  "too many links",
  "our lease expired",
  "we read too slowly",
];

/** Reads the rest of a Close message. */
export function closedByRouter(reader: Reader): Error {
  const reason = reader.byte();
  return new Error(`the router closed the session (${CLOSE_REASONS[reason] ?? reason})`);
}

/** The fragments of one network message. Past the cap only its first bytes are kept. */
interface Chain {
  pieces: Buffer[];
  bytes: number;
  cut: boolean;
  nextNumber: number;
}

/** Tiny fragments cost more in objects than in bytes. */
const PIECES_MAX = 100_000;

export type OnMessage = (reader: Reader, cut: boolean) => void;

/** Finds the network messages in the transport messages of an open session. */
export class BatchDecoder {
  /** Set by the handshake. Without marks, a fragment that continues no chain starts a new chain. */
  marksFirstFragments = true;
  readonly #onMessage: OnMessage;
  readonly #messageBytesMax: number;
  /** By priority and reliability, since the router interleaves these channels. */
  readonly #chains = new Map<number, Chain>();

  constructor(onMessage: OnMessage, messageBytesMax: number) {
    this.#onMessage = onMessage;
    this.#messageBytesMax = messageBytesMax;
  }

  decode(reader: Reader): void {
    while (reader.remaining > 0) {
      const header = reader.byte();
      const kind = header & ID_MASK;
      if (kind === Transport.close) throw closedByRouter(reader);
      if (kind === Transport.init || kind === Transport.open || kind > Transport.fragment) {
        throw malformed(`the unexpected transport message 0x${kind.toString(16)}`);
      }
      const number = kind === Transport.keepAlive ? 0 : reader.number();
      reader.extensions(header);
      if (kind === Transport.oam) reader.skipBody(header);
      if (kind === Transport.fragment) this.#fragment(reader, header, number);
      if (kind !== Transport.frame) continue;
      while (reader.remaining > 0 && (reader.peek() & ID_MASK) >= Network.interest) {
        this.#onMessage(reader, false);
      }
    }
  }

  #fragment(reader: Reader, header: number, number: number): void {
    const priority = reader.extension(Extension.priority)?.number() ?? DEFAULT_PRIORITY;
    const channel = (priority % 8) | (header & Flag.reliable);
    const first = this.marksFirstFragments
      ? reader.extension(Extension.firstFragment) !== undefined
      : this.#chains.get(channel)?.nextNumber !== number;
    const dropped = reader.extension(Extension.dropFragments) !== undefined;
    const piece = reader.bytes(reader.remaining);
    const fresh: Chain = { pieces: [], bytes: 0, cut: false, nextNumber: number };
    const chain = first ? fresh : this.#chains.get(channel);
    this.#chains.delete(channel);
    // A congested router gives a message up halfway. The publisher's numbers will show the loss.
    if (dropped || chain?.nextNumber !== number) return;
    chain.nextNumber = (number + 1) % FRAME_NUMBERS;
    if (!chain.cut) this.#append(chain, piece);
    if (header & Flag.more) this.#chains.set(channel, chain);
    else this.#onMessage(new Reader(Buffer.concat(chain.pieces)), chain.cut);
  }

  #append(chain: Chain, piece: Buffer): void {
    if (chain.pieces.length >= PIECES_MAX) throw malformed("a message has too many fragments");
    chain.bytes += piece.length;
    chain.cut = chain.bytes > this.#messageBytesMax;
    if (!chain.cut) chain.pieces.push(Buffer.from(piece));
    // The key and the attachment come first, and let the sample be counted.
    else chain.pieces = chain.pieces.slice(0, 4);
  }
}

interface NetworkEvents {
  sample(sample: Sample): void;
  /** The query's bytes are a copy, so the handler may keep them. */
  request(id: number, query: Query): void;
  reply(id: number, sample: Sample): void;
  replyError(id: number, text: string): void;
  /** The last reply to a query, or the last of the tokens that an interest found. */
  final(id: number): void;
  token(key: string, alive: boolean): void;
}

/** Key ids and tokens are kept until the router takes them back. A large graph has a few MB. */
const DECLARED_CHARACTERS_MAX: number = 64 * 1024 * 1024;
const ENTRY_OVERHEAD = 64;
const NO_BYTES: Buffer = Buffer.alloc(0);

function unknown(what: string, header: number): Error {
  return malformed(`the unknown ${what} 0x${(header & ID_MASK).toString(16)}`);
}

function skipEncoding(reader: Reader): void {
  const hasSchema = reader.number() % 2 === 1;
  if (hasSchema) reader.skip(reader.number());
}

/** Turns network messages into events. A message has no length, so each is parsed to its end. */
export class NetworkDecoder {
  readonly #events: NetworkEvents;
  readonly #payloadBytesMax: number;
  readonly #keys = new Map<number, string>();
  readonly #tokens = new Map<number, string>();
  #declaredCharacters = 0;

  constructor(events: NetworkEvents, payloadBytesMax: number) {
    this.#events = events;
    this.#payloadBytesMax = payloadBytesMax;
  }

  /** With `cut`, the reader holds only the start of a message that was too large. */
  decode(reader: Reader, cut: boolean): void {
    const header = reader.byte();
    const kind = header & ID_MASK;
    if (kind === Network.push) {
      const key = this.#key(reader, header);
      reader.extensions(header);
      const sample = this.#sample(reader, key, cut);
      if (sample) this.#events.sample(sample);
    } else if (kind === Network.declare) this.#declaration(reader, header);
    else if (kind === Network.request) this.#request(reader, header);
    else if (kind === Network.response) this.#response(reader, header, cut);
    else if (kind === Network.interest) this.#skipInterest(reader, header);
    else if (kind === Network.responseFinal || kind === Network.oam) {
      const id = reader.number();
      reader.extensions(header);
      if (kind === Network.oam) reader.skipBody(header);
      else this.#events.final(id);
    } else throw unknown("network message", header);
  }

  /** We declare no key ids, so every id is one of the router's. */
  #prefix(id: number): string {
    const prefix = id === 0 ? "" : this.#keys.get(id);
    if (prefix === undefined) throw malformed(`the key id ${id} was never declared`);
    return prefix;
  }

  #key(reader: Reader, flags: number): string {
    const prefix = this.#prefix(reader.number());
    return flags & Flag.named ? prefix + reader.text() : prefix;
  }

  /** Undefined for a Delete, which ROS never sends. */
  #sample(reader: Reader, key: string, cut: boolean): Sample | undefined {
    const header = reader.byte();
    const isPut = (header & ID_MASK) === Body.put;
    if (!isPut && (header & ID_MASK) !== Body.delete) throw unknown("kind of sample", header);
    if (header & Flag.timestamp) {
      reader.number();
      reader.skip(reader.number());
    }
    if (isPut && header & Flag.encoding) skipEncoding(reader);
    reader.extensions(header);
    if (!isPut) return undefined;
    const attachment = reader.extension(Extension.putAttachment)?.blob();
    const size = reader.number();
    const payload = cut ? NO_BYTES : reader.bytes(size);
    return { key, payload: size > this.#payloadBytesMax ? NO_BYTES : payload, size, attachment };
  }

  #request(reader: Reader, header: number): void {
    const id = reader.number();
    const key = this.#key(reader, header);
    reader.extensions(header);
    const inner = reader.byte();
    if ((inner & ID_MASK) !== Body.query) throw unknown("kind of request", inner);
    if (inner & Flag.consolidation) reader.number();
    const parameters = inner & Flag.parameters ? reader.text() : "";
    reader.extensions(inner);
    const copyOf = (extension: number): Buffer | undefined => {
      const bytes = reader.extension(extension)?.blob();
      return bytes && Buffer.from(bytes);
    };
    const encoded = copyOf(Extension.queryBody);
    const body = encoded && new Reader(encoded);
    if (body) skipEncoding(body);
    const attachment = copyOf(Extension.queryAttachment);
    this.#events.request(id, { key, parameters, payload: body?.bytes(body.remaining), attachment });
  }

  #response(reader: Reader, header: number, cut: boolean): void {
    const id = reader.number();
    const key = this.#key(reader, header);
    reader.extensions(header);
    const inner = reader.byte();
    if ((inner & ID_MASK) === Body.reply) {
      if (inner & Flag.consolidation) reader.number();
      reader.extensions(inner);
      const sample = this.#sample(reader, key, cut);
      if (sample) this.#events.reply(id, sample);
    } else if ((inner & ID_MASK) === Body.error) {
      if (inner & Flag.encoding) skipEncoding(reader);
      reader.extensions(inner);
      this.#events.replyError(id, reader.text());
    } else throw unknown("kind of response", inner);
  }

  #skipInterest(reader: Reader, header: number): void {
    reader.number();
    const options = header & Flag.currentAndFuture ? reader.byte() : 0;
    if (options & InterestOption.key) this.#key(reader, options);
    reader.extensions(header);
  }

  #declaration(reader: Reader, outer: number): void {
    const interestId = outer & Flag.interestId ? reader.number() : undefined;
    reader.extensions(outer);
    const header = reader.byte();
    const kind = header & ID_MASK;
    if (kind === Declaration.final) {
      reader.extensions(header);
      if (interestId !== undefined) this.#events.final(interestId);
      return;
    }
    if (kind > Declaration.token + 1) throw unknown("declaration", header);
    const id = reader.number();
    const key = kind % 2 === 0 ? this.#key(reader, header) : undefined;
    reader.extensions(header);
    if (kind <= Declaration.keyId + 1) this.#remember(this.#keys, id, key);
    if (kind < Declaration.token) return;
    const name = key ?? this.#tokens.get(id) ?? this.#undeclaredKey(reader);
    this.#remember(this.#tokens, id, key);
    if (name) this.#events.token(name, key !== undefined);
  }

  /** A router may name the token that it takes back, instead of giving its id. */
  #undeclaredKey(reader: Reader): string | undefined {
    const bytes = reader.extension(Extension.undeclaredKey)?.blob();
    if (!bytes) return undefined;
    const body = new Reader(bytes);
    body.skip(1);
    return this.#prefix(body.number()) + body.bytes(body.remaining).toString();
  }

  #remember(table: Map<number, string>, id: number, key: string | undefined): void {
    const cost = (text: string | undefined): number =>
      text === undefined ? 0 : text.length + ENTRY_OVERHEAD;
    this.#declaredCharacters += cost(key) - cost(table.get(id));
    if (this.#declaredCharacters > DECLARED_CHARACTERS_MAX)
      throw malformed("too many declarations");
    if (key === undefined) table.delete(id);
    else table.set(id, key);
  }
}
