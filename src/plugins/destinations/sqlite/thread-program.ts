/** What the store's thread runs. It is an entry of the CLI's bundle. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../../record/errors.js";
import { Store } from "./store.js";
import type { Answer, Order } from "./thread.js";

const port = parentPort as MessagePort;
let store: Store | undefined;
let ageMs = 0;

/** The rest of the batch is passed over, and its end is answered with this. */
let failure: Answer | undefined;

/** Only now, so that it never competes with a batch of the other thread. */
function opened(): Store {
  store ??= new Store(workerData, () => ageMs);
  return store;
}

function attempt(work: () => Answer | undefined): Answer | undefined {
  try {
    return work();
  } catch (error) {
    return { error: { name: (error as Error).name, message: messageOf(error) } };
  }
}

port.on("message", (order: Order) => {
  if (order.kind === "add") {
    ageMs = order.ageMs;
    failure ??= attempt(() => void opened().add(order.part));
  } else if (order.kind === "commit") {
    port.postMessage(failure ?? attempt(() => ({ expired: opened().commit() })));
  } else if (order.kind === "abandon") {
    failure = undefined;
    port.postMessage(attempt(() => void store?.abandon()) ?? {});
  } else {
    store?.close();
    port.close();
  }
});
port.postMessage({});
