import * as http from "node:http";
import * as https from "node:https";
import { unescape as percentDecoded } from "node:querystring";
import { systemClock } from "../../support/clock.js";
import { Deadline } from "../../support/deadline.js";
import { codeOf, messageOf } from "../../support/errors.js";
import { redact } from "../../support/redact.js";
import { basicAuthorization, proxyAgent, proxyFor } from "./proxy.js";

/** A body goes out in slices, so that a slow link is told from a silent one. */
const SLICE_BYTES: number = 64 * 1024;

/** The rest of a longer answer is not read. */
const ANSWER_BYTES_MAX: number = 1024 * 1024;

const EXCERPT_LENGTH = 400;

/** Hiding shorter values would only garble the text. */
const SECRET_LENGTH_MIN = 4;

interface HttpServer {
  /** Its user and password are sent as Basic authentication. */
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  /** The longest wait to connect, to send a slice, or for the whole answer. */
  readonly timeoutMs: number;
}

interface HttpRequest {
  readonly method: string;
  /** With the query. By default, that of the server's URL. */
  readonly path?: string;
  /** The server's own headers win over these. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Buffer;
  readonly signal: AbortSignal;
  /** Told the bytes that were written, also when the request fails. */
  sent?(bytes: number): void;
}

export interface HttpAnswer {
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly text: string;
}

/** Every value that may be a secret. A webhook's secret is its path. */
function secretsOf(url: URL, headers: HttpServer["headers"]): string[] {
  const values = Object.values(headers).flatMap((value) => {
    const basic = /^Basic (.+)/i.exec(value)?.[1];
    const login = basic ? Buffer.from(basic, "base64").toString() : "";
    return [value, ...value.split(/[ ;=]/), login.slice(login.indexOf(":") + 1)];
  });
  const inUrl = [url.username, url.pathname, ...url.search.slice(1).split(/[&=]/)];
  return [...values, ...inUrl, ...inUrl.map((part) => percentDecoded(part))].filter(
    (secret) => secret.length >= SECRET_LENGTH_MIN,
  );
}

async function readAnswer(response: http.IncomingMessage): Promise<HttpAnswer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > ANSWER_BYTES_MAX) break;
  }
  const { statusCode: status = 0, headers } = response;
  return { status, headers, text: Buffer.concat(chunks).toString() };
}

/** One connection to one server. It follows no redirect, and its errors hold no secret. */
export class HttpClient {
  readonly #url: URL;
  readonly #headers: HttpServer["headers"];
  readonly #timeoutMs: number;
  readonly #transport: typeof http | typeof https;
  #secrets: readonly string[];
  #agent: http.Agent | undefined;
  /** For messages: the server, and the proxy that may have answered in its place. */
  #name: string;

  constructor({ url, headers, timeoutMs }: HttpServer) {
    const login = basicAuthorization(percentDecoded(url.username), percentDecoded(url.password));
    this.#headers = url.username || url.password ? { authorization: login, ...headers } : headers;
    this.#url = new URL(url.origin + url.pathname + url.search);
    this.#timeoutMs = timeoutMs;
    this.#secrets = secretsOf(url, this.#headers);
    this.#transport = url.protocol === "https:" ? https : http;
    this.#name = url.origin;
  }

  /** Resolves to whatever the server answers, and rejects when it does not. */
  async request(request: HttpRequest): Promise<HttpAnswer> {
    try {
      return await this.#exchange(request);
    } catch (error) {
      throw new Error(`${this.#name}: ${messageOf(error)}`);
    }
  }

  /** For a message: the status, and the start of `text` without the secrets that it may echo. */
  describe({ status, text }: Pick<HttpAnswer, "status" | "text">): string {
    const excerpt = redact(text, this.#secrets)
      .replace(/[\s\p{Cc}]+/gu, " ")
      .trim()
      .slice(0, EXCERPT_LENGTH);
    const name = `${status} ${http.STATUS_CODES[status] ?? ""}`.trim();
    return `${this.#name} answered ${name}${excerpt && `: ${excerpt}`}`;
  }

  /** A later request connects again. */
  close(): void {
    this.#agent?.destroy();
  }

  #createAgent(): http.Agent {
    const proxy = proxyFor(this.#url);
    if (!proxy) return new this.#transport.Agent({ keepAlive: true });
    this.#secrets = [...secretsOf(new URL(proxy.origin), proxy.headers), ...this.#secrets];
    if (this.#transport === http) this.#name += ` through the proxy ${proxy.origin}`;
    return proxyAgent(proxy, this.#url, this.#timeoutMs);
  }

  async #exchange(options: HttpRequest): Promise<HttpAnswer> {
    const { method, path, body = Buffer.alloc(0), signal } = options;
    const headers = { "user-agent": "dc-engine", ...options.headers, ...this.#headers };
    this.#agent ??= this.#createAgent();
    const settings = { method, headers, signal, agent: this.#agent, ...(path && { path }) };
    const request = this.#transport.request(this.#url, settings);
    if (options.body) request.setHeader("content-length", body.length);
    const deadline = new Deadline(systemClock, this.#timeoutMs);
    let [written, answered] = [0, false];
    try {
      return await new Promise((resolve, reject) => {
        const silence = (): void => reject(new Error(`no answer within ${this.#timeoutMs} ms`));
        deadline.signal.addEventListener("abort", silence);
        request.on("error", reject).on("response", (response) => {
          answered = true;
          readAnswer(response).then(resolve, reject);
        });
        const sendSlice = (error?: Error | null): void => {
          if (error || answered || request.destroyed) return;
          deadline.restart();
          const slice = body.subarray(written, written + SLICE_BYTES);
          written += slice.length;
          if (written < body.length) request.write(slice, sendSlice);
          else request.end(slice);
        };
        sendSlice();
      });
    } catch (error) {
      request.destroy();
      // The server may close an idle connection just as a request sets out on it.
      const wasReset = /^(ECONNRESET|EPIPE)$/.test(codeOf(error) ?? "");
      if (!(wasReset && request.reusedSocket && !answered)) throw error;
    } finally {
      deadline.clear();
      if (!request.writableEnded) request.destroy();
      options.sent?.(written + request.path.length + JSON.stringify(headers).length);
    }
    return this.#exchange(options);
  }
}
