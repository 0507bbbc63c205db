/** Keeps the rows of the Alerts' list where they are while someone uses it. */
import type { HTMLAttributes } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Alert } from "../../api.js";

/** Neither a finger nor a key gives warning, so the list is held for this long after each. */
const HOLD_MS = 6000;

/** A press this soon after a row has moved was aimed at the row that was there before. */
const REACTION_MS = 700;

/** Each row keeps its place, one that has left the list is resolved, and new ones go last. */
export function inHeldOrder(held: readonly Alert[], alerts: readonly Alert[]): Alert[] {
  const current = new Map(alerts.map((alert) => [alert.id, alert]));
  const ids = new Set(held.map(({ id }) => id));
  return [
    ...held.map((alert): Alert => current.get(alert.id) ?? { ...alert, status: "resolved" }),
    ...alerts.filter(({ id }) => !ids.has(id)),
  ];
}

interface Use {
  readonly isInUse: boolean;
  /** For the element around the list. */
  readonly handlers: HTMLAttributes<HTMLDivElement>;
}

export function useIsInUse(): Use {
  const [hasPointer, setHasPointer] = useState(false);
  const [isRecent, setIsRecent] = useState(false);
  const timer = useRef<number>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  const holdAWhile = (): void => {
    clearTimeout(timer.current);
    setIsRecent(true);
    timer.current = setTimeout(() => setIsRecent(false), HOLD_MS);
  };
  const handlers: Use["handlers"] = {
    onPointerEnter: () => setHasPointer(true),
    onPointerMove: () => setHasPointer(true),
    onPointerLeave({ pointerType }) {
      if (pointerType === "touch") holdAWhile();
      setHasPointer(false);
    },
    onKeyUp: holdAWhile,
  };
  return { isInUse: hasPointer || isRecent, handlers };
}

interface HeldList {
  readonly rows: readonly Alert[];
  /** How many unresolved Alerts have been put last, out of their order. */
  readonly added: number;
  hasMoved(id: string): boolean;
  /** Puts the rows in order, though the list is held. */
  sort(): void;
}

export function useHeldList(alerts: readonly Alert[], isHeld: boolean): HeldList {
  const [, setRenders] = useState(0);
  const render = (): void => setRenders((count) => count + 1);
  const shown = useRef({ rows: alerts, sortedCount: alerts.length });
  const moved = useRef(new Map<string, number>());
  const before = shown.current.rows;
  const rows = isHeld ? inHeldOrder(before, alerts) : alerts;
  const nowMs = performance.now();
  for (const [id, movedMs] of moved.current)
    if (nowMs - movedMs >= REACTION_MS) moved.current.delete(id);
  for (const [index, { id }] of rows.entries()) {
    if ((before[index]?.id ?? id) !== id) moved.current.set(id, nowMs);
  }
  // Rows that fill an empty list are in their order.
  const sortedCount = (isHeld && shown.current.sortedCount) || rows.length;
  shown.current = { rows, sortedCount };
  useEffect(() => {
    const timer = moved.current.size > 0 ? setTimeout(render, REACTION_MS / 4) : undefined;
    return () => clearTimeout(timer);
  });
  return {
    rows,
    added: rows.slice(sortedCount).filter(({ status }) => status !== "resolved").length,
    hasMoved: (id) => moved.current.has(id),
    sort() {
      shown.current = { rows: alerts, sortedCount: alerts.length };
      render();
    },
  };
}
