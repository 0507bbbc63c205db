/** Few tests or commands run long enough to repay V8's optimiser, and the next one needs the same bytecode. */
export const SHORT_RUN_FLAGS = [
  // Node 22 and later refuse this flag.
  ...(process.versions.node.startsWith("20.") ? ["--interrupt-budget=1000000"] : []),
  "--max-inlined-bytecode-size-cumulative=150",
  "--no-flush-bytecode",
];

/** A worker collects seldom, and on its own thread, since the other workers need the cores. */
export const WORKER_FLAGS = [
  ...SHORT_RUN_FLAGS,
  ...["--min-semi-space-size=16", "--max-semi-space-size=64", "--initial-old-space-size=400"],
  "--single-threaded-gc",
];
