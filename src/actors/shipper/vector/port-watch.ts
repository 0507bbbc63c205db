import { forwardServerOf } from "../../../config/shipper.js";
import { BEAT_MS } from "../../../machines/supervision.js";
import { type Address, addressText } from "../../../plugins/api/endpoint.js";
import { probeTcp } from "../../../plugins/measurements/computer/tcp-probe.js";
import { type Clock, sleep } from "../../../support/clock.js";
import { codeOf, messageOf } from "../../../support/errors.js";
import type { ShipperDeps } from "../port.js";

/** While the server is away, so that a start does not wait for a whole beat. */
const RETRY_MS = 250;

const CONNECT_MS = 2000;

/** Why no connection can be made, or undefined when one can. */
export async function refusalAt(
  address: Address,
  clock: Clock,
  signal: AbortSignal,
): Promise<string | undefined> {
  try {
    await probeTcp(address, CONNECT_MS, clock, signal);
    return undefined;
  } catch (error) {
    const cause = signal.aborted ? "no answer" : (codeOf(error) ?? messageOf(error));
    return `${addressText(address)} accepts no connections (${cause})`;
  }
}

/** Tries the server's port until it is stopped, and reports to the readiness gate. */
export class PortWatch {
  /** Resolves at the first connection, and rejects at a stop that comes before it. */
  readonly seen: Promise<void>;
  isAccepting = false;
  readonly #deps: ShipperDeps;
  readonly #stopped = new AbortController();
  #see = (): void => undefined;
  readonly #refusals: { port?: string; log?: string } = { port: "the Shipper is starting" };

  constructor(deps: ShipperDeps) {
    const { signal } = this.#stopped;
    this.#deps = deps;
    this.seen = new Promise((resolve, reject) => {
      this.#see = resolve;
      signal.addEventListener("abort", () => reject(new Error("Vector has not started")));
    });
    this.seen.catch(() => undefined);
  }

  async run(name: string): Promise<void> {
    const { config, runtime } = this.#deps;
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      const refusal = await refusalAt(forwardServerOf(config.shipper), runtime.clock, signal);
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
    this.#deps.refusing(this.#refusals.port ?? this.#refusals.log);
  }

  stop(): void {
    this.#stopped.abort();
  }
}
