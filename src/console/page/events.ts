/** Reads server-sent events through `fetch`, since an EventSource cannot send a token. */
import type { Events } from "../api.js";
import { request } from "./client.js";

export type ServerEvent = {
  [Name in keyof Events]: { name: Name; data: Events[Name] };
}[keyof Events];

/** The server sends something every 2 s. A cut radio link closes nothing, so silence must tell. */
const SILENCE_MS = 10_000;

function parse(block: string): ServerEvent[] {
  const lines = block.split("\n");
  const field = (name: string): string | undefined =>
    lines.find((line) => line.startsWith(`${name}:`))?.slice(name.length + 1);
  const [name, data] = [field("event"), field("data")];
  return name && data ? [{ name: name.trim(), data: JSON.parse(data) } as ServerEvent] : [];
}

/** Returns or throws when the stream ends, falls silent or is stopped. */
export async function readEvents(
  path: string,
  signal: AbortSignal,
  take: (event: ServerEvent) => void,
): Promise<void> {
  const ended = new AbortController();
  const watch = (): number => setTimeout(() => ended.abort(), SILENCE_MS);
  let timer = watch();
  try {
    const { body } = await request(path, { signal: AbortSignal.any([signal, ended.signal]) });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let pending = "";
    for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
      clearTimeout(timer);
      timer = watch();
      const blocks = (pending + read.value).split("\n\n");
      pending = blocks.pop() ?? "";
      if (!signal.aborted) blocks.flatMap(parse).forEach(take);
    }
  } finally {
    clearTimeout(timer);
    ended.abort();
  }
}
