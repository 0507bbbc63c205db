/** What the TCP and the WebSocket transport both offer. */
import type { Clock } from "../../support/clock.js";

export interface Message {
  readonly key: string;
  readonly payload: Uint8Array;
  readonly attachment?: Uint8Array;
  /** Nanoseconds since 1970. Zenoh's own subscribers tell a cached copy from a new one by it. */
  readonly time?: bigint;
}

/** Its bytes are reused once the callback returns, so copy what you keep. */
export interface Sample {
  readonly key: string;
  /** Empty when `size` is above the session's `messageBytesMax`. */
  readonly payload: Buffer;
  readonly size: number;
  readonly attachment: Buffer | undefined;
}

export type OnSample = (sample: Sample) => void;
export type OnToken = (key: string, alive: boolean) => void;
export type Undeclare = () => void;

export interface Query {
  readonly key: string;
  /** Separated by `;`. */
  readonly parameters?: string;
  readonly payload?: Uint8Array;
  readonly attachment?: Uint8Array;
}

export type Answer = (query: Query) => Promise<readonly Message[]> | readonly Message[];

/** No method throws once the session has ended: watch `ended`. */
export interface ZenohSession {
  /** Lowercase hex, without leading zeros. */
  readonly id: string;
  /** Aborts when the session is lost or closed, with an Error that says why. */
  readonly ended: AbortSignal;
  /** A session does not receive what it sends itself. */
  subscribe(keyExpr: string, onSample: OnSample): Undeclare;
  /**
   * Resolves when there is room for more. The router drops the message for a subscriber that is
   * behind, unless it is `blocking`.
   */
  publish(message: Message, blocking?: boolean): Promise<void>;
  /** Asks every queryable that matches. Resolves after the last reply, with the errors' texts. */
  query(query: Query, timeoutMs: number, onReply: OnSample): Promise<string[]>;
  /** Declares a complete queryable. What `answer` throws goes back as an error reply. */
  serve(keyExpr: string, answer: Answer): Undeclare;
  declareToken(key: string): Undeclare;
  /** Resolves once the tokens that exist have been reported. Changes follow until the end. */
  watchTokens(keyExpr: string, onToken: OnToken): Promise<void>;
  /** Resolves once the router has handled all that was sent before. */
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface SessionOptions {
  readonly clock: Clock;
  /** Gives up opening. It has no effect on a session that is open. */
  readonly signal?: AbortSignal;
  /** A router that answers nothing for this long is lost. It also bounds the handshake. */
  readonly silenceMs: number;
  /** A larger sample is delivered without its payload. */
  readonly messageBytesMax: number;
  /** Light traffic over TCP is read this often, which saves a wake-up for each sample. */
  readonly burstMs: number;
}

/** No wildcard matches a chunk that starts with `@`, so the router itself ends this query. */
export const PROBE: Query = { key: "@dc-engine/probe" };

/** A payload that is as large as allowed still comes with a key and an attachment. */
export const ENVELOPE_BYTES_MAX: number = 64 * 1024;

/** A view, not a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}
