/** All that a robot which only wants `/health` and `/ready` loads of the console's server. */

import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type AddressInfo, isIP } from "node:net";
import { hostname } from "node:os";
import type { Readiness } from "../../actors/readiness.js";
import type { ConsoleSettings } from "../../config/console.js";
import { addressText, isLoopback } from "../../plugins/api/endpoint.js";
import { messageOf } from "../../support/errors.js";
import { HttpError, sendJson } from "./reply.js";

// Who may ask. A page of another site can make a browser send requests to loopback too.

function firstLabel(name: string): string | undefined {
  return name.toLowerCase().split(".")[0];
}

/** A site that rebinds its name to this address still sends that name. The port may be a tunnel's. */
function isOwnHost(header: string, { listen, token }: ConsoleSettings): boolean {
  const [, bracketed, name] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?$/i.exec(header) ?? [];
  const host = bracketed ?? name ?? "";
  if (isLoopback(host)) return true;
  if (token === undefined) return false;
  const isListened = host.toLowerCase() === listen.host.toLowerCase();
  return isIP(host) !== 0 || isListened || firstLabel(host) === firstLabel(hostname());
}

function digestOf(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

function isData(path: string): boolean {
  return path.startsWith("/api/") || path === "/metrics";
}

/** Throws a `Refusal`. The page's own files are public, so that it can ask for the token. */
export function guard(request: IncomingMessage, path: string, settings: ConsoleSettings): void {
  const { host = "", origin, "sec-fetch-site": deps } = request.headers;
  if (!isOwnHost(host, settings)) {
    throw new HttpError(403, "the Host header does not name this computer: use its IP address");
  }
  if (!isData(path)) return;
  // A program such as curl sends neither header; a browser cannot leave out both.
  const isForeign =
    origin === undefined
      ? deps === "cross-site" || deps === "same-site"
      : origin.replace(/^https?:\/\//, "").toLowerCase() !== host.toLowerCase();
  if (isForeign) throw new HttpError(403, "the request's Origin is not the console's own page");
  requireToken(request, path, settings.token);
}

export function requireToken(
  request: IncomingMessage,
  path: string,
  token: string | undefined,
): void {
  if (token === undefined || !isData(path)) return;
  const given = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "";
  if (!timingSafeEqual(digestOf(given), digestOf(token))) {
    throw new HttpError(401, given ? "the token is wrong" : "the console needs its token");
  }
}

const CONNECTIONS_MAX = 256;

/** A client that takes nothing for this long has gone. An event stream has a beat well within it. */
const SILENCE_MS = 60_000;

export type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

interface ListenerDeps {
  readiness(): Promise<Readiness> | Readiness;
  /** Serves every other route. */
  readonly handle: Handler;
}

export interface Listening {
  readonly url: string;
  close(): Promise<void>;
}

export function pathOf(request: IncomingMessage): string {
  return (request.url ?? "").split("?")[0] ?? "";
}

export function requireGet({ method }: IncomingMessage): void {
  if (method !== "GET" && method !== "HEAD") throw new HttpError(405, "use GET");
}

export function servesOnlyProbes({ listen, token }: ConsoleSettings): boolean {
  return token === undefined && !isLoopback(listen.host);
}

/** A server that answers whatever the handler throws with a JSON error. */
export function serverOf(handle: Handler): Server {
  const server = createServer({ requestTimeout: 10_000 }, (request, response) => {
    handle(request, response).catch((error) => {
      if (response.headersSent) return void response.destroy();
      sendJson(response, error instanceof HttpError ? error.status : 500, {
        error: messageOf(error),
      });
    });
  });
  server.maxConnections = CONNECTIONS_MAX;
  return server.setTimeout(SILENCE_MS);
}

export async function listen(settings: ConsoleSettings, deps: ListenerDeps): Promise<Listening> {
  const server = serverOf(async (request, response) => {
    const path = pathOf(request);
    if (path === "/health" || path === "/ready") {
      requireGet(request);
      if (path === "/health") return sendJson(response, 200, { healthy: true });
      const answer = await deps.readiness();
      return sendJson(response, answer.ready ? 200 : 503, answer);
    }
    if (servesOnlyProbes(settings)) {
      throw new HttpError(404, "no such route: off loopback, the console needs console.token");
    }
    guard(request, path, settings);
    return deps.handle(request, response);
  });
  await once(server.listen(settings.listen), "listening").catch((error) => {
    const key = settings.announce ? "--listen" : "console.listen";
    const place = `${addressText(settings.listen)} (${key})`;
    throw new Error(`cannot listen on ${place}: ${messageOf(error)}`, { cause: error });
  });
  const { port } = server.address() as AddressInfo;
  const url = `http://${addressText({ host: settings.listen.host, port })}/`;
  settings.announce?.(url);
  return {
    url,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
