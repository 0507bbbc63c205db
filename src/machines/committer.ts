import { assign, setup } from "xstate";

type CommitterEvent =
  /** A Bridge has disconnected. The names of its streams start with the prefix. */
  { type: "release"; streamPrefix: string } | { type: "drain" | "deadline" | "close" | "emptied" };

/** How long a batch may wait for disk space, or for a disk that fails. The commit loop reads it. */
export const committerMachine = setup({
  types: { context: {} as { readonly releasedPrefix?: string }, events: {} as CommitterEvent },
  actions: {
    keepPrefix: assign(({ event }) => ({
      releasedPrefix: (event as { streamPrefix?: string }).streamPrefix,
    })),
  },
}).createMachine({
  id: "committer",
  context: {},
  initial: "running",
  states: {
    /** A batch waits as long as it must, unless its Bridge has disconnected. */
    running: { on: { release: { actions: "keepPrefix" }, drain: "draining", close: "closing" } },
    /** A batch waits only for space that a delivery is about to free. A failed write is final. */
    draining: { on: { deadline: "overdue", close: "closing" } },
    /** No batch waits for space. */
    overdue: { on: { close: "closing" } },
    /** New batches are refused, and the queue is committed or given up. */
    closing: { on: { emptied: "closed" } },
    closed: { type: "final" },
  },
});
