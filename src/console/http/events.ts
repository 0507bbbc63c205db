/**
 * Server-sent events. Nothing is pushed or queued: a stream is asked what is new only when the
 * client has taken all before it, so a slow one just sees fewer updates.
 */
import { once, setMaxListeners } from "node:events";
import type { ServerResponse } from "node:http";
import { type Clock, sleep } from "../../support/clock.js";
import { messageOf } from "../../support/errors.js";
import type { Events } from "../api.js";
import { headersFor } from "./reply.js";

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
