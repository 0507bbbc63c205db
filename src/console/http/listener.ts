/** All that a robot which only wants `/health` and `/ready` loads of the console's server. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Readiness } from "../../actors/readiness.js";
import type { ConsoleSettings } from "../../config/console.js";
import { addressText, isLoopback } from "../../plugins/api/endpoint.js";
import { messageOf } from "../../support/errors.js";
import { guard } from "./guard.js";
import { HttpError, sendJson } from "./reply.js";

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
