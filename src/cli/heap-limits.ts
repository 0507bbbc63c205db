/**
 * V8 sizes its heap for the machine. Under a steady stream the heap grows by tens of MiB that hold
 * only garbage, which a robot cannot spare. Unlike `--max-semi-space-size`, the flags here still
 * work when the process is already running. Loading the configuration's modules grows the young
 * generation to 8 MiB, in which most batches are freed. Loading the engine's would double that.
 */
import { setFlagsFromString } from "node:v8";
import type { Observable } from "rxjs";
import type { Config } from "../config/model.js";
import type { RawRecord } from "../record/record.js";

const LARGE_BYTES: number = 64 * 1024;
const LARGE_FLOW_BYTES: number = 64 * 1024 * 1024;

/** Up to this many samples a second, a small heap costs no CPU. */
const LIGHT_HZ_MAX = 200;

function freezeYoungGeneration(): void {
  const freeze = (): void => setFlagsFromString("--semi-space-growth-factor=1");
  freeze();
  // V8 resets that flag whenever it makes the heap of a worker thread.
  process.on("worker", (worker) => worker.once("online", freeze));
  // One thread collects a small young generation in less time than helper threads need to wake.
  setFlagsFromString("--no-parallel-scavenge");
}

/** By default the old generation may grow by 300 % between two full collections. */
export function limitOldGeneration(growthPercent: number): void {
  setFlagsFromString(`--heap-growing-percent=${growthPercent}`);
}

/** For a load that may be heavy. */
export function boundHeapGrowth(): void {
  freezeYoungGeneration();
  limitOldGeneration(100);
}

/** For a load that is mostly light. Under a flood, the frequent full collections cost CPU. */
export function keepHeapSmall(): void {
  freezeYoungGeneration();
  limitOldGeneration(20);
  // V8 goes on optimizing for an hour. Less inlining makes less code to keep, and costs no CPU here.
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
    limitOldGeneration(300);
    watching.unsubscribe();
  });
}

/** True when only Measurements make Records, and they make few. */
function isLightLoad({ sources, measurements }: Config): boolean {
  const hz = measurements.reduce((sum, { settings }) => sum + 1000 / settings.polling_interval, 0);
  return sources.length === 0 && hz > 0 && hz <= LIGHT_HZ_MAX;
}

/** Chooses the limits for the load that the configuration describes. */
export function fitHeapTo(config: Config): void {
  const kinds = config.sources.map(({ definition }) => definition.kind);
  if (kinds.includes("ros2_live") || isLightLoad(config)) keepHeapSmall();
  // One fetch from Kafka has more messages than a small young generation holds.
  else if (kinds.includes("kafka") || kinds.includes("kafka_readings")) limitOldGeneration(100);
  else boundHeapGrowth();
}
