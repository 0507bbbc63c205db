/** What the store's thread runs. It is an entry of the CLI's bundle. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../../support/errors.js";
import type { Rows } from "./inserts.js";
import { SqliteStore } from "./store.js";
import type { Answer, Order } from "./thread.js";

const port = parentPort as MessagePort;
let store: SqliteStore | undefined;
let ageMs = 0;

function write(batch: Rows): Answer {
  try {
    // Only now, so that it never competes with a batch of the other thread.
    store ??= new SqliteStore(workerData, () => ageMs);
    return { expired: store.write(batch) };
  } catch (error) {
    return { error: { name: (error as Error).name, message: messageOf(error) } };
  }
}

port.on("message", (order: Order) => {
  if (order === "close") {
    store?.close();
    port.close();
    return;
  }
  ageMs = order.ageMs;
  port.postMessage(write(order.batch));
});
port.postMessage({});
