import { connect } from "node:net";
import { type HttpAnswer, HttpClient } from "../../../protocols/http/client.js";
import { basicAuthorization } from "../../../protocols/http/proxy.js";
import { messageOf } from "../../../support/errors.js";
import type { DestinationBatch } from "../../api/destination.js";
import type { QuestdbConfig } from "./config.js";

/** What the requests for one batch share. */
export type Call = Pick<DestinationBatch, "signal"> & Partial<Pick<DestinationBatch, "sent">>;

export function sqlText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

function jsonOf(text: string): { dataset?: unknown[]; ddl?: string; [key: string]: unknown } {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

/** QuestDB's endpoints. */
export class QuestdbServer {
  readonly #config: QuestdbConfig;
  readonly #url: URL;
  /** A proxy may serve QuestDB below a path. */
  readonly #base: string;
  readonly #client: HttpClient;

  constructor(config: QuestdbConfig) {
    const { user, password = "", token, timeout: timeoutMs } = config;
    const authorization = token ? `Bearer ${token}` : user && basicAuthorization(user, password);
    const headers: Record<string, string> = authorization ? { authorization } : {};
    this.#config = config;
    this.#url = new URL(config.url);
    this.#base = this.#url.pathname.replace(/(\/write)?\/*$/, "");
    this.#client = new HttpClient({ url: this.#url, headers, timeoutMs });
  }

  /** Each row is an array of values. */
  async query<Row extends unknown[]>(sql: string, { signal, sent }: Call): Promise<Row[]> {
    const path = this.#path("exec", { nm: "true", query: sql });
    const answer = await this.#client.request({ method: "GET", path, signal, sent });
    const { dataset, ddl, error } = jsonOf(answer.text);
    if (!error && (dataset || ddl)) return (dataset ?? []) as Row[];
    throw new Error(this.#describe(answer));
  }

  /** Resolves to the reason if QuestDB rejects a line. QuestDB has then stored no line. */
  async post(body: Buffer, { signal, sent }: Call): Promise<string | undefined> {
    const path = this.#path("write", { precision: "n" });
    const answer = await this.#client.request({ method: "POST", path, body, signal, sent });
    if (answer.status === 204) return undefined;
    const isBadLine = answer.status === 400 && jsonOf(answer.text).line !== undefined;
    if (isBadLine || answer.status === 413) return this.#describe(answer);
    throw new Error(this.#describe(answer));
  }

  /**
   * Over TCP. Each batch has a connection of its own, which QuestDB closes once it has read all
   * or meets a bad line. So neither that nor a dead connection costs a later batch.
   */
  stream(lines: Buffer, { signal, sent }: Call): Promise<void> {
    const { tcp_port: port, timeout } = this.#config;
    const { hostname } = this.#url;
    const socket = connect({ host: hostname.replace(/^\[|\]$/g, ""), port, timeout });
    const stop = (): unknown => socket.destroy(new Error("the engine has stopped"));
    signal.addEventListener("abort", stop);
    socket.on("timeout", () => socket.destroy(new Error(`no answer within ${timeout} ms`)));
    socket.resume().end(lines);
    sent?.(lines.length);
    return new Promise((resolve, reject) => {
      socket.on("error", (error) => reject(new Error(`${hostname}:${port}: ${messageOf(error)}`)));
      socket.on("close", () => resolve(signal.removeEventListener("abort", stop)));
    });
  }

  close(): void {
    this.#client.close();
  }

  #path(endpoint: string, parameters: Record<string, string>): string {
    const query = new URLSearchParams([...this.#url.searchParams, ...Object.entries(parameters)]);
    return `${this.#base}/${endpoint}?${query}`;
  }

  #describe({ status, text }: HttpAnswer): string {
    const { error, message } = jsonOf(text);
    const said = String(error ?? message ?? text).replace(/^failed to parse.*\n.*?line \d+: /, "");
    return `QuestDB at ${this.#client.describe({ status, text: said })}`;
  }
}
