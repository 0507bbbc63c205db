/** Takes over the intents that a DC Bridge has left: `<epoch ns>-<number>.json`, of version 1. */
import { join } from "node:path";
import { z } from "zod";
import { parseJson } from "../../../formats/json/json.js";
import { topicOfTag } from "../../../record/shape.js";
import { readIfPresent, unlessMissing } from "../../../storage/disk.js";
import {
  type Intent,
  isIntentName,
  type NewIntent,
  stampNow,
} from "../../../storage/intents/intent.js";
import type { IntentQueue } from "../../../storage/intents/queue.js";
import { sleep } from "../../../support/clock.js";
import { messageOf } from "../../../support/errors.js";
import { OutageLog } from "../../../support/outage-log.js";
import type { Runtime } from "../../runtime.js";
import { intentOf } from "../intents.js";
import { destinationsListing, type FilesPlan } from "../plan.js";

const POLL_MS = 2000;
const AT_ONCE = 256;

const dcIntentSchema = z.object({
  version: z.literal(1),
  tag: z.string(),
  timestamp: z.string().optional(),
  payload: z.custom<object>((payload) => typeof payload === "object" && payload !== null),
});

interface Takeover {
  readonly plan: FilesPlan;
  readonly queue: IntentQueue;
  readonly runtime: Runtime;
}

async function converted(
  name: string,
  text: string,
  { plan, runtime }: Takeover,
): Promise<NewIntent | undefined> {
  const parsed = dcIntentSchema.safeParse(parseJson(text));
  if (!parsed.success) throw new Error("it is no intent of DC's version 1");
  const { tag, timestamp = "", payload: data } = parsed.data;
  const topic = topicOfTag(tag);
  const listing = destinationsListing(plan, topic);
  const wall_ms = Math.max(Date.parse(timestamp), 0) || stampNow(runtime).wall_ms;
  const naming = {
    data,
    record: { id: `dc-${name.slice(0, -".json".length)}`, topic, origin: plan.origin },
    queued: { boot: "dc", monotonic_ms: 0, wall_ms },
    // DC has routed the Record already, perhaps by a configuration that has changed since.
    destinations: listing.length > 0 ? listing : plan.destinations,
  };
  return intentOf(naming, plan);
}

function orderOf({ record, queued }: Intent): number {
  const microseconds = /^dc-(\d{17})\d{3}-/.exec(record.id)?.[1];
  return Math.min(Number(microseconds ?? queued.wall_ms * 1000), 2 ** 52);
}

/**
 * Each intent is durable in our queue before it leaves DC's queue. A kill in between makes no
 * duplicate.
 */
async function takeOver(names: readonly string[], takeover: Takeover): Promise<void> {
  const { plan, queue, runtime } = takeover;
  const { disk, log } = runtime;
  const intents: NewIntent[] = [];
  for (const name of names) {
    const path = join(plan.dc_queue, name);
    const bytes = await readIfPresent(disk, path);
    if (!bytes) continue;
    const text = new TextDecoder().decode(bytes);
    try {
      const intent = await converted(name, text, takeover);
      if (intent) intents.push(intent);
    } catch (error) {
      await queue.keepCorrupt(name, text);
      log.warn(
        {},
        `${path} is corrupt, and set aside in ${queue.dir}/corrupt: ${messageOf(error)}`,
      );
    }
  }
  await queue.add(intents, orderOf);
  for (const name of names) await disk.remove(join(plan.dc_queue, name));
  await disk.syncDir(plan.dc_queue);
}

export async function followDcQueue(takeover: Takeover, stopped: AbortSignal): Promise<void> {
  const { disk, clock, log } = takeover.runtime;
  const dir = takeover.plan.dc_queue;
  const outage = new OutageLog(log, clock, `take over DC's intents in ${dir}`);
  while (!stopped.aborted) {
    try {
      const names = ((await unlessMissing(disk.list(dir))) ?? []).filter(isIntentName).sort();
      for (let done = 0; done < names.length && !stopped.aborted; done += AT_ONCE) {
        await takeOver(names.slice(done, done + AT_ONCE), takeover);
      }
      if (names.length > 0) log.info({ intents: names.length }, `took over DC's queue in ${dir}`);
      outage.worked();
    } catch (error) {
      outage.failed(error);
    }
    await sleep(clock, POLL_MS, stopped);
  }
}
