import { join } from "node:path";
import { packValue } from "../../../formats/msgpack/index.js";
import { forwardDestinationConfig } from "../../../plugins/destinations/forward/config.js";
import { type Delivery, ForwardSession } from "../../../plugins/destinations/forward/session.js";
import { RECORDS_TAG } from "../../../protocols/forward/extension.js";
import { connectIn } from "../../../protocols/local/folder-socket.js";
import { FILES_TOPIC } from "../../../record/files.js";
import type { RoutedChannel } from "../../../record/routed.js";
import { OutageLog } from "../../../support/outage-log.js";
import { retry } from "../../../support/retry.js";
import type { Runtime } from "../../runtime.js";
import { STATUS_SOCKET } from "../plan.js";
import type { Report } from "./reports.js";

/** An engine that acknowledges nothing for this long is connected to anew. */
const SILENCE_MS = 30_000;

/** An engine opens and closes its socket a moment apart from its Uploader, which is no outage. */
const GRACE_MS = 3000;

interface Waiting {
  readonly report: Report;
  acknowledged(): void;
}

/** The Uploader's own Forward connection. It keeps trying for as long as the engine is away. */
export class Reporter {
  readonly #dataDir: string;
  readonly #runtime: Runtime;
  readonly #stopped: AbortSignal;
  readonly #outage: OutageLog;
  readonly #waiting = new Set<Waiting>();
  #session: ForwardSession | undefined;
  #sending: Promise<void> | undefined;

  constructor(dataDir: string, runtime: Runtime, stopped: AbortSignal) {
    this.#dataDir = dataDir;
    this.#runtime = runtime;
    this.#stopped = stopped;
    this.#outage = new OutageLog(runtime.log, runtime.clock, "report to the engine", GRACE_MS);
  }

  /** Resolves when all are on the Shipper's disk, and rejects only at a stop. */
  async send(reports: readonly Report[]): Promise<void> {
    if (reports.length === 0) return;
    const stopped = this.#stopped;
    stopped.throwIfAborted();
    const acknowledgements = reports.map(
      (report) => new Promise<void>((acknowledged) => this.#waiting.add({ report, acknowledged })),
    );
    this.#sending ??= this.#keepSending();
    await Promise.all(acknowledgements);
    stopped.throwIfAborted();
  }

  async close(): Promise<void> {
    await this.#sending;
    await this.#session?.close();
  }

  async #keepSending(): Promise<void> {
    const retryOptions = {
      outage: this.#outage,
      clock: this.#runtime.clock,
      signal: this.#stopped,
    };
    while (this.#waiting.size > 0 && !this.#stopped.aborted) {
      await retry(() => this.#sendWaiting(), retryOptions).catch(() => undefined);
    }
    // Only a stop leaves any, and they are woken to find that out.
    for (const { acknowledged } of this.#waiting) acknowledged();
    this.#sending = undefined;
  }

  async #sendWaiting(): Promise<void> {
    try {
      const session = await this.#connected();
      const batch = { signal: this.#stopped, sent: (): void => undefined };
      await session.deliver(this.#frames(session), batch, SILENCE_MS);
    } catch (error) {
      await this.#session?.close();
      this.#session = undefined;
      throw error;
    }
  }

  async #connected(): Promise<ForwardSession> {
    if (this.#session) return this.#session;
    const name = join(this.#dataDir, STATUS_SOCKET);
    const given = { name, socket: await connectIn(this.#dataDir, STATUS_SOCKET) };
    const config = forwardDestinationConfig.parse({ window: 256 });
    this.#session = new ForwardSession(config, this.#runtime.clock, { given });
    await this.#session.open(true, this.#stopped);
    return this.#session;
  }

  /** Each is a hop of its own, named for what it says: the engine drops one that it has had. */
  *#frames(session: ForwardSession): Generator<Delivery> {
    for (const waiting of [...this.#waiting]) {
      const { id, origin, time, data } = waiting.report;
      const channel: RoutedChannel = {
        topic: FILES_TOPIC,
        encoding: "msgpack",
        origin,
        idPrefix: id,
        lane: "",
        routes: [],
      };
      const record = { channel, time, serial: 0, payload: packValue(data) };
      const { bytes } = session.bodies.write([record], 0, Number.POSITIVE_INFINITY);
      const acknowledged = (): void => {
        this.#waiting.delete(waiting);
        waiting.acknowledged();
      };
      yield { tag: RECORDS_TAG, entries: bytes, dc: { hop: id, first: 0 }, acknowledged };
    }
  }
}
