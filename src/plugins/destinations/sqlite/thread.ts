/** Both ends of the store's thread: `StoreThread` sends batches, and `serveStore` writes them. */
import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { type MessagePort, Worker } from "node:worker_threads";
import { messageOf } from "../../../support/errors.js";
import { type Batches, type Rows, SqliteStore, type StoreSettings } from "./store.js";

/** A batch is answered. */
type Order = { readonly batch: Rows; readonly ageMs: number } | "close";

interface Answer {
  readonly expired?: number;
  readonly error?: { readonly name: string; readonly message: string };
}

/** The thread keeps no row for long, so a larger young generation would hold only garbage. */
const YOUNG_MIB = 3;

/** From the package's root, since this module also lies in the CLI's bundle. */
function programPath(): string {
  const manifest = createRequire(import.meta.url).resolve("dc-engine/package.json");
  return join(manifest, "../dist/cli/sqlite-thread.js");
}

/** A `SqliteStore` on a thread of its own, whose inserts and fsyncs hold up nothing else. */
export class StoreThread implements Batches {
  /** The thread takes batches once this has resolved. */
  readonly ready: Promise<unknown>;
  readonly #worker: Worker;
  readonly #ageMs: () => number;
  readonly #exited: Promise<unknown>;
  readonly #gone = new AbortController();

  constructor(settings: StoreSettings, ageMs: () => number) {
    this.#ageMs = ageMs;
    this.#worker = new Worker(programPath(), {
      workerData: settings,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: YOUNG_MIB },
    });
    this.#worker.on("error", (error) => this.#gone.abort(error));
    this.#exited = new Promise((resolve) => this.#worker.once("exit", resolve)).then(() =>
      this.#gone.abort(new Error("the store's thread has ended")),
    );
    this.ready = this.#answer();
  }

  write(batch: Rows): Promise<number> {
    this.#send({ batch, ageMs: this.#ageMs() });
    return this.#answer();
  }

  async close(): Promise<void> {
    this.#send("close");
    await this.#exited;
  }

  #send(order: Order): void {
    this.#worker.postMessage(order);
  }

  async #answer(): Promise<number> {
    const { signal } = this.#gone;
    const answers = await once(this.#worker, "message", { signal }).catch((failure) => {
      throw signal.reason ?? failure;
    });
    const { error, expired = 0 }: Answer = answers[0];
    // The engine knows its errors by name.
    if (error) throw Object.assign(new Error(), error);
    return expired;
  }
}

/** Runs on the thread, and answers each batch until the order to close. */
export function serveStore(port: MessagePort, settings: StoreSettings): void {
  let store: SqliteStore | undefined;
  let ageMs = 0;
  const write = (batch: Rows): Answer => {
    try {
      // The store opens only now, so that it never competes with a batch of the other thread.
      store ??= new SqliteStore(settings, () => ageMs);
      return { expired: store.write(batch) };
    } catch (error) {
      return { error: { name: (error as Error).name, message: messageOf(error) } };
    }
  };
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
}
