import { Body, Declaration, Extension, Flag, ID_MASK, InterestOption, Network } from "./codes.js";
import { malformed, Reader } from "./reader.js";
import type { Query, Sample } from "./session.js";

interface NetworkEvents {
  sample(sample: Sample): void;
  /** The query's bytes are its own. */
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

/** Turns network messages into events. They carry no length, so each is parsed to its end. */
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
