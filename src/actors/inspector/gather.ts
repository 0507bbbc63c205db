import { connectIn } from "../../protocols/local/folder-socket.js";
import { RpcChannel } from "../../protocols/local/rpc.js";
import type { InspectorUpdate } from "../../record/trace.js";
import { type Clock, sleep } from "../../support/clock.js";
import type { InspectorLog } from "./inspector-log.js";
import { offeredSockets } from "./offer.js";

const ASK_EVERY_MS = 250;
const LOOK_EVERY_MS = 1000;

interface Gathering {
  readonly dataDir: string;
  readonly inspectorLog: InspectorLog;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

/** Copies one process's steps until it has gone, and then shows its actors as stopped. */
async function copyFrom(
  name: string,
  { dataDir, inspectorLog, clock, signal }: Gathering,
): Promise<void> {
  const socket = await connectIn(dataDir, name);
  const link = new RpcChannel(socket, async () => undefined);
  const hangUp = (): unknown => socket.destroy();
  const running = new Set<string>();
  signal.addEventListener("abort", hangUp);
  try {
    while (!signal.aborted) {
      const update = (await link.call({})) as InspectorUpdate | undefined;
      if (update) inspectorLog.merge(update);
      for (const { id, status } of update?.actors ?? []) {
        if (status === "active") running.add(id);
        else running.delete(id);
      }
      await sleep(clock, ASK_EVERY_MS, signal);
    }
  } finally {
    signal.removeEventListener("abort", hangUp);
    hangUp();
    for (const id of running) {
      const actor = inspectorLog.actor(id);
      if (actor) inspectorLog.setActor({ ...actor, status: "stopped" });
    }
  }
}

/** Brings the steps of the data folder's other processes into the journal, until the signal. */
export async function gatherActors(gathering: Gathering): Promise<void> {
  const { dataDir, clock, signal } = gathering;
  const copying = new Map<string, Promise<unknown>>();
  while (!signal.aborted) {
    // Processes come and go, and the folder itself may not have been made yet.
    for (const name of await offeredSockets(dataDir).catch(() => [])) {
      if (copying.has(name)) continue;
      const copied = copyFrom(name, gathering).catch(() => undefined);
      copying.set(
        name,
        copied.then(() => copying.delete(name)),
      );
    }
    await sleep(clock, LOOK_EVERY_MS, signal);
  }
  await Promise.all(copying.values());
}
