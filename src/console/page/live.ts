/** Keeps one event stream open, for what is shown, and opens it again when it breaks. */
import { useEffect, useReducer, useState } from "preact/hooks";
import { RequestError } from "./client.js";
import { readEvents } from "./events.js";
import { announceRecovery } from "./recovery.js";
import { apply, type Known, NOTHING_KNOWN } from "./state.js";

const RETRY_MS = 1000;

export type Link =
  | { readonly state: "connecting" | "open" | "locked" }
  | { readonly state: "lost"; readonly sinceMs: number; readonly refusal: string | undefined };

interface Live {
  readonly known: Known;
  readonly link: Link;
  /** Starts again, as after a token was given. */
  reconnect(): void;
}

function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const follow = (): void => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", follow);
    return () => document.removeEventListener("visibilitychange", follow);
  }, []);
  return visible;
}

export function useLive(query: string): Live {
  const [known, take] = useReducer(apply, NOTHING_KNOWN);
  const [link, setLink] = useState<Link>({ state: "connecting" });
  const [attempt, setAttempt] = useState(0);
  // A hidden tab would cost the engine work, and hold one of the browser's six connections.
  const visible = useVisible();
  useEffect(() => {
    if (!visible) return;
    const stop = new AbortController();
    let timer: number | undefined;
    const connect = async (): Promise<void> => {
      const error = await readEvents(`/api/events${query}`, stop.signal, (event) => {
        if (event.name === "about") setLink({ state: "open" });
        take(event);
      }).catch((thrown: unknown) => thrown);
      if (stop.signal.aborted) return;
      const refusal = error instanceof RequestError ? error : undefined;
      if (refusal?.status === 401) return setLink({ state: "locked" });
      setLink((last) => ({
        state: "lost",
        sinceMs: last.state === "lost" ? last.sinceMs : Date.now(),
        refusal: refusal?.message,
      }));
      timer = setTimeout(connect, RETRY_MS);
    };
    void connect();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [query, attempt, visible]);
  const isWell = link.state === "open" && !known.alerts?.error && !known.faults.alerts;
  useEffect(() => {
    if (isWell) announceRecovery();
  }, [isWell]);
  const reconnect = (): void => {
    setLink({ state: "connecting" });
    setAttempt(attempt + 1);
  };
  return { known, link, reconnect };
}

/** The server's time, renewed each second. */
export function useNow({ skewMs }: Known): number {
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((tick) => tick + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now() + skewMs;
}
