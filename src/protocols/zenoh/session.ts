/** The session that the TCP and the WebSocket transport both offer, and the parts they share. */
import { randomBytes } from "node:crypto";
import type { Clock } from "../../support/clock.js";

export interface Message {
  readonly key: string;
  readonly payload: Uint8Array;
  readonly attachment?: Uint8Array;
  /** Nanoseconds since 1970. Zenoh's own subscribers use this to recognise a cached copy. */
  readonly time?: bigint;
}

/** A sample's bytes are reused once the callback returns, so copy what you keep. */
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
   * Resolves when more can be sent. The router drops the message for a subscriber that is behind,
   * unless `blocking` is set.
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
  /** Cancels the opening. The signal has no effect on a session that is open. */
  readonly signal?: AbortSignal;
  /** A router that answers nothing for this long is lost. This also bounds the handshake. */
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

/** 32 hex digits. Zenoh refuses an id that is written with a leading zero. */
export function newSessionId(): string {
  return `1${randomBytes(16).toString("hex").slice(1)}`;
}

/** On the wire, an id is little-endian. */
export function idBytes(id: string): Buffer {
  return Buffer.from(id, "hex").reverse();
}

/** Zenoh's time: seconds since 1970 in the high 32 bits, and a binary fraction in the low. */
export function ntp64(timeNs: bigint): bigint {
  return BigInt.asUintN(64, (timeNs << 32n) / 1_000_000_000n);
}

/** The router ends a query at its timeout. If the router does not, we do after this much more. */
const GRACE_MS = 1000;

interface Exchange {
  readonly onReply: OnSample | undefined;
  readonly errors: string[];
  finish(): void;
}

/** Requests whose last answer is still to come. All of them finish when the session ends. */
export class Exchanges {
  readonly #open = new Map<number, Exchange>();
  readonly #clock: Clock;
  readonly #ended: AbortSignal;

  constructor(clock: Clock, ended: AbortSignal) {
    this.#clock = clock;
    this.#ended = ended;
    ended.addEventListener("abort", () => {
      for (const id of this.#open.keys()) this.#fail(id, ended.reason.message);
    });
  }

  get(id: number): Exchange | undefined {
    return this.#open.get(id);
  }

  /** Resolves with the errors' texts. */
  begin(id: number, timeoutMs: number, onReply?: OnSample): Promise<string[]> {
    if (this.#ended.aborted) return Promise.resolve([this.#ended.reason.message]);
    return new Promise((resolve) => {
      const errors: string[] = [];
      const timer = this.#clock.setTimeout(() => this.#fail(id, "Timeout"), timeoutMs + GRACE_MS);
      const finish = (): void => {
        this.#clock.clearTimeout(timer);
        this.#open.delete(id);
        resolve(errors);
      };
      this.#open.set(id, { onReply, errors, finish });
    });
  }

  #fail(id: number, error: string): void {
    this.get(id)?.errors.push(error);
    this.get(id)?.finish();
  }
}

/** Passes on only changes, since a token is reported again for every interest that it matches. */
export function tokenChanges(onToken: OnToken, alive: Set<string> = new Set()): OnToken {
  return (key, isAlive) => {
    if (alive.has(key) === isAlive) return;
    if (isAlive) alive.add(key);
    else alive.delete(key);
    onToken(key, isAlive);
  };
}

const TICKS_TO_FAIL = 8;
const TICKS_TO_PROBE = 2;

interface WatchdogEvents {
  tick?(): void;
  /** Sends a request that a working router answers. */
  probe(): void;
  fail(error: Error): void;
}

/**
 * Notices a frozen router sooner than its lease would, which is a minute in rmw_zenohd. The
 * watchdog counts ticks, not time, so that a stall of our own process is not blamed on the router.
 */
export class Watchdog {
  #silentTicks = 0;

  constructor({ clock, silenceMs }: SessionOptions, ended: AbortSignal, events: WatchdogEvents) {
    const tick = (): void => {
      timer = clock.setTimeout(tick, silenceMs / TICKS_TO_FAIL);
      events.tick?.();
      if (++this.#silentTicks === TICKS_TO_PROBE) events.probe();
      if (this.#silentTicks < TICKS_TO_FAIL) return;
      events.fail(new Error(`the router has not answered for ${silenceMs / 1000} s`));
    };
    let timer = clock.setTimeout(tick, silenceMs / TICKS_TO_FAIL);
    ended.addEventListener("abort", () => clock.clearTimeout(timer));
  }

  reset(): void {
    this.#silentTicks = 0;
  }
}
