/**
 * V8 sizes its heap for the machine: under a steady stream it grows by tens of MiB that hold only
 * garbage, which a robot cannot spare. These flags, unlike `--max-semi-space-size`, still work once
 * the process runs. Set them after loading, which grows the young generation enough that most
 * batches die in it.
 */
import { setFlagsFromString } from "node:v8";

function holdYoung(): void {
  const hold = (): void => setFlagsFromString("--semi-space-growth-factor=1");
  hold();
  // V8 puts that flag back whenever it makes the heap of a thread.
  process.on("worker", (worker) => worker.once("online", hold));
  // So small a young generation is collected sooner than helper threads wake.
  setFlagsFromString("--no-parallel-scavenge");
}

/** By default it may grow fourfold between two full collections. Twofold costs no more CPU. */
export function boundOldGeneration(): void {
  setFlagsFromString("--heap-growing-percent=100");
}

export function boundHeapGrowth(): void {
  holdYoung();
  boundOldGeneration();
}

/** For a load that is mostly light. Under a flood it costs CPU. */
export function keepHeapSmall(): void {
  holdYoung();
  setFlagsFromString("--heap-growing-percent=20");
}
