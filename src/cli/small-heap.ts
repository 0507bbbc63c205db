import { setFlagsFromString } from "node:v8";

/**
 * V8 sizes its heap for the machine: under a steady stream it grows by tens of MiB that hold
 * only garbage, which a robot cannot spare. These flags, unlike `--max-semi-space-size`, still work
 * once the process runs. Call this after loading, which grows the young generation enough that
 * most batches die in it.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=20");
}

/**
 * By default the heap may grow fourfold between two full collections, and the buffers of old batches
 * wait for one. Twofold takes a fifth less memory under a flood, for no more CPU; less would cost.
 */
export function boundHeapGrowth(): void {
  setFlagsFromString("--heap-growing-percent=100");
}
