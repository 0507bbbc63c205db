import {
  FORGOTTEN,
  HELLO_TAG,
  type LinkHello,
  RECORDS_TAG,
  type Resume,
  readHello,
  readLinkHello,
  readPlace,
  readResume,
  startsWithTag,
  writeWelcome,
} from "../../../protocols/forward/extension.js";
import { readFrame } from "../../../protocols/forward/frame.js";
import { HANDSHAKE_BYTES_MAX, ServerHandshake } from "../../../protocols/forward/handshake.js";
import { type LinkSession, PACKET_BYTES_MAX } from "../../../protocols/forward/link-session.js";
import { BodyReader } from "../../../protocols/forward/raw-records.js";
import type { PeerArrival, PlainArrival, Sender } from "./arrivals.js";
import type { ForwardSourceConfig } from "./config.js";
import type { PlainRecords } from "./plain-records.js";

const HEARTBEAT = 0xc0;
const ORIGIN_LENGTH_MAX = 255;

export interface SenderLink extends Sender {
  readonly address: string;
  /** The robot whose token it has shown. */
  readonly enrolled: string | undefined;
  send(bytes: Uint8Array): void;
  /** Answers a hello of version 2. */
  greet(hello: LinkHello, chunk: Uint8Array): LinkSession;
  /** Undefined, and not answered, if the sender has no such session. */
  resume(resume: Resume): LinkSession | undefined;
}

/** Interprets one connection's frames, from the handshake on. This class does no I/O. */
export class FrameHandler {
  /** Set once the sender has shown itself to be a dc-engine. */
  peer: { readonly heartbeatMs: number; readonly bodies: BodyReader } | undefined;
  /** Set in place of `peer` when the sender speaks version 2. */
  link: LinkSession | undefined;
  /** Until the sender has sent Records, it is answered even under backpressure. */
  hasBegun = false;
  readonly #config: ForwardSourceConfig;
  readonly #plain: PlainRecords;
  readonly #sender: SenderLink;
  #handshake: ServerHandshake | undefined;
  #origin: string | undefined;

  constructor(config: ForwardSourceConfig, plain: PlainRecords, sender: SenderLink) {
    this.#config = config;
    this.#plain = plain;
    this.#sender = sender;
    this.#origin = this.#ruleFor(sender.address);
    if (config.shared_key === undefined || sender.enrolled) return;
    this.#handshake = new ServerHandshake(config.shared_key, config.users);
    sender.send(this.#handshake.helo());
  }

  get isShakingHands(): boolean {
    return this.#handshake !== undefined;
  }

  get frameBytesMax(): number {
    if (this.#handshake) return HANDSHAKE_BYTES_MAX;
    return Math.max(this.#config.max_frame_size, this.link ? PACKET_BYTES_MAX : 0);
  }

  /** Throws when the frame ends the connection. */
  handle(bytes: Buffer): PlainArrival | PeerArrival | undefined {
    // Plain frames that follow a hello are dropped, for the reason given below.
    if (this.link) return startsWithTag(bytes) ? undefined : void this.link.receive(bytes);
    if (bytes[0] === HEARTBEAT) return undefined;
    if (this.#handshake) return this.#shakeHands(this.#handshake, bytes);
    const resume = this.#sender.enrolled && readResume(bytes);
    if (resume) return this.#resume(resume);
    const frame = readFrame(bytes, this.#config.max_frame_size, this.peer !== undefined);
    const { tag, chunk, dc } = frame;
    // With no version in common, a hello is a frame without entries, as it is to any other server.
    const isHello = tag === HELLO_TAG && !this.hasBegun;
    const offer = isHello && readLinkHello(dc);
    if (offer && chunk) {
      this.link = this.#sender.greet(offer, chunk);
      return undefined;
    }
    if (this.#sender.enrolled)
      throw new Error("a token's connection must begin with a link's hello");
    const hello = isHello && readHello(dc);
    if (hello && chunk) return this.#greet(hello.heartbeatMs, chunk);
    this.hasBegun = true;
    const sender = this.#sender;
    const size = Math.max(bytes.length, frame.entries.length);
    if (!this.peer) {
      return { sender, chunk, bytes: size, items: this.#plain.itemsOf(frame, this.#origin) };
    }
    // A peer whose wait for the welcome timed out sends plain frames, and later resends them in our
    // format.
    if (tag !== RECORDS_TAG || !dc) return undefined;
    const records = this.peer.bodies.read(frame.entries);
    const origin = records[0]?.channel.origin ?? "";
    return { sender, chunk, bytes: size, ...readPlace(dc), records, origin };
  }

  #shakeHands(handshake: ServerHandshake, ping: Buffer): undefined {
    const { pong, hostname, refusal } = handshake.answer(ping);
    this.#sender.send(pong);
    if (refusal) throw new Error(refusal);
    this.#handshake = undefined;
    this.#origin =
      this.#ruleFor(hostname) ??
      this.#origin ??
      (hostname.slice(0, ORIGIN_LENGTH_MAX) || undefined);
  }

  #resume(resume: Resume): undefined {
    this.link = this.#sender.resume(resume);
    if (!this.link) this.#sender.send(FORGOTTEN);
  }

  #greet(heartbeatMs: number, chunk: Uint8Array): undefined {
    this.peer = { heartbeatMs, bodies: new BodyReader() };
    this.#sender.send(writeWelcome(chunk, this.#config.max_frame_size));
  }

  #ruleFor(name: string): string | undefined {
    const { origins } = this.#config;
    return Object.hasOwn(origins, name) ? origins[name] : undefined;
  }
}
