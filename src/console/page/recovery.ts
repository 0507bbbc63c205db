/** Says when an outage of the server or of its fleet store is over, so that no failure outlives it. */
import { useEffect } from "preact/hooks";

const listeners = new Set<() => void>();

export function announceRecovery(): void {
  for (const listener of listeners) listener();
}

/** Returns what ends the listening. */
export function onRecovery(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** The listener of the first render is the one that is kept. */
export function useRecovery(listener: () => void): void {
  useEffect(() => onRecovery(listener), []);
}
