import { once, setMaxListeners } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createRequire } from "node:module";
import { millisOf } from "../record/record.js";
import type { Inspection, InspectorUpdate, Trace } from "../record/trace.js";
import { type Clock, sleep } from "../support/clock.js";
import { messageOf } from "../support/errors.js";
import type { Mask } from "../support/redact.js";
import type { About, Events, GetRoutes, PostRoutes } from "./api.js";
import { type Handler, pathOf, requireGet } from "./http/listener.js";
import { sendPageFile } from "./http/page-files.js";
import { HttpError, headersFor, markAsDownload, sendJson } from "./http/reply.js";
import { eventsQuery, queryOf, type StreamName } from "./http/requests.js";

// Server-sent events. Nothing is pushed or queued: a stream is asked what is new only when the
// client has taken all before it, so a slow one just sees fewer updates.
// /

const BEAT_MS = 2000;

export interface Stream {
  readonly name: keyof Events;
  everyMs(): number;
  /** What is new since the last call, or undefined. */
  next(): unknown;
}

interface Streaming {
  readonly about: Events["about"];
  readonly streams: readonly Stream[];
  readonly clock: Clock;
  mask(text: string): string;
}

function eventText(name: keyof Events, data: unknown): string {
  return `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
}

/** Resolves when the client has gone. */
export async function sendEvents(response: ServerResponse, streaming: Streaming): Promise<void> {
  const { about, streams, clock, mask } = streaming;
  const gone = new AbortController();
  const { signal } = gone;
  setMaxListeners(0, signal);
  response.setMaxListeners(0).on("close", () => gone.abort());
  if (response.destroyed) return;
  response.writeHead(200, headersFor("text/event-stream"));
  response.write(`retry: 1000\n${eventText("about", about)}`);
  const repeat = async (
    everyMs: () => number,
    text: () => Promise<string> | string,
  ): Promise<void> => {
    while (!signal.aborted) {
      const next = await text();
      if (next !== "") response.write(next);
      if (response.writableNeedDrain) await once(response, "drain", { signal }).catch(() => null);
      await sleep(clock, everyMs(), signal);
    }
  };
  const textOf = async ({ name, next }: Stream): Promise<string> => {
    try {
      const update = await next();
      return update === undefined ? "" : eventText(name, update);
    } catch (error) {
      return eventText("fault", { stream: name, error: mask(messageOf(error)) });
    }
  };
  await Promise.all([
    repeat(
      () => BEAT_MS,
      () => ": beat\n\n",
    ),
    ...streams.map((stream) => repeat(stream.everyMs, () => textOf(stream))),
  ]);
}

/** Each holds at most one update of each of its streams. */
const EVENT_CLIENTS_MAX = 32;

interface RouteRequest {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  /** What stood for `:id`. */
  readonly id: string;
}

type Answers<Routes extends Record<keyof Routes, { reply: unknown }>> = {
  readonly [Path in keyof Routes]?: (
    routeRequest: RouteRequest,
  ) => Promise<Routes[Path]["reply"]> | Routes[Path]["reply"];
};

interface Inspector {
  read(): Promise<Inspection> | Inspection;
  /** The first call gives everything; each later one what is new, if anything is. */
  follow(): () => InspectorUpdate | undefined;
}

/** What a console shows. One of a trace has only the inspector. */
export interface Content {
  readonly about: Omit<About, "version">;
  readonly clock: Clock;
  readonly mask: Mask;
  readonly inspector: Inspector;
  readonly get?: Answers<GetRoutes>;
  readonly post?: Answers<PostRoutes>;
  /** GET routes that write their own reply. */
  readonly downloads?: Readonly<Record<string, (routeRequest: RouteRequest) => Promise<void>>>;
  /** Each makes one client's stream. */
  readonly streams?: Partial<Record<StreamName, (topic: string) => Omit<Stream, "name">>>;
}

type Route = (routeRequest: RouteRequest) => unknown;

function routesOf(content: Content): Map<string, Route> {
  const { clock, mask, inspector } = content;
  const { version } = createRequire(import.meta.url)("dc-engine/package.json");
  const about: About = { version, ...content.about };
  const makers = {
    ...content.streams,
    inspector: () => ({ everyMs: () => 250, next: inspector.follow() }),
  };
  let clients = 0;
  const events: Route = async ({ request, response }) => {
    const { streams: names, topic = "" } = queryOf(request, eventsQuery);
    if (clients >= EVENT_CLIENTS_MAX) throw new HttpError(503, "too many event streams are open");
    const streams = names.flatMap((name): Stream[] => {
      const stream = makers[name]?.(topic);
      return stream ? [{ name, ...stream }] : [];
    });
    clients++;
    await sendEvents(response, { about, streams, clock, mask }).finally(() => clients--);
  };
  const trace = async ({ response }: RouteRequest): Promise<Trace> => {
    const saved_ms = Math.round(millisOf(clock.wallNs()));
    markAsDownload(response, `dc-engine-${new Date(saved_ms).toISOString()}.trace.json`);
    return { format: "dc-engine-trace", version: 1, saved_ms, ...(await inspector.read()) };
  };
  const get = { "/api/about": () => about, "/api/trace": trace, "/api/events": events };
  const keyed = (method: string, routes: object): [string, Route][] =>
    Object.entries(routes).map(([path, route]) => [`${method} ${path}`, route]);
  return new Map([
    ...keyed("GET", { ...get, ...content.get, ...content.downloads }),
    ...keyed("POST", content.post ?? {}),
  ]);
}

const PATH_WITH_ID = /^(\/api\/(?:alerts|fetches|exports|silences)\/)([^/]+)/;

/** Serves the page and the API. */
export function handlerOf(content: Content): Handler {
  const routes = routesOf(content);
  return async (request, response) => {
    const path = pathOf(request);
    if (!path.startsWith("/api/")) {
      requireGet(request);
      return sendPageFile(path, response);
    }
    const [, , id = ""] = PATH_WITH_ID.exec(path) ?? [];
    const pattern = path.replace(PATH_WITH_ID, "$1:id");
    const route = routes.get(`${request.method} ${pattern}`);
    if (!route) {
      const other = ["GET", "POST"].find((method) => routes.has(`${method} ${pattern}`));
      throw other ? new HttpError(405, `use ${other}`) : new HttpError(404, "no such route");
    }
    try {
      const reply = await route({ request, response, id });
      if (reply !== undefined) sendJson(response, 200, reply);
    } catch (error) {
      throw error instanceof HttpError ? error : new HttpError(503, content.mask(messageOf(error)));
    }
  };
}
