/** The stores as the engine's thread sees them. They are read and decoded on a thread of their own. */
import { createRequire } from "node:module";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { Config } from "../../../config/model.js";
import type { PostgresConfig } from "../../../plugins/destinations/postgres/config.js";
import type { QuestdbConfig } from "../../../plugins/destinations/questdb/config.js";
import { messageOf } from "../../../support/errors.js";
import { HttpError } from "../../http/reply.js";
import type { AllStores, StoreSettings } from "./all.js";

type Method = keyof AllStores;

/** Without `call`, it cancels the call of that id. */
export interface Order {
  readonly id: number;
  readonly call?: { readonly method: Method; readonly query: unknown };
}

export interface Answer {
  readonly id: number;
  readonly value?: unknown;
  readonly error?: string;
}

const CALLS_MAX = 64;

/** The thread ends when nobody has asked for this long, and its cache goes with it. */
const IDLE_MS = 120_000;

/** Points are outside the heap, which has only the rows of a page or the Records of a block. */
const HEAP = { maxYoungGenerationSizeMb: 16, maxOldGenerationSizeMb: 512 };

/** From the package's root, since this module also lies in the CLI's bundle. */
const PROGRAM: string = join(
  createRequire(import.meta.url).resolve("dc-engine/package.json"),
  "../dist/cli/console-thread.js",
);

interface Places {
  readonly config?: Config | undefined;
  readonly dataDir: string;
  readonly storePath: string;
}

function settingsOf({ config, dataDir, storePath }: Places): StoreSettings {
  const ofKind = (kind: string): Config["destinations"] =>
    config?.destinations.filter(({ definition }) => definition.kind === kind) ?? [];
  const datasetsIn = (inputs: readonly string[]): StoreSettings["postgres"][0]["datasets"] =>
    (config?.datasets ?? [])
      .filter(({ id }) => inputs.includes(id))
      .map(({ id, fields }) => ({
        id,
        fields: fields.map(({ id, name, type, required }) => ({ id, name, type, required })),
      }));
  return {
    sqlitePath: storePath,
    dataDir,
    expectsHistory: config === undefined || config.history !== undefined,
    postgres: ofKind("postgres")
      .map((entry) => ({
        config: entry.config as PostgresConfig,
        datasets: datasetsIn(entry.inputs),
      }))
      .filter((entry) => entry.config.table === undefined),
    questdb: ofKind("questdb").flatMap((entry) =>
      datasetsIn(entry.inputs)
        .map(({ id, fields }) => ({ id, fields: fields.map(({ name }) => name) }))
        .filter(({ fields }) => fields.includes("robot_id"))
        .map((table) => ({
          ...table,
          config: entry.config as QuestdbConfig,
          timeKey: entry.shape.time_key,
        })),
    ),
    baseDir: config?.resolvePath(".") ?? dataDir,
  };
}

export class ReadingThread {
  readonly #settings: StoreSettings;
  readonly #calls = new Map<number, (answer: Answer) => void>();
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;
  #lastId = 0;
  #isClosed = false;

  constructor(places: Places) {
    this.#settings = settingsOf(places);
  }

  async call<Name extends Method>(
    method: Name,
    query: Parameters<AllStores[Name]>[0],
    signal?: AbortSignal,
  ): Promise<Awaited<ReturnType<AllStores[Name]>>> {
    signal?.throwIfAborted();
    if (this.#isClosed) throw new HttpError(503, "the console has closed");
    if (this.#calls.size >= CALLS_MAX)
      throw new HttpError(503, "too many requests wait for the stores");
    clearTimeout(this.#idle);
    this.#worker ??= this.#start();
    const [worker, id] = [this.#worker, ++this.#lastId];
    const cancel = (): void => worker.postMessage({ id } satisfies Order);
    worker.postMessage({ id, call: { method, query } } satisfies Order);
    signal?.addEventListener("abort", cancel);
    const { value, error } = await new Promise<Answer>((resolve) => this.#calls.set(id, resolve));
    signal?.removeEventListener("abort", cancel);
    this.#calls.delete(id);
    if (this.#calls.size === 0) this.#idle = setTimeout(() => this.#end(), IDLE_MS).unref();
    if (error !== undefined) throw new Error(error);
    return value as Awaited<ReturnType<AllStores[Name]>>;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#end();
  }

  #start(): Worker {
    const worker = new Worker(PROGRAM, {
      workerData: this.#settings,
      execArgv: [],
      resourceLimits: HEAP,
    });
    worker.on("message", (answer: Answer) => this.#calls.get(answer.id)?.(answer));
    worker.on("error", (error) => {
      if (this.#worker === worker) void this.#end(`the stores cannot be read: ${messageOf(error)}`);
    });
    worker.unref();
    return worker;
  }

  async #end(error = "the console has closed"): Promise<void> {
    const worker = this.#worker;
    this.#worker = undefined;
    for (const [id, answer] of this.#calls) answer({ id, error });
    await worker?.terminate();
  }
}
