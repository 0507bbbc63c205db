/** What the console's reading thread runs. It is an entry of the CLI's bundle. */
import { constants, getPriority, setPriority } from "node:os";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../../support/errors.js";
import { AllStores } from "./all.js";
import type { Answer, Order } from "./thread.js";

// Linux has a priority for each thread, so the engine goes first when the cores are busy.
if (process.platform === "linux") {
  setPriority(Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL));
}

const port = parentPort as MessagePort;
const stores = new AllStores(workerData);
const running = new Map<number, AbortController>();

port.on("message", async ({ id, call }: Order) => {
  if (!call) return running.get(id)?.abort();
  const cancel = new AbortController();
  running.set(id, cancel);
  try {
    const value = await stores[call.method](call.query as never, cancel.signal);
    port.postMessage({ id, value } satisfies Answer);
  } catch (error) {
    port.postMessage({ id, error: messageOf(error) } satisfies Answer);
  }
  running.delete(id);
});
