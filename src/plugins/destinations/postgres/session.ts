import type { Socket } from "node:net";
import pg from "pg";
import { messageOf } from "../../../support/errors.js";
import {
  clientOf,
  connectionOf,
  lacksTls,
  mayTryNext,
  requireBinding,
  type Server,
} from "./connection.js";

/** Makes the current transaction's commit wait for the disk, whatever the server's default. */
const DURABLE_COMMIT = `SELECT set_config('synchronous_commit', 'on', true)
  WHERE current_setting('synchronous_commit') = 'off'`;

const COPY_PART_BYTES: number = 64 * 1024;

/** Names the server. `cause` is the driver's error, with the SQLSTATE where there is one. */
export class PostgresError extends Error {
  declare readonly cause: Partial<pg.DatabaseError>;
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

/** Every value as the server's text. */
export interface TextRows {
  readonly fields: readonly pg.FieldDef[];
  readonly rows: (string | null)[][];
}

/** One connection, on which no wait outlasts the timeout or the signal. */
export class PostgresSession {
  readonly #client: pg.Client;
  readonly #timeoutMs: number;
  readonly #signal: AbortSignal;
  /** Why the connection ended. If it ends while idle, the next call throws this error. */
  #lost: Error | undefined;
  /** The statement that sets the search path until the transaction ends, if one was chosen. */
  #setPath = "";
  #isInTransaction = false;

  private constructor(client: pg.Client, timeoutMs: number, signal: AbortSignal) {
    this.#client = client;
    this.#client.on("error", (error) => {
      this.#lost ??= error;
    });
    this.#timeoutMs = timeoutMs;
    this.#signal = signal;
  }

  static async open(server: Server, signal: AbortSignal): Promise<PostgresSession> {
    const { attempts, requiresBinding, searchPath } = connectionOf(server);
    let failure: PostgresError | undefined;
    for (const attempt of attempts) {
      const session = new PostgresSession(clientOf(attempt), server.timeout, signal);
      if (searchPath !== undefined) {
        session.#setPath = `SELECT set_config('search_path', ${pg.escapeLiteral(searchPath)}, true)`;
      }
      try {
        await session.#connect(requiresBinding);
        return session;
      } catch (error) {
        session.#socket.destroy();
        const { message, cause } = error as PostgresError;
        const isNews = failure && !lacksTls(failure) && failure.message !== message;
        const earlier = isNews
          ? ` (${attempt.ssl ? "without" : "with"} TLS: ${messageOf(failure?.cause)})`
          : "";
        failure = new PostgresError(message + earlier, { cause });
        if (!mayTryNext(attempt, cause)) break;
      }
    }
    throw failure;
  }

  get bytesSent(): number {
    return this.#socket.bytesWritten ?? 0;
  }

  /** Without `values`, the text may hold several statements, and no rows come back. */
  async query<Row>(text: string, values?: readonly unknown[]): Promise<Row[]> {
    if (this.#setPath && !this.#isInTransaction) {
      return this.#within("BEGIN", () => this.query(text, values));
    }
    const result = await this.#call(() => this.#client.query(text, values && [...values]));
    return values ? result.rows : [];
  }

  /** How many rows the statement changed. Call it in a transaction. */
  async change(text: string, values: readonly unknown[]): Promise<number> {
    return (await this.#call(() => this.#client.query(text, [...values]))).rowCount ?? 0;
  }

  /** Starts a transaction with these statements. It is never committed, and ends with `close`. */
  async begin(statements: string): Promise<void> {
    this.#isInTransaction = true;
    await this.query(`BEGIN; ${statements}; ${this.#setPath}`);
  }

  /** Runs one statement of a user's, for as long as it takes. The server refuses several. */
  textRows(text: string): Promise<TextRows> {
    const types = { getTypeParser: () => (value: string) => value } as pg.CustomTypesConfig;
    const query = { text, types, rowMode: "array" as const, queryMode: "extended" };
    return this.#call(() => this.#client.query(query), 0);
  }

  /** Runs `COPY … FROM STDIN`. Call it in a transaction. */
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
  transaction<Result>(work: () => Promise<Result>): Promise<Result> {
    const begin = `BEGIN ISOLATION LEVEL READ COMMITTED;
       SET LOCAL lock_timeout = ${Math.ceil(this.#timeoutMs * 0.8)};
       SET LOCAL idle_in_transaction_session_timeout = ${this.#timeoutMs * 2};
       ${DURABLE_COMMIT}`;
    return this.#within(begin, work);
  }

  /** Sends Terminate, and does not wait for a server that may be silent. */
  async close(): Promise<void> {
    const ended = this.#client.end();
    this.#socket.destroy();
    await ended;
  }

  get #socket(): Socket {
    return this.#client.connection.stream as Socket;
  }

  #end(reason: string): void {
    this.#lost ??= new Error(reason);
    this.#socket.destroy();
  }

  #connect(requiresBinding: boolean): Promise<void> {
    if (requiresBinding) requireBinding(this.#client, (reason) => this.#end(reason));
    return this.#call(async () => {
      await this.#client.connect();
      if (this.#lost) throw this.#lost;
    });
  }

  async #within<Result>(begin: string, work: () => Promise<Result>): Promise<Result> {
    this.#isInTransaction = true;
    try {
      await this.query(`${begin}; ${this.#setPath}`);
      const result = await work();
      await this.query("COMMIT");
      return result;
    } catch (error) {
      // If this fails the connection is gone, and the transaction with it.
      await this.query("ROLLBACK").catch(() => {});
      throw error;
    } finally {
      this.#isInTransaction = false;
    }
  }

  async #call<Result>(work: () => Promise<Result>, timeoutMs = this.#timeoutMs): Promise<Result> {
    const socket = this.#socket;
    const onSilence = (): void => this.#end(`no answer within ${this.#timeoutMs} ms`);
    const onAbort = (): void => this.#end("the engine has stopped");
    // A socket's timeout starts again while bytes move, so a slow link is no outage.
    socket.setTimeout(timeoutMs).on("timeout", onSilence);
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
