import { once } from "node:events";
import type * as ZenohTs from "@eclipse-zenoh/zenoh-ts";
import { WebSocket } from "ws";
import { bufferOf } from "../../support/bytes.js";
import { cancelOnAbort } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";
import {
  type Answer,
  Exchanges,
  idBytes,
  type Message,
  newSessionId,
  ntp64,
  type OnSample,
  type OnToken,
  PROBE,
  type Query,
  type Sample,
  type SessionOptions,
  tokenChanges,
  type Undeclare,
  Watchdog,
  type ZenohSession,
} from "./session.js";
import { type Library, loadZenohTs, type Zenoh } from "./zenoh-ts.js";

/** A WebSocket message cannot be skipped, so a message above this size costs a reconnect. */
const FRAME_BYTES_MAX: number = 256 * 1024 * 1024;

type Declared = Promise<{ undeclare(): Promise<void> }>;
type OnResult = (result: ZenohTs.Sample | ZenohTs.ReplyError) => void;
type ReplyHandler = [(reply: ZenohTs.Reply) => void, () => void];

/** A session through zenoh-ts and the remote API of a bridge. */
export class WsSession implements ZenohSession {
  /** The bridge's own id is shared by all of its clients. */
  readonly id: string = newSessionId();
  readonly #ending = new AbortController();
  readonly #zenoh: Zenoh;
  readonly #options: SessionOptions;
  readonly #socket: WebSocket;
  readonly #session: ZenohTs.Session;
  readonly #exchanges: Exchanges;
  readonly #watchdog: Watchdog;
  #lastId = 0;

  static async open(address: string, options: SessionOptions): Promise<WsSession> {
    const session = new WsSession(await loadZenohTs(), address, options);
    const opening = once(session.#socket, "open", { signal: session.ended });
    const checked = session.#guard(opening.then(() => session.#probe()));
    await cancelOnAbort(options.signal, (reason) => session.#fail(reason), checked);
    session.ended.throwIfAborted();
    return session;
  }

  private constructor(library: Library, address: string, options: SessionOptions) {
    const socket = new WebSocket(`ws://${address}`, { maxPayload: FRAME_BYTES_MAX });
    socket.on("error", (error) => this.#fail(error));
    socket.on("close", () => this.#fail(new Error("the bridge closed the connection")));
    const { session, abandon } = library.attach(
      {
        onmessage: (listener): void => void socket.on("message", listener),
        send: (message): Promise<void> =>
          new Promise((resolve) => socket.send(message, () => resolve())),
      },
      // The watchdog gives up first, and says why.
      2 * options.silenceMs,
    );
    this.ended.addEventListener("abort", () => {
      socket.removeAllListeners("message");
      abandon();
    });
    this.#zenoh = library.zenoh;
    this.#options = options;
    this.#socket = socket;
    this.#session = session;
    this.#exchanges = new Exchanges(options.clock, this.ended);
    this.#watchdog = new Watchdog(options, this.ended, {
      fail: (error): void => this.#fail(error),
      probe: (): void => {
        if (socket.readyState === WebSocket.OPEN) void this.#guard(this.#probe());
      },
    });
  }

  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  subscribe(keyExpr: string, onSample: OnSample): Undeclare {
    const handler = (sample: ZenohTs.Sample): void => this.#deliver(sample, onSample);
    const allowedOrigin = this.#zenoh.Locality.REMOTE;
    return this.#declare(() =>
      this.#session.declareSubscriber(keyExpr, { handler, allowedOrigin }),
    );
  }

  serve(keyExpr: string, answer: Answer): Undeclare {
    const handler = (query: ZenohTs.Query): void => void this.#guard(this.#answer(query, answer));
    const options = { handler, complete: true, allowedOrigin: this.#zenoh.Locality.REMOTE };
    return this.#declare(() => this.#session.declareQueryable(keyExpr, options));
  }

  declareToken(key: string): Undeclare {
    return this.#declare(() => this.#session.liveliness().declareToken(key));
  }

  publish(message: Message, blocking: boolean = false): Promise<void> {
    const { BLOCK, DROP } = this.#zenoh.CongestionControl;
    const options = { ...this.#extras(message), congestionControl: blocking ? BLOCK : DROP };
    return this.#guard(this.#session.put(message.key, message.payload, options));
  }

  query(query: Query, timeoutMs: number, onReply?: OnSample): Promise<string[]> {
    const { ConsolidationMode, Duration, QueryTarget, ReplyKeyExpr } = this.#zenoh;
    const { key, parameters = "", payload, attachment } = query;
    const anyKey = parameters.split(";").includes("_anyke");
    const options = {
      payload,
      attachment,
      target: QueryTarget.ALL,
      consolidation: ConsolidationMode.NONE,
      acceptReplies: anyKey ? ReplyKeyExpr.ANY : ReplyKeyExpr.MATCHING_QUERY,
      timeout: Duration.milliseconds.of(Math.ceil(timeoutMs)),
    };
    return this.#exchange(
      timeoutMs,
      (handler) => this.#session.get(`${key}?${parameters}`, { ...options, handler }),
      (sample) => onReply && this.#deliver(sample, onReply),
    );
  }

  async watchTokens(keyExpr: string, onToken: OnToken): Promise<void> {
    const liveliness = this.#session.liveliness();
    const onChange = tokenChanges(onToken);
    const report = (sample: ZenohTs.Sample): void =>
      onChange(sample.keyexpr().toString(), sample.kind() === this.#zenoh.SampleKind.PUT);
    this.#declare(() => liveliness.declareSubscriber(keyExpr, { history: true, handler: report }));
    // The subscriber does not say when its history is complete, and a query does.
    const ask = (handler: ReplyHandler): Promise<unknown> => liveliness.get(keyExpr, { handler });
    await this.#exchange(this.#options.silenceMs, ask, report);
  }

  async sync(): Promise<void> {
    await this.query(PROBE, this.#options.silenceMs);
  }

  async close(): Promise<void> {
    if (!this.ended.aborted) await this.query(PROBE, 100);
    this.#fail(new Error("the session was closed"));
  }

  #fail(error: unknown): void {
    this.#ending.abort(error);
    this.#socket.terminate();
  }

  async #guard(work: Promise<unknown>): Promise<void> {
    await work.catch((error) => this.#fail(error));
  }

  /** The bridge hides a router's death, and answers for a frozen one with a timeout. */
  async #probe(): Promise<void> {
    const transports = await (await this.#session.info()).transports();
    if (transports.length === 0) throw new Error("the bridge is not connected to a router");
    const errors = await this.query(PROBE, this.#options.silenceMs);
    if (errors.length === 0) this.#watchdog.reset();
  }

  #declare(declare: () => Declared): Undeclare {
    let declared = this.ended.aborted ? undefined : declare();
    if (declared) void this.#guard(declared);
    return () => {
      const undeclare = (entity: Awaited<Declared>): unknown =>
        this.ended.aborted || entity.undeclare();
      if (declared) void this.#guard(declared.then(undeclare));
      declared = undefined;
    };
  }

  #exchange(
    timeoutMs: number,
    ask: (handler: ReplyHandler) => Promise<unknown>,
    onSample: (sample: ZenohTs.Sample) => void,
  ): Promise<string[]> {
    const id = ++this.#lastId;
    const onResult: OnResult = (result) => {
      const exchange = this.#exchanges.get(id);
      if (result instanceof this.#zenoh.ReplyError)
        exchange?.errors.push(result.payload().toString());
      else if (exchange) onSample(result);
    };
    const done = this.#exchanges.begin(id, timeoutMs);
    const finish = (): void => this.#exchanges.get(id)?.finish();
    void this.#guard(ask([(reply): void => onResult(reply.result()), finish]));
    return done;
  }

  #deliver(sample: ZenohTs.Sample, onSample: OnSample): void {
    this.#watchdog.reset();
    if (sample.kind() !== this.#zenoh.SampleKind.PUT) return;
    const bytes = bufferOf(sample.payload().toBytes());
    const attachment = sample.attachment()?.toBytes();
    const delivered: Sample = {
      key: sample.keyexpr().toString(),
      payload: bytes.length > this.#options.messageBytesMax ? Buffer.alloc(0) : bytes,
      size: bytes.length,
      attachment: attachment && bufferOf(attachment),
    };
    try {
      onSample(delivered);
    } catch (error) {
      this.#fail(error);
    }
  }

  #extras({ attachment, time }: Message): Pick<ZenohTs.PutOptions, "attachment" | "timestamp"> {
    if (time === undefined) return { attachment };
    const { Timestamp, ZenohId } = this.#zenoh;
    return { attachment, timestamp: new Timestamp(new ZenohId(idBytes(this.id)), ntp64(time)) };
  }

  async #answer(query: ZenohTs.Query, answer: Answer): Promise<void> {
    try {
      const replies = await answer({
        key: query.keyExpr().toString(),
        parameters: query.parameters().toString(),
        payload: query.payload()?.toBytes(),
        attachment: query.attachment()?.toBytes(),
      });
      for (const reply of replies) await query.reply(reply.key, reply.payload, this.#extras(reply));
    } catch (error) {
      await query.replyErr(messageOf(error));
    }
    await query.finalize();
  }
}
