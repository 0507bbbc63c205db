import type { Socket } from "node:net";
import pg from "pg";
import { messageOf } from "../../../record/errors.js";
import type { PostgresConfig } from "./config.js";

export type Server = Omit<PostgresConfig, "table"> & { resolvePath(path: string): string };

/** Makes the current transaction's commit wait for the disk, whatever the server's default. */
export const DURABLE_COMMIT = `SELECT set_config('synchronous_commit', 'on', true)
  WHERE current_setting('synchronous_commit') = 'off'`;

const COPY_PART_BYTES: number = 64 * 1024;

/** Says which server. `cause` is the driver's error, with the SQLSTATE where there is one. */
export class PostgresError extends Error {
  declare readonly cause: Partial<pg.DatabaseError>;
}

function clientConfig({ url, password, resolvePath, ...keys }: Server): pg.ClientConfig {
  const { host = "127.0.0.1", port = 5432, user, database } = keys;
  const common = { fallback_application_name: "dc-engine", keepAlive: true };
  if (url === undefined) return { ...common, host, port, user, password, database };
  const address = new URL(url);
  const query = address.searchParams;
  // Without this, pg takes every sslmode for verify-full, and warns on standard error.
  query.set("uselibpqcompat", "true");
  if (password !== undefined) query.set("password", password);
  if (query.get("sslrootcert") === "system") {
    query.delete("sslrootcert");
    query.set("sslmode", "verify-full");
  }
  for (const key of ["sslrootcert", "sslcert", "sslkey"]) {
    const path = query.get(key);
    if (path) query.set(key, resolvePath(path));
  }
  return { ...common, connectionString: address.href };
}

/** `sslmode=prefer` falls back to plain text, which pg does not do by itself. */
function withoutTls(server: Server, error: unknown): Server | undefined {
  const url = URL.parse(server.url ?? "");
  if (url?.searchParams.get("sslmode") !== "prefer") return undefined;
  if (!messageOf(error).includes("does not support SSL")) return undefined;
  url.searchParams.set("sslmode", "disable");
  return { ...server, url: url.href };
}

/** pg reports a missing password as a fault in its SASL code. A server would give this SQLSTATE. */
function withMissingPasswordNamed(error: unknown): unknown {
  if (!messageOf(error).includes("client password must be")) return error;
  const message = "the server asks for a password, and none is given";
  return Object.assign(new pg.DatabaseError(message, 0, "error"), { code: "28P01" });
}

/** The part of pg's connection that its types leave out. */
interface CopyChannel {
  sendCopyFromChunk(part: Buffer): void;
  endCopyFrom(): void;
}

/** One connection, on which no wait outlasts the timeout or the signal. */
export class Session {
  readonly #client: pg.Client;
  readonly #timeoutMs: number;
  readonly #signal: AbortSignal;
  /** Why the connection ended. It can do so while idle, and the next call then says it. */
  #lost: Error | undefined;

  private constructor(server: Server, signal: AbortSignal) {
    this.#client = new pg.Client(clientConfig(server));
    this.#client.on("error", (error) => {
      this.#lost ??= error;
    });
    this.#timeoutMs = server.timeout;
    this.#signal = signal;
  }

  static async open(server: Server, signal: AbortSignal): Promise<Session> {
    const session = new Session(server, signal);
    try {
      await session.#call(() => session.#client.connect());
      return session;
    } catch (error) {
      session.#socket.destroy();
      const plain = withoutTls(server, error);
      if (plain) return Session.open(plain, signal);
      throw error;
    }
  }

  get bytesSent(): number {
    return this.#socket.bytesWritten ?? 0;
  }

  /** Without `values`, the text may hold several statements, and no rows come back. */
  async query<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    const result = await this.#call(() => this.#client.query(text, values && [...values]));
    return values ? result.rows : [];
  }

  /** How many rows the statement changed. */
  async change(text: string, values: readonly unknown[]): Promise<number> {
    return (await this.#call(() => this.#client.query(text, [...values]))).rowCount ?? 0;
  }

  /** Runs `COPY … FROM STDIN`. */
  copy(text: string, rows: Buffer): Promise<void> {
    const copying = (resolve: () => void, reject: (error: unknown) => void): void => {
      const handleCopyInResponse = (channel: CopyChannel): void => {
        // The server reads a whole message before it works on any of it.
        for (let at = 0; at < rows.length; at += COPY_PART_BYTES) {
          channel.sendCopyFromChunk(rows.subarray(at, at + COPY_PART_BYTES));
        }
        channel.endCopyFrom();
      };
      const query = new pg.Query(text, (error) => (error ? reject(error) : resolve()));
      this.#client.query(Object.assign(query, { handleCopyInResponse }));
    };
    return this.#call(() => new Promise(copying));
  }

  /**
   * The server gets time limits too, or each attempt that we give up would leave a backend waiting
   * or holding locks. They last for the transaction only, which suits a pooler.
   */
  async transaction<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.query(
      `BEGIN ISOLATION LEVEL READ COMMITTED;
       SET LOCAL lock_timeout = ${Math.ceil(this.#timeoutMs * 0.8)};
       SET LOCAL idle_in_transaction_session_timeout = ${this.#timeoutMs * 2};
       ${DURABLE_COMMIT}`,
    );
    try {
      const result = await work();
      await this.query("COMMIT");
      return result;
    } catch (error) {
      // If this fails the connection is gone, and the transaction with it.
      await this.query("ROLLBACK").catch(() => {});
      throw error;
    }
  }

  /** Says goodbye, and does not wait for a server that may be silent. */
  async close(): Promise<void> {
    const ended = this.#client.end();
    this.#socket.destroy();
    await ended;
  }

  get #socket(): Socket {
    return this.#client.connection.stream as Socket;
  }

  async #call<Result>(work: () => Promise<Result>): Promise<Result> {
    const socket = this.#socket;
    const end = (reason: string): void => {
      this.#lost ??= new Error(reason);
      this.#socket.destroy();
    };
    const onSilence = (): void => end(`no answer within ${this.#timeoutMs} ms`);
    const onAbort = (): void => end("the engine has stopped");
    // A socket's timeout starts again while bytes move, so a slow link is no outage.
    socket.setTimeout(this.#timeoutMs).on("timeout", onSilence);
    this.#signal.addEventListener("abort", onAbort);
    try {
      if (this.#signal.aborted) onAbort();
      if (this.#lost) throw this.#lost;
      return await work();
    } catch (error) {
      const named = withMissingPasswordNamed(error);
      const cause = named instanceof pg.DatabaseError ? named : (this.#lost ?? error);
      const { host, port } = this.#client;
      throw new PostgresError(`PostgreSQL at ${host}:${port}: ${messageOf(cause)}`, { cause });
    } finally {
      socket.setTimeout(0).off("timeout", onSilence);
      this.#signal.removeEventListener("abort", onAbort);
    }
  }
}
