import { refuse } from "../../../config/faults.js";
import type { Config, ShipperSection } from "../../../config/model.js";
import { BEAT_MS } from "../../../machines/supervision.js";
import { connectIn } from "../../../protocols/local/folder-socket.js";
import { RpcChannel, RpcClosedError } from "../../../protocols/local/rpc.js";
import type { Status } from "../../../record/ledger.js";
import type { RoutedBatch } from "../../../record/routed.js";
import { sleep } from "../../../support/clock.js";
import { within, withTimeout } from "../../../support/deadline.js";
import { ConfigError, messageOf } from "../../../support/errors.js";
import { SILENT_LOG } from "../../../support/logger.js";
import { Notifier } from "../../../support/notifier.js";
import { OutageLog } from "../../../support/outage-log.js";
import { Connection } from "../../connection.js";
import { superviseOwnChild } from "../../processes/own-child.js";
import {
  type AnsweredBy,
  type ArgsOf,
  answerLink,
  askOver,
  override,
  type ResultOf,
} from "../../requests.js";
import { readStatus } from "../commands.js";
import type { ShipperDeps, ShipperPort } from "../port.js";
import { type Hello, LINK_SOCKET, LINK_VERSION, packAppend, type Reconfigure } from "./protocol.js";

/** An attempt on a local socket costs next to nothing. */
const RECONNECT = { min_backoff: 20, max_backoff: 250 };

/** A Shipper that is frozen must not freeze `status`. */
const STATUS_MS = 2000;

/** After this many heartbeats without an answer, the engine is not ready. */
const SILENT_BEATS_MAX = 3;

/** A child in a crash loop, which the new configuration may end, is started again within this time. */
const RESPAWN_WAIT_MS = 35_000;

interface Attached {
  readonly link: RpcChannel;
  readonly keys: Record<string, string>;
  readonly sentSchemas: Set<string>;
}

interface Unacknowledged {
  readonly batch: RoutedBatch;
  acknowledge(stored: boolean): void;
}

/**
 * A Shipper in another process. While the Shipper is unavailable, the batches wait here, as many as the
 * Sources' credits allow, and are sent again when it is back.
 */
class RemoteShipper implements ShipperPort {
  /** The requests that are listed here get an answer even when the Shipper gives none. */
  readonly ask: ShipperPort["ask"] = override<AnsweredBy<"shipper">>(
    (name, args, signal) => this.#askUntilAnswered(name, args, signal),
    {
      status: () => this.#status(),
      destinationKeys: async () => (await this.#whenAttached(this.#deps.deadline)).keys,
      confirmed: (args, signal) =>
        this.#askUntilAnswered("confirmed", args, signal).catch(() => false),
      delivered: (args, signal = this.#deps.deadline) =>
        within(
          signal,
          this.#askUntilAnswered("delivered", args, signal).catch(() => undefined),
        ),
    },
  );
  readonly #deps: ShipperDeps;
  protected readonly epoch: string;
  readonly #window = new Map<number, Unacknowledged>();
  readonly #attachment = new Notifier();
  readonly #connection: Connection;
  #attached: Attached | undefined;
  #link: RpcChannel | undefined;
  #sequence = 0;
  #config: Config;

  /** `outage` logs each failure to reach the Shipper. */
  constructor(deps: ShipperDeps, outage: OutageLog) {
    this.#deps = deps;
    this.#config = deps.config;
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
        if (deps.stopping.aborted) return;
        deps.refusing("the Shipper has gone");
        throw new Error("it has gone");
      },
      disconnect: () => this.#link?.close(),
      backoff: RECONNECT,
      outage,
      deadline: deps.stopping,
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
    this.#notify("flush");
  }

  beginStop(): void {
    this.#notify("leave");
  }

  async stop(): Promise<void> {
    this.#giveUp();
    this.#connection.send("stop");
    await this.#link?.close();
    await this.#connection.ended;
  }

  reconfigure(config: Config, isUndo: boolean): ReturnType<ShipperPort["reconfigure"]> {
    return this.askToReconfigure(config, { isUndo }, STATUS_MS);
  }

  /** Waits so long for a Shipper that is away. */
  protected async askToReconfigure(
    config: Config,
    request: Omit<Reconfigure, keyof Hello>,
    waitMs: number,
  ): ReturnType<ShipperPort["reconfigure"]> {
    const { runtime, deadline } = this.#deps;
    this.#config = config;
    const attaching = (signal: AbortSignal): Promise<Attached> => this.#whenAttached(signal);
    const attached = await withTimeout(runtime.clock, waitMs, attaching, deadline);
    if (!attached) throw new Error("the Shipper is away");
    return {
      config,
      keys: await askOver(attached.link, "reconfigure", { ...this.#hello(), ...request }),
    };
  }

  #hello(): Hello {
    const { shipper, destinations } = this.#config;
    const idsOf = (entries: readonly { id: string }[]): string[] => entries.map(({ id }) => id);
    return {
      version: LINK_VERSION,
      epoch: this.epoch,
      isParent: shipper.mode === "child",
      destinations: idsOf(destinations),
      lanes: idsOf(shipper.lanes),
    };
  }

  /** While the Shipper is unavailable, the status comes from its folder. */
  async #status(): Promise<Status> {
    const { config, runtime } = this.#deps;
    const asking = this.#attached && askOver(this.#attached.link, "status", {});
    const status = await withTimeout(runtime.clock, STATUS_MS, () => asking).catch(() => undefined);
    return status ?? readStatus(config.shipper.data_dir, runtime);
  }

  async #attach(): Promise<void> {
    const { config, askBridge, stopping, isDraining } = this.#deps;
    const dir = config.shipper.data_dir;
    const socket = await connectIn(dir, LINK_SOCKET).catch((cause) => {
      throw new Error(`no Shipper serves the data folder ${dir}`, { cause });
    });
    const link = new RpcChannel(socket, (message) => answerLink({ bridge: askBridge }, message));
    this.#link = link;
    if (stopping.aborted) return link.close();
    const keys = await askOver(link, "hello", this.#hello());
    this.#attached = { link, keys, sentSchemas: new Set() };
    for (const [sequence, { batch }] of this.#window) this.#send(sequence, batch);
    this.flush();
    if (isDraining()) this.beginStop();
    this.#attachment.notify();
  }

  /** Follows whether the Shipper takes Records, until the link closes. */
  async #watch(link: RpcChannel): Promise<void> {
    const { runtime, refusing } = this.#deps;
    const closed = new AbortController();
    void link.closed.then(() => closed.abort());
    let silentBeats = 0;
    const onAnswer = (refusal: string | undefined): void => {
      silentBeats = 0;
      refusing(refusal);
    };
    while (!closed.signal.aborted) {
      if (silentBeats === 0) askOver(link, "beat", {}).then(onAnswer, () => undefined);
      if (silentBeats++ === SILENT_BEATS_MAX) refusing("the Shipper does not answer");
      await sleep(runtime.clock, BEAT_MS, closed.signal);
    }
  }

  #send(sequence: number, batch: RoutedBatch): void {
    if (!this.#attached) return;
    const { link, sentSchemas } = this.#attached;
    askOver(link, "append", packAppend(batch, sequence, sentSchemas)).then(
      (stored) => {
        this.#window.get(sequence)?.acknowledge(stored);
        this.#window.delete(sequence);
      },
      () => link.close(),
    );
  }

  #notify(name: "flush" | "leave"): void {
    if (this.#attached) askOver(this.#attached.link, name, {}).catch(() => undefined);
  }

  async #whenAttached(signal: AbortSignal): Promise<Attached> {
    await this.#attachment.until(() => this.#attached?.link.open === true, signal);
    if (!this.#attached?.link.open) throw new Error("the Shipper is away");
    return this.#attached;
  }

  /** Asks again after each loss of the link. */
  async #askUntilAnswered<Name extends AnsweredBy<"shipper">>(
    name: Name,
    args: ArgsOf<Name>,
    signal: AbortSignal = this.#deps.deadline,
  ): Promise<ResultOf<Name>> {
    for (;;) {
      try {
        return await askOver((await this.#whenAttached(signal)).link, name, args);
      } catch (error) {
        if (!(error instanceof RpcClosedError)) throw error;
      }
    }
  }

  /** Drops the unacknowledged batches. No Shipper can count them, so the loss is logged. */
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

/** What a child Shipper parses. */
export interface ChildShipperConfig {
  readonly input: unknown;
  readonly baseDir: string;
  readonly dataDir: string;
  /** The epoch of the one Bridge that it serves. */
  readonly parentEpoch: string;
}

/** The Shipper's part of a configuration. The rest may hold plugins that are objects. */
function childConfigOf(config: Config): Omit<ChildShipperConfig, "parentEpoch"> {
  const { input, baseDir } = config.raw;
  const plugins = [input.plugins ?? []].flat();
  const message =
    "a child process can load a Destination only from a module: give plugins its path";
  const inline = config.destinations.filter(({ definition }) => plugins.includes(definition));
  refuse(
    config,
    inline.map(({ path }) => ({ path: [...path, "kind"], message })),
  );
  // Only the Bridge matches Records to Datasets.
  const datasets = [input.datasets ?? []]
    .flat()
    .map((given) => ({ ...given, match: { topic: "/**" } }));
  const { shutdown_timeout, shipper, history, destinations } = input;
  const modules = plugins.filter((plugin) => typeof plugin === "string");
  const own: Record<ShipperSection | "plugins", unknown> = {
    origin: config.origin,
    shutdown_timeout,
    shipper,
    history,
    destinations,
    datasets,
    plugins: modules,
  };
  return { input: own, baseDir, dataDir: config.shipper.data_dir };
}

export function openExternal(deps: ShipperDeps): ShipperPort {
  const { log, clock } = deps.runtime;
  return new RemoteShipper(deps, new OutageLog(log, clock, "reach the Shipper"));
}

class ChildShipper extends RemoteShipper {
  readonly #stopChild: () => Promise<void>;
  /** What the child gets at each start. A reload changes it in place. */
  readonly #childConfig: ChildShipperConfig;

  constructor(deps: ShipperDeps) {
    const { config, runtime, deadline } = deps;
    const childConfig = childConfigOf(config);
    // The child's supervisor logs each start and exit, so the link logs nothing.
    super(deps, new OutageLog(SILENT_LOG, runtime.clock, "reach the Shipper"));
    this.#childConfig = { ...childConfig, parentEpoch: this.epoch };
    const child = superviseOwnChild(
      {
        name: "the Shipper",
        args: ["shipper"],
        childConfig: this.#childConfig,
        silenceMs: config.shipper.heartbeat_timeout,
        exited({ failure }): boolean {
          if (failure) deps.failed(failure);
          return false;
        },
      },
      runtime,
    );
    this.#stopChild = () => child.stop(deadline);
  }

  override async reconfigure(
    config: Config,
    isUndo: boolean,
  ): ReturnType<ShipperPort["reconfigure"]> {
    const given = childConfigOf(config);
    Object.assign(this.#childConfig, given);
    return this.askToReconfigure(config, { given, isUndo }, RESPAWN_WAIT_MS);
  }

  override async stop(): Promise<void> {
    await super.stop();
    await this.#stopChild();
  }
}

export function openChild(deps: ShipperDeps): ShipperPort {
  return new ChildShipper(deps);
}
