import type { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import type { SecureContextOptions } from "node:tls";
import type { Clock } from "../../../support/clock.js";
import { Notifier } from "../../../support/notifier.js";
import type { IngestHost } from "../../api/link.js";
import type { SourceBatch, SourceContext } from "../../api/source.js";
import { Arrivals, type PeerArrival, type PlainArrival } from "./arrivals.js";
import type { ForwardSourceConfig } from "./config.js";
import { type ConnectionDeps, ForwardConnection } from "./connection.js";
import { Hops } from "./hops.js";
import { type Accept, Listener } from "./listener.js";
import { PlainRecords } from "./plain-records.js";
import { Refusals } from "./refusals.js";
import type { RobotSession, RobotSessionDeps } from "./robot-session.js";
import { RobotSessions } from "./robot-sessions.js";
import type { TokenGate } from "./token-gate.js";

/** One read of a socket. `max_connections` bounds this much of each, and `max_pending_size` more. */
const READ_BYTES: number = 64 * 1024;

const HOPS_MIN = 2048;

/** A connection, or a link's session. */
interface Reader {
  proceed(): void;
}

/** Where senders connect. */
export type Port = Pick<Listener, "open" | "stopAccepting" | "close">;

interface ServerOptions {
  readonly tls?: SecureContextOptions;
  readonly tokens?: TokenGate;
  /** In place of the TCP port of `listen`. */
  port?(accept: (socket: Socket) => void): Port;
  /** How many senders' hops are remembered. */
  readonly hopsMax?: number;
}

/** One listening socket, from bind to close. The senders share the queue and the memory limit. */
export class ForwardServer implements ConnectionDeps, RobotSessionDeps {
  readonly config: ForwardSourceConfig;
  readonly clock: Clock;
  readonly plain: PlainRecords;
  readonly refusals: Refusals;
  readonly host: IngestHost | undefined;
  readonly sessions: RobotSessions;
  readonly #listener: Port;
  readonly #arrivals: Arrivals;
  readonly #changed = new Notifier();
  readonly #connections = new Set<ForwardConnection>();
  /** The connections that are paused by backpressure, in the order in which they resume. */
  readonly #waiting = new Set<Reader>();
  readonly #pending = new Map<ForwardConnection | RobotSession, number>();
  #pendingBytes = 0;
  #isStopping = false;

  constructor(config: ForwardSourceConfig, context: SourceContext, options: ServerOptions) {
    const { tls, tokens, port, hopsMax = Math.max(HOPS_MIN, 2 * config.max_connections) } = options;
    this.config = config;
    this.clock = context.clock;
    this.plain = new PlainRecords(context.clock);
    this.refusals = new Refusals(context);
    this.host = context.ingest;
    this.sessions = new RobotSessions(this, (robot) => {
      this.#waiting.delete(robot.session);
      this.holds(robot, 0);
    });
    const hops = new Hops(context.positions(), hopsMax);
    this.#arrivals = new Arrivals(hops, context.batchBytes);
    const findToken = tokens?.find.bind(tokens);
    const deps = { log: context.log, refusals: this.refusals, findToken };
    const needsToken = config.tokens && config.shared_key === undefined && !config.insecure;
    const accept: Accept = (socket, token) => {
      if (this.#isStopping) return void socket.destroy();
      const connection = new ForwardConnection(socket, this, token?.robot);
      this.#connections.add(connection);
      if (token) tokens?.admit(connection, token);
      else if (needsToken) connection.refuse("token", "it has no token, which `enroll` makes");
    };
    this.#listener = port?.(accept) ?? new Listener(config, tls, deps, accept);
  }

  open(): Promise<void> {
    return this.#listener.open();
  }

  async *batches(signal: AbortSignal): AsyncGenerator<SourceBatch> {
    const arrivals = this.#arrivals;
    for (;;) {
      await this.#changed.until(() => !arrivals.isEmpty, signal);
      // Lets every socket that is readable add its frames first.
      await setImmediate();
      if (signal.aborted) this.#stopReading();
      if (arrivals.isEmpty) break;
      const batch = { ...arrivals.take(), faults: this.refusals.takeUnreported() };
      for (const connection of [...this.#waiting]) {
        if (arrivals.isFull) break;
        this.#waiting.delete(connection);
        connection.proceed();
      }
      yield batch;
    }
    // Refusals wait for a batch, so that an unauthenticated sender cannot cause a write.
    if (this.refusals.unreported) yield { records: [], faults: this.refusals.takeUnreported() };
  }

  async close(): Promise<void> {
    this.#stopReading();
    const connections = [...this.#connections];
    for (const connection of connections) connection.close();
    await Promise.all(connections.map((connection) => connection.closed));
    await this.#listener.close();
    this.sessions.endAll("the server has stopped");
    this.refusals.flush();
  }

  hasSpace(connection: Reader): boolean {
    if (this.#arrivals.isFull) this.#waiting.add(connection);
    return !this.#arrivals.isFull;
  }

  arrived(arrival: PlainArrival | PeerArrival): void {
    const wasEmpty = this.#arrivals.isEmpty;
    this.#arrivals.add(arrival);
    if (wasEmpty) this.#changed.notify();
  }

  holds(connection: ForwardConnection | RobotSession, bytes: number): void {
    const counted = Math.max(bytes - READ_BYTES, 0);
    this.#pendingBytes += counted - (this.#pending.get(connection) ?? 0);
    if (counted > 0) this.#pending.set(connection, counted);
    else this.#pending.delete(connection);
    const { max_pending_size } = this.config;
    if (this.#pendingBytes <= max_pending_size) return;
    const [largest] = [...this.#pending].reduce((a, b) => (b[1] > a[1] ? b : a));
    const reason = `unfinished frames pass max_pending_size (${max_pending_size} bytes)`;
    const text = `${reason}, and its own is the largest`;
    if (largest instanceof ForwardConnection) largest.refuse("pending", text);
    else this.sessions.refuse(largest, "pending", text);
  }

  gone(connection: ForwardConnection): void {
    this.#connections.delete(connection);
    this.#waiting.delete(connection);
  }

  #stopReading(): void {
    if (this.#isStopping) return;
    this.#isStopping = true;
    this.#listener.stopAccepting();
    for (const connection of this.#connections) connection.stopReading();
  }
}
