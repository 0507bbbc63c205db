/** What the store's thread runs. It is an entry of the CLI's bundle. */
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { serveStore } from "./thread.js";

serveStore(parentPort as MessagePort, workerData);
