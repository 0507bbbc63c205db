import { connectIn } from "../../protocols/local/folder-socket.js";
import { RpcChannel } from "../../protocols/local/rpc.js";
import { millisOf } from "../../record/record.js";
import type { InspectorUpdate } from "../../record/trace.js";
import { type Clock, sleep } from "../../support/clock.js";
import type { InspectorLog } from "./inspector-log.js";
import { offeredSockets, roleOfSocket } from "./offer.js";

const ASK_EVERY_MS = 250;
const LOOK_EVERY_MS = 1000;

interface Gathering {
  readonly dataDir: string;
  readonly inspectorLog: InspectorLog;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

/** Several Uploaders can share a folder, and each needs a name of its own in the tree. */
function freeName(role: string, taken: ReadonlySet<string>): string {
  let name = role;
  for (let count = 2; taken.has(name); count++) name = `${role} (${count})`;
  return name;
}

/** Copies one process's steps until it has gone, and then shows its actors as stopped. */
async function copyFrom(
  socketName: string,
  processes: Set<string>,
  { dataDir, inspectorLog, clock, signal }: Gathering,
): Promise<void> {
  const socket = await connectIn(dataDir, socketName);
  const link = new RpcChannel(socket, async () => undefined);
  const hangUp = (): unknown => socket.destroy();
  const nowMs = (): number => millisOf(clock.wallNs());
  const running = new Set<string>();
  const name = freeName(roleOfSocket(socketName), processes);
  const gone = new AbortController();
  processes.add(name);
  void link.closed.then(() => gone.abort());
  signal.addEventListener("abort", hangUp);
  try {
    while (!signal.aborted && !gone.signal.aborted) {
      const update = (await link.call({})) as InspectorUpdate | undefined;
      const actors = update?.actors.map((one) => ({ ...one, path: one.path.with(0, name) })) ?? [];
      if (update) inspectorLog.merge({ ...update, actors }, nowMs());
      for (const { id, status } of actors) running[status === "active" ? "add" : "delete"](id);
      await sleep(clock, ASK_EVERY_MS, gone.signal);
    }
  } finally {
    signal.removeEventListener("abort", hangUp);
    hangUp();
    processes.delete(name);
    inspectorLog.stop(running, signal.aborted ? undefined : nowMs());
  }
}

/** Brings the steps of the data folder's other processes into the log, until the signal. */
export async function gatherActors(gathering: Gathering): Promise<void> {
  const { dataDir, clock, signal } = gathering;
  const copying = new Map<string, Promise<unknown>>();
  const processes = new Set<string>();
  while (!signal.aborted) {
    // Processes come and go, and the folder itself may not have been made yet.
    for (const name of await offeredSockets(dataDir).catch(() => [])) {
      if (copying.has(name)) continue;
      const copied = copyFrom(name, processes, gathering).catch(() => undefined);
      copying.set(
        name,
        copied.then(() => copying.delete(name)),
      );
    }
    await sleep(clock, LOOK_EVERY_MS, signal);
  }
  await Promise.all(copying.values());
}
