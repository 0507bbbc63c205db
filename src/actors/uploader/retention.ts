import { sleep } from "../../record/clock.js";
import { ageMsOf, readName, stampNow } from "../../storage/intents/intent.js";
import type { Scheduler } from "./scheduler.js";
import type { Site } from "./site.js";

const SWEEP_MS = 1000;

/** When more was due than could be begun. */
const AGAIN_MS = 50;

/** Resolves to false when it has had to leave some for later. */
async function sweep(site: Site, scheduler: Scheduler): Promise<boolean> {
  const { backlog, plan, queue, runtime } = site;
  const { max_age, max_size } = plan.retention;
  let excess = backlog.bytes - max_size;
  for (const name of backlog.oldestFirst()) {
    const { bytes } = readName(name);
    const isOverSize = excess > 0;
    if (!isOverSize) {
      if (max_age === Number.POSITIVE_INFINITY) break;
      const intent = await queue.read(name).catch(() => undefined);
      if (!intent) continue;
      if (ageMsOf(intent.queued, stampNow(runtime)) <= max_age) break;
    } else if (bytes === 0) continue;
    if (!scheduler.shed(name, isOverSize ? "max_size" : "max_age")) return false;
    excess -= bytes;
  }
  return true;
}

/** Keeps the Files that wait within `uploader.retention`, by shedding the oldest. */
export async function keepRetention(
  site: Site,
  scheduler: Scheduler,
  stopped: AbortSignal,
): Promise<void> {
  for (let waitMs = SWEEP_MS; ; ) {
    await sleep(site.runtime.clock, waitMs, stopped);
    if (stopped.aborted) return;
    waitMs = (await sweep(site, scheduler)) ? SWEEP_MS : AGAIN_MS;
  }
}
