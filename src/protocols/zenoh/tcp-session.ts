import { cancelOnAbort } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";
import { Declaration } from "./codes.js";
import { NetworkDecoder } from "./decode.js";
import * as encode from "./encode.js";
import {
  type Answer,
  Exchanges,
  type Message,
  newSessionId,
  type OnSample,
  type OnToken,
  PROBE,
  type Query,
  type SessionOptions,
  tokenChanges,
  type Undeclare,
  type ZenohSession,
} from "./session.js";
import { TcpLink } from "./tcp-link.js";

function chunkMatches(pattern: string, chunk: string): boolean {
  if (pattern === chunk) return true;
  if (chunk.startsWith("@")) return false;
  if (pattern === "*") return true;
  const [head = "", ...rest] = pattern.split("$*");
  const tail = rest.pop();
  if (tail === undefined || !chunk.startsWith(head)) return false;
  let at = head.length;
  for (const part of rest) {
    const found = chunk.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return chunk.length - tail.length >= at && chunk.endsWith(tail);
}

/**
 * Whether some key matches both expressions. `*` is one chunk, `**` any number of chunks, and `$*`
 * any text within a chunk. None of them matches a chunk that starts with `@`. Two chunks that both
 * hold `$*` count as different unless one covers the other's text.
 */
export function intersects(left: string, right: string): boolean {
  const rights = right.split("/");
  const spans = (wide: string | undefined, other: string | undefined): boolean =>
    wide === "**" && !other?.startsWith("@");
  // `reached[j]`: the chunks of `left` so far can end where the first j chunks of `right` do.
  let reached: boolean[] = [true];
  for (const mine of [...left.split("/"), undefined]) {
    const next: boolean[] = [];
    for (let j = 0; j <= rights.length; j++) {
      if (!reached[j]) continue;
      const theirs = rights[j];
      if (mine === undefined && theirs === undefined) return true;
      if (theirs === "**" || spans(mine, theirs)) reached[j + 1] = true;
      if (mine === "**" || spans(theirs, mine)) next[j] = true;
      if (mine === undefined || theirs === undefined) continue;
      if (chunkMatches(mine, theirs) || chunkMatches(theirs, mine)) next[j + 1] = true;
    }
    reached = next;
  }
  return false;
}

const CACHED_KEYS_MAX = 10_000;

/** Finds the handlers of a key. The router sends a message once, however many handlers match. */
class KeyRoutes<Handler> {
  /** `start` is the text before the first wildcard, which rules out most keys at little cost. */
  readonly #declared = new Map<number, { keyExpr: string; start: string; handler: Handler }>();
  readonly #byKey = new Map<string, readonly Handler[]>();

  add(id: number, keyExpr: string, handler: Handler): void {
    this.#declared.set(id, { keyExpr, start: keyExpr.replace(/\/?\$?\*.*/, ""), handler });
    this.#byKey.clear();
  }

  /** False when the handler was removed before. */
  remove(id: number): boolean {
    this.#byKey.clear();
    return this.#declared.delete(id);
  }

  match(key: string): readonly Handler[] {
    const cached = this.#byKey.get(key);
    if (cached) return cached;
    const isWide = key.includes("*");
    const handlers: Handler[] = [];
    for (const { keyExpr, start, handler } of this.#declared.values()) {
      if ((isWide || key.startsWith(start)) && intersects(keyExpr, key)) handlers.push(handler);
    }
    if (this.#byKey.size >= CACHED_KEYS_MAX) this.#byKey.clear();
    this.#byKey.set(key, handlers);
    return handlers;
  }
}

/** Our own Zenoh client: the part of the protocol that a client of one router needs. */
export class TcpSession implements ZenohSession {
  readonly id: string = newSessionId();
  readonly #link: TcpLink;
  readonly #silenceMs: number;
  readonly #exchanges: Exchanges;
  readonly #subscribers = new KeyRoutes<OnSample>();
  readonly #queryables = new KeyRoutes<Answer>();
  readonly #watchers = new KeyRoutes<OnToken>();
  readonly #tokens = new Set<string>();
  /** Declarations, interests and queries share this counter, so an id names one thing. */
  #lastId = 0;

  static async open(address: string, options: SessionOptions): Promise<TcpSession> {
    const session = new TcpSession(address, options);
    const link = session.#link;
    await cancelOnAbort(options.signal, (reason) => link.fail(reason), link.opened);
    return session;
  }

  private constructor(address: string, options: SessionOptions) {
    const decoder = new NetworkDecoder(
      {
        sample: (sample): void => {
          for (const onSample of this.#subscribers.match(sample.key)) onSample(sample);
        },
        token: tokenChanges((key, alive) => {
          for (const onToken of this.#watchers.match(key)) onToken(key, alive);
        }, this.#tokens),
        request: (id, query): void => void this.#answer(id, query),
        reply: (id, sample): void => this.#exchanges.get(id)?.onReply?.(sample),
        replyError: (id, text): void => void this.#exchanges.get(id)?.errors.push(text),
        final: (id): void => this.#exchanges.get(id)?.finish(),
      },
      options.messageBytesMax,
    );
    this.#link = new TcpLink(address, this.id, options, {
      message: (reader, cut): void => decoder.decode(reader, cut),
      probe: (): void => void this.sync(),
    });
    this.#silenceMs = options.silenceMs;
    this.#exchanges = new Exchanges(options.clock, this.ended);
  }

  get ended(): AbortSignal {
    return this.#link.ended;
  }

  subscribe(keyExpr: string, onSample: OnSample): Undeclare {
    return this.#route(this.#subscribers, Declaration.subscriber, keyExpr, onSample);
  }

  serve(keyExpr: string, answer: Answer): Undeclare {
    return this.#route(this.#queryables, Declaration.queryable, keyExpr, answer);
  }

  declareToken(key: string): Undeclare {
    return this.#route(new KeyRoutes<null>(), Declaration.token, key, null);
  }

  publish(message: Message, blocking: boolean = false): Promise<void> {
    this.#link.send(encode.push(message, this.id, blocking));
    return this.#link.writable();
  }

  query(query: Query, timeoutMs: number, onReply?: OnSample): Promise<string[]> {
    const id = ++this.#lastId;
    this.#link.send(encode.request(id, query, timeoutMs));
    return this.#exchanges.begin(id, timeoutMs, onReply);
  }

  async watchTokens(keyExpr: string, onToken: OnToken): Promise<void> {
    const id = ++this.#lastId;
    this.#watchers.add(id, keyExpr, onToken);
    for (const key of this.#tokens) if (intersects(keyExpr, key)) onToken(key, true);
    this.#link.send(encode.tokenInterest(id, keyExpr));
    await this.#exchanges.begin(id, this.#silenceMs);
  }

  async sync(): Promise<void> {
    await this.query(PROBE, this.#silenceMs);
  }

  close(): Promise<void> {
    return this.#link.close();
  }

  #route<Handler>(
    routes: KeyRoutes<Handler>,
    kind: number,
    key: string,
    handler: Handler,
  ): Undeclare {
    const id = ++this.#lastId;
    routes.add(id, key, handler);
    this.#link.send(encode.declare(kind, id, key));
    return () => {
      if (routes.remove(id)) this.#link.send(encode.undeclare(kind, id));
    };
  }

  async #answer(id: number, query: Query): Promise<void> {
    for (const answer of this.#queryables.match(query.key)) {
      try {
        for (const message of await answer(query)) {
          this.#link.send(encode.reply(id, message, this.id));
          await this.#link.writable();
        }
      } catch (error) {
        this.#link.send(encode.errorReply(id, query.key, messageOf(error)));
      }
    }
    this.#link.send(encode.responseFinal(id));
  }
}
