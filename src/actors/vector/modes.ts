import { forwardServerOf } from "../../config/shipper.js";
import { type Rendering, renderVector } from "../../config/vector/render.js";
import { BEAT_MS } from "../../machines/supervision.js";
import { addressText } from "../../plugins/endpoint.js";
import { sleep } from "../../record/clock.js";
import { SupervisedProcess } from "../process/supervised.js";
import type { Shipping, ShippingParts } from "../shipping.js";
import { refusalAt } from "./listener.js";
import { binaryOf, configPathOf, validateWithVector, writeConfigFile } from "./program.js";
import { hostRelay } from "./relay.js";

/** While the server is away, so that a start does not wait for a whole beat. */
const RETRY_MS = 250;

/** Tries the server's port until it is stopped, and reports to the readiness gate. */
class PortWatch {
  /** Resolves at the first connection, and rejects at a stop that comes before it. */
  readonly seen: Promise<void>;
  isAccepting = false;
  readonly #parts: ShippingParts;
  readonly #stopped = new AbortController();
  #see = (): void => undefined;
  readonly #refusals: { port?: string; log?: string } = { port: "the Shipper is starting" };

  constructor(parts: ShippingParts) {
    const { signal } = this.#stopped;
    this.#parts = parts;
    this.seen = new Promise((resolve, reject) => {
      this.#see = resolve;
      signal.addEventListener("abort", () => reject(new Error("Vector has not started")));
    });
    this.seen.catch(() => undefined);
  }

  async run(name: string): Promise<void> {
    const { config, runtime } = this.#parts;
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      const refusal = await refusalAt(forwardServerOf(config.shipper), signal);
      this.isAccepting = refusal === undefined;
      if (this.isAccepting) this.#see();
      this.refusing("port", refusal && `${name} at ${refusal}`);
      await sleep(runtime.clock, this.isAccepting ? BEAT_MS : RETRY_MS, signal);
    }
  }

  /** Known at once, so that the next process is not credited with this one's answer. */
  ended(cause: string): void {
    this.isAccepting = false;
    this.refusing("port", `Vector has ended (${cause})`);
  }

  /** Records must get into the engine's own log, and from there to the port. */
  refusing(part: "port" | "log", cause: string | undefined): void {
    this.#refusals[part] = cause;
    this.#parts.refusing(this.#refusals.port ?? this.#refusals.log);
  }

  stop(): void {
    this.#stopped.abort();
  }
}

async function launch(
  { config, runtime, deadline, abandoned }: ShippingParts,
  rendering: Rendering,
  watch: PortWatch,
): Promise<SupervisedProcess> {
  await validateWithVector(config, rendering, abandoned);
  const address = forwardServerOf(config.shipper);
  // Whatever has the port would pass for our Vector, and be given the Records.
  if ((await refusalAt(address, deadline)) === undefined) {
    const remedy = "stop that program, choose another address, or set managed: false to use it";
    throw new Error(`Vector cannot listen on ${addressText(address)}, which is in use: ${remedy}`);
  }
  return new SupervisedProcess(
    {
      name: "Vector",
      command: binaryOf(config),
      args: ["--config", configPathOf(config)],
      silenceMs: config.shipper.heartbeat_timeout,
      probe: (_, answered) => watch.isAccepting && queueMicrotask(answered),
      exited(cause): boolean {
        watch.ended(cause);
        return false;
      },
    },
    runtime,
  );
}

/** For `mode: vector`, and for `mode: external` with an address, which needs no rendering. */
export async function openForwardShipping(parts: ShippingParts): Promise<Shipping> {
  const { config } = parts;
  const rendering = config.shipper.mode === "vector" ? await renderVector(config) : undefined;
  const isManaged = rendering !== undefined && config.shipper.vector.managed;
  const watch = new PortWatch(parts);
  // First, since it locks the data folder. A Vector of our own is not in an outage while it starts.
  const relay = await hostRelay(
    { ...parts, refusing: (cause) => watch.refusing("log", cause) },
    isManaged ? watch.seen : Promise.resolve(),
  );
  let vector: SupervisedProcess | undefined;
  const stop = async (): Promise<void> => {
    watch.stop();
    await relay.stop().finally(() => vector?.stop(parts.deadline));
  };
  try {
    if (rendering) await writeConfigFile(config, rendering);
    if (isManaged) vector = await launch(parts, rendering, watch);
  } catch (error) {
    await stop();
    throw error;
  }
  void watch.run(rendering ? "Vector" : "the Shipper");
  return { ...relay, stop };
}
