/**
 * Nothing leaves the state `resolved`, so Resolve is taken back by not having been sent yet. It waits
 * here, whichever view is shown, and goes at once when the page is hidden or closed.
 */
import { useEffect, useState } from "preact/hooks";
import type { Alert } from "../../api.js";
import { isOutage, post, RequestError } from "../client.js";
import { onRecovery } from "../recovery.js";

export const UNDO_MS = 5000;

/** The event stream has a resolved Alert by then. */
const SENT_KEPT_MS = 5000;

export type Resolving = { readonly alert: Alert } & (
  | { readonly state: "waiting"; readonly timer: number; readonly note: string | undefined }
  | { readonly state: "sending" | "sent" }
  | { readonly state: "failed"; readonly error: Error }
);

/** By Alert id. */
let all: ReadonlyMap<string, Resolving> = new Map();
const listeners = new Set<() => void>();

function update(id: string, resolving?: Resolving): void {
  const next = new Map(all);
  if (resolving) next.set(id, resolving);
  else next.delete(id);
  all = next;
  for (const listener of listeners) listener();
}

async function send(id: string): Promise<void> {
  const waiting = all.get(id);
  if (waiting?.state !== "waiting") return;
  const { alert, note, timer } = waiting;
  clearTimeout(timer);
  update(id, { alert, state: "sending" });
  try {
    await post(`/api/alerts/${encodeURIComponent(id)}/resolve`, { note }, { keepalive: true });
  } catch (error) {
    // An Alert that has ended meanwhile is what was wanted, unless a note is lost by that.
    const hasEnded = error instanceof RequestError && error.status === 409 && !note;
    if (!hasEnded) return update(id, { alert, state: "failed", error: error as Error });
  }
  update(id, { alert, state: "sent" });
  setTimeout(() => update(id), SENT_KEPT_MS);
}

export function resolveSoon(alert: Alert, note: string | undefined): void {
  const timer = setTimeout(() => send(alert.id), UNDO_MS);
  update(alert.id, { alert, state: "waiting", timer, note });
}

/** Takes back one that waits, or forgets one that has failed. */
export function dropResolve(id: string): void {
  const resolving = all.get(id);
  if (resolving?.state === "waiting") clearTimeout(resolving.timer);
  if (resolving?.state === "waiting" || resolving?.state === "failed") update(id);
}

export function useResolving(): ReadonlyMap<string, Resolving> {
  const [shown, setShown] = useState(all);
  useEffect(() => {
    const follow = (): void => setShown(all);
    listeners.add(follow);
    follow();
    return () => void listeners.delete(follow);
  }, []);
  return shown;
}

function sendAll(): void {
  for (const id of all.keys()) void send(id);
}

addEventListener("pagehide", sendAll);
document.addEventListener("visibilitychange", () => document.hidden && sendAll());
onRecovery(() => {
  for (const [id, one] of all) if (one.state === "failed" && isOutage(one.error)) update(id);
});
