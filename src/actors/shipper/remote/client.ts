import { BEAT_MS } from "../../../machines/supervision.js";
import { connectIn } from "../../../protocols/local/folder-socket.js";
import { RpcChannel, RpcClosedError } from "../../../protocols/local/rpc.js";
import type { Status } from "../../../record/ledger.js";
import type { JsonValue, Schema } from "../../../record/record.js";
import type { RoutedBatch } from "../../../record/routed.js";
import type { HoldState, LogMark } from "../../../storage/ledger/holds.js";
import { sleep } from "../../../support/clock.js";
import { within } from "../../../support/deadline.js";
import { ConfigError, messageOf } from "../../../support/errors.js";
import { Notifier } from "../../../support/notifier.js";
import type { OutageLog } from "../../../support/outage-log.js";
import { Connection } from "../../connection.js";
import { readStatus } from "../commands.js";
import type { BridgeRequest, ShipperDeps, Shipping } from "../port.js";
import { LINK_SOCKET, LINK_VERSION, packAppend, type ShipperCall } from "./protocol.js";

/** An attempt on a local socket costs next to nothing. */
const RECONNECT = { min_backoff: 20, max_backoff: 250 };

/** A Shipper that is frozen must not freeze `status`. */
const STATUS_MS = 2000;

/** After this many heartbeats without an answer, the engine is not ready. */
const SILENT_BEATS_MAX = 3;

interface Attached {
  readonly link: RpcChannel<ShipperCall, BridgeRequest>;
  readonly keys: Record<string, string>;
  readonly sentSchemas: Set<string>;
}

interface Unacknowledged {
  readonly batch: RoutedBatch;
  acknowledge(stored: boolean): void;
}

/**
 * A Shipper in another process. While that is away the batches wait here, as many as the
 * Sources' credits allow, and are sent again when it is back.
 */
export class RemoteShipper implements Shipping {
  readonly #deps: ShipperDeps;
  protected readonly epoch: string;
  readonly #window = new Map<number, Unacknowledged>();
  readonly #attachment = new Notifier();
  readonly #connection: Connection;
  readonly #stopped = new AbortController();
  #attached: Attached | undefined;
  #link: Attached["link"] | undefined;
  #sequence = 0;
  #leaving = false;

  /** `outage` is told of each failure to reach the Shipper. */
  constructor(deps: ShipperDeps, outage: OutageLog) {
    this.#deps = deps;
    this.epoch = deps.runtime.random.epoch();
    deps.deadline.addEventListener("abort", () => this.#giveUp());
    this.#connection = new Connection("link", deps.runtime, {
      connect: () =>
        this.#attach().catch((error) => {
          if (error instanceof ConfigError) deps.failed(error);
          deps.refusing(messageOf(error));
          throw error;
        }),
      work: async () => {
        this.#connection.worked();
        if (this.#link) await this.#watch(this.#link);
        this.#attached = undefined;
        if (this.#stopped.signal.aborted) return;
        deps.refusing("the Shipper has gone");
        throw new Error("it has gone");
      },
      disconnect: () => this.#link?.close(),
      backoff: RECONNECT,
      outage,
      deadline: this.#stopped.signal,
    });
  }

  append(batch: RoutedBatch): Promise<boolean> {
    return new Promise((acknowledge) => {
      this.#window.set(++this.#sequence, { batch, acknowledge });
      if (this.#deps.deadline.aborted) this.#giveUp();
      else this.#send(this.#sequence, batch);
    });
  }

  flush(): void {
    this.#tell({ method: "hurry" });
  }

  async positionsOf(source: string): Promise<Record<string, JsonValue>> {
    return (await this.#ask({ method: "positionsOf", source })) as Record<string, JsonValue>;
  }

  async storeSchema(schema: Schema): Promise<void> {
    await this.#ask({ method: "storeSchema", schema });
  }

  async holdLog(source: string, mark: LogMark): Promise<HoldState> {
    return (await this.#ask({ method: "holdLog", source, mark })) as HoldState;
  }

  async destinationKeys(): Promise<Record<string, string>> {
    return (await this.#whenAttached(this.#deps.deadline)).keys;
  }

  async nameSources(ids: readonly string[]): Promise<void> {
    await this.#ask({ method: "nameSources", ids });
  }

  /** While the Shipper is away, from its folder. */
  async status(): Promise<Status> {
    const { config, runtime } = this.#deps;
    const asking = this.#attached?.link.call({ method: "status" });
    const status = await within(AbortSignal.timeout(STATUS_MS), asking).catch(() => undefined);
    return (status as Status) ?? readStatus(config.shipper.data_dir, runtime);
  }

  async delivered(signal: AbortSignal): Promise<void> {
    const asking = this.#ask({ method: "delivered" }, signal).catch(() => undefined);
    await within(signal, asking);
  }

  async confirmed(keys: readonly string[], signal: AbortSignal): Promise<boolean> {
    const asking = this.#ask({ method: "confirmed", keys }, signal).catch(() => false);
    return (await asking) === true;
  }

  beginStop(): void {
    this.#leaving = true;
    this.#tell({ method: "leave" });
  }

  async stop(): Promise<void> {
    this.#giveUp();
    this.#connection.send("stop");
    this.#stopped.abort();
    await this.#link?.close();
    await this.#connection.ended;
  }

  async #attach(): Promise<void> {
    const { config, askBridge } = this.#deps;
    const dir = config.shipper.data_dir;
    const socket = await connectIn(dir, LINK_SOCKET).catch((cause) => {
      throw new Error(`no Shipper serves the data folder ${dir}`, { cause });
    });
    const link: Attached["link"] = new RpcChannel(socket, askBridge);
    this.#link = link;
    if (this.#stopped.signal.aborted) return link.close();
    const idsOf = (entries: readonly { id: string }[]): string[] => entries.map(({ id }) => id);
    const keys = (await link.call({
      method: "hello",
      version: LINK_VERSION,
      epoch: this.epoch,
      isParent: config.shipper.mode === "child",
      destinations: idsOf(config.destinations),
      lanes: idsOf(config.shipper.lanes),
    })) as Attached["keys"];
    this.#attached = { link, keys, sentSchemas: new Set() };
    for (const [sequence, { batch }] of this.#window) this.#send(sequence, batch);
    this.flush();
    if (this.#leaving) this.beginStop();
    this.#attachment.notify();
  }

  /** Follows whether the Shipper takes Records, until the link closes. */
  async #watch(link: Attached["link"]): Promise<void> {
    const { runtime, refusing } = this.#deps;
    const closed = new AbortController();
    void link.closed.then(() => closed.abort());
    let silentBeats = 0;
    const heard = (refusal: unknown): void => {
      silentBeats = 0;
      refusing(refusal as string | undefined);
    };
    while (!closed.signal.aborted) {
      if (silentBeats === 0) link.call({ method: "beat" }).then(heard, () => undefined);
      if (silentBeats++ === SILENT_BEATS_MAX) refusing("the Shipper does not answer");
      await sleep(runtime.clock, BEAT_MS, closed.signal);
    }
  }

  #send(sequence: number, batch: RoutedBatch): void {
    if (!this.#attached) return;
    const { link, sentSchemas } = this.#attached;
    link.call(packAppend(batch, sequence, sentSchemas)).then(
      (stored) => {
        this.#window.get(sequence)?.acknowledge(stored === true);
        this.#window.delete(sequence);
      },
      () => link.close(),
    );
  }

  #tell(call: ShipperCall): void {
    this.#attached?.link.call(call).catch(() => undefined);
  }

  async #whenAttached(signal: AbortSignal): Promise<Attached> {
    await this.#attachment.until(() => this.#attached?.link.open === true, signal);
    if (!this.#attached?.link.open) throw new Error("the Shipper is away");
    return this.#attached;
  }

  /** Asks again after each loss of the link. */
  async #ask(call: ShipperCall, signal: AbortSignal = this.#deps.deadline): Promise<unknown> {
    for (;;) {
      try {
        return await (await this.#whenAttached(signal)).link.call(call);
      } catch (error) {
        if (!(error instanceof RpcClosedError)) throw error;
      }
    }
  }

  /** With no Shipper to count them, the log is the only place where they can be told. */
  #giveUp(): void {
    const batches = [...this.#window.values()];
    this.#window.clear();
    const lost = batches
      .filter(({ batch }) => !batch.repeatable)
      .reduce((count, { batch }) => count + batch.records.length, 0);
    const message = `the engine stops with ${lost} Records that the Shipper has not acknowledged`;
    if (lost > 0) this.#deps.runtime.log.error({ unacknowledged: lost }, message);
    for (const { acknowledge } of batches) acknowledge(false);
  }
}
