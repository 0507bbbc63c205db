/**
 * V8 sizes its heap for the machine. Under a steady stream the heap grows by tens of MiB that hold
 * only garbage, which a robot cannot spare. Unlike `--max-semi-space-size`, the flags here still
 * work when the process is already running, so they can follow the load.
 */
import { constants, PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import type { Observable } from "rxjs";
import type { Config } from "../config/model.js";
import type { RawRecord } from "../record/record.js";

/** `semiSpaceMib` is each half of the young generation. In the larger one, a flood's batches die young. */
const LIMITS = {
  usual: { semiSpaceMib: 4, growthPercent: 20 },
  flood: { semiSpaceMib: 8, growthPercent: 50 },
} as const;

/** So many collections within that time mean a flood. A start has fewer. */
const FLOOD = { collections: 16, withinMs: 2000 } as const;

const COMPACT_EVERY_MS = 60_000;

const LARGE_BYTES: number = 64 * 1024;
const LARGE_FLOW_BYTES: number = 64 * 1024 * 1024;
const V8_GROWTH_PERCENT = 300;

/** When the latest collections began. */
const collectedMs: number[] = [];
let hasLargeMessages = false;

/** How much the old generation may grow between two full collections. */
export function limitOldGeneration(growthPercent: number): void {
  setFlagsFromString(`--heap-growing-percent=${growthPercent}`);
}

/** V8 shrinks the young generation of an idle process. It must grow back, or the next load is slow. */
function limitYoungGeneration(semiSpaceMib: number): void {
  const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space");
  const bytes = (young?.space_used_size ?? 0) + (young?.space_available_size ?? 0);
  // The size doubles, and its pages' headers take a part of it.
  const mayGrow = bytes < 0.75 * semiSpaceMib * 1024 * 1024;
  setFlagsFromString(`--semi-space-growth-factor=${mayGrow ? 2 : 1}`);
}

function applyLimits(): void {
  const sinceMs = performance.now() - (collectedMs.at(-FLOOD.collections) ?? -Infinity);
  const { semiSpaceMib, growthPercent } = LIMITS[sinceMs < FLOOD.withinMs ? "flood" : "usual"];
  limitYoungGeneration(semiSpaceMib);
  limitOldGeneration(hasLargeMessages ? V8_GROWTH_PERCENT : growthPercent);
}

export function keepHeapSmall(): void {
  applyLimits();
  // V8 resets the young generation's flag whenever it makes the heap of a worker thread.
  process.on("worker", (worker) => worker.once("online", applyLimits));
  // One thread collects a small young generation in less time than helper threads need to wake.
  setFlagsFromString("--no-parallel-scavenge");
  // V8 leaves a page in place until it is half empty, so the gaps in a heap grow for hours. With this
  // flag a full collection also moves the pages that are a fifth empty. It costs too much to stay on.
  setInterval(() => setFlagsFromString("--optimize-for-size"), COMPACT_EVERY_MS).unref();
  new PerformanceObserver((list) => {
    for (const collection of list.getEntries()) {
      if (collectedMs.push(collection.startTime) > FLOOD.collections) collectedMs.shift();
      const { detail } = collection as { detail?: { kind: number } };
      const isFull = detail?.kind === constants.NODE_PERFORMANCE_GC_MAJOR;
      if (isFull) setFlagsFromString("--no-optimize-for-size");
    }
    applyLimits();
  }).observe({ type: "gc" });
}

/** Under a robot's topics V8 goes on optimising for an hour. Less inlining leaves less code to keep. */
export function keepCodeSmall(): void {
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=150");
}

/**
 * V8 counts buffers against the old generation's limit, so under a tight limit a camera causes two
 * full collections a second. Once large messages are seen to flow, the limit is V8's own again.
 */
export function allowForLargeMessages(batches: Observable<readonly RawRecord[]>): void {
  let bytes = 0;
  const watching = batches.subscribe((records) => {
    for (const { payload } of records) if (payload.length >= LARGE_BYTES) bytes += payload.length;
    if (bytes < LARGE_FLOW_BYTES) return;
    hasLargeMessages = true;
    limitOldGeneration(V8_GROWTH_PERCENT);
    watching.unsubscribe();
  });
}

export function fitHeapTo({ sources }: Config): void {
  const kinds = sources.map(({ definition }) => definition.kind);
  const isLive = kinds.includes("ros2_live");
  if (isLive) keepCodeSmall();
  // One fetch from Kafka has more messages than a small young generation holds.
  if (!isLive && kinds.some((kind) => kind === "kafka" || kind === "kafka_readings"))
    limitOldGeneration(100);
  else keepHeapSmall();
}
