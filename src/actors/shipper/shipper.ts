import { isSameSetting } from "../../config/changes.js";
import type { ShipperConfig } from "../../config/model.js";
import type { ShipperSettings } from "../../config/shipper.js";
import { CAPTURES_LANE } from "../../record/capture.js";
import { HISTORY_LANES, type HistoryContents } from "../../record/history.js";
import { countOf, type Status } from "../../record/ledger.js";
import type { PartChange } from "../../record/lifecycle.js";
import type { JsonValue, Schema } from "../../record/record.js";
import type { Hop } from "../../record/routed.js";
import { FolderWriter } from "../../storage/folder-writer.js";
import { LogContents } from "../../storage/history/contents.js";
import type { DestinationState } from "../../storage/ledger/destination-state.js";
import { withLimits } from "../../storage/ledger/history-state.js";
import {
  type HoldState,
  keepHoldsOf,
  type LogMark,
  moveHolds,
} from "../../storage/ledger/holds.js";
import type { ChannelReader } from "../../storage/log/channels.js";
import type { Logger } from "../../support/logger.js";
import { Mutex } from "../../support/mutex.js";
import { Notifier } from "../../support/notifier.js";
import { type ArgsOf, answerWith, type ResultOf } from "../requests.js";
import { execute, type FolderRequest } from "./commands.js";
import { Checkpointer } from "./commit/checkpointer.js";
import { Committer } from "./commit/committer.js";
import { batchBytesOf, DiskQuota } from "./commit/disk-quota.js";
import type { DestinationDeps, DestinationNode } from "./deliver/destination-node.js";
import { DestinationSet } from "./deliver/destination-set.js";
import type { ShipperDeps } from "./port.js";

function warnOfRemoved({ ledger }: FolderWriter, log: Logger): void {
  for (const [id, { removed, pending }] of Object.entries(ledger.status().destinations)) {
    if (!removed || pending === 0) continue;
    const remedy = `take them over with renamed_from, or drop them with: buffer forget ${id}`;
    log.warn({ destination: id }, `removed, with ${pending} Records pending; ${remedy}`);
  }
}

type OwnDeps = Omit<ShipperDeps, "config"> & { readonly config: ShipperConfig };

/** Owns the log, acknowledges after fsync, and delivers. */
export class Shipper {
  /** Takes the Bridge's batches. */
  readonly committer: Committer;
  readonly #destinations: DestinationSet;
  /** The quota, the Checkpointer and the Committer read it at each use, so a reload applies at once. */
  readonly #settings: ShipperSettings;
  readonly #log: Logger;
  /** Keeps the steps of a reload apart from each other, and from the stop. */
  readonly #reloads = new Mutex();
  #history: ShipperConfig["history"];
  #updated: PartChange[] = [];
  #isStopping = false;
  readonly #writer: FolderWriter;
  readonly #quota: DiskQuota;
  readonly #checkpointer: Checkpointer;
  readonly #deadline: AbortSignal;
  readonly #progress = new Notifier();
  readonly #commands = new Mutex();

  private constructor(writer: FolderWriter, given: OwnDeps) {
    const { config, deadline, runtime, refusing, askBridge } = given;
    const settings = { ...config.shipper };
    const isWorking = (state: DestinationState): boolean => this.#nodeOf(state)?.working ?? false;
    const quota = new DiskQuota(writer, settings, runtime, {
      isWorking,
      reusableBytes: () => this.destinations.reduce((sum, node) => sum + node.reusableBytes, 0),
    });
    this.#writer = writer;
    this.#quota = quota;
    this.#deadline = deadline;
    this.#settings = settings;
    this.#history = config.history;
    this.#log = runtime.log;
    this.#checkpointer = new Checkpointer(writer, settings, runtime);
    this.committer = new Committer(writer, quota, runtime, {
      get intervalMs() {
        return settings.commit_interval;
      },
      batchBytes: batchBytesOf(settings),
      refusing,
    });
    const { origin } = config;
    const startedMs = runtime.clock.monotonicMs();
    let engine: string | undefined;
    const uplinkOf: DestinationDeps["uplinkOf"] = async (entry, state, own) => {
      if (entry.definition.kind !== "forward") return undefined;
      const { UplinkAgent } = await import("../link/uplink-agent.js");
      engine ??= runtime.random.epoch().slice(0, 12);
      const parts = { entry, state, folder: writer.folder, runtime: own, askBridge };
      const askShipper = answerWith<"history" | "pinHistory" | "unpinHistory">({
        history: () => this.history(),
        pinHistory: (pin) => this.pinHistory(pin),
        unpinHistory: ({ id }) => this.unpinHistory(id),
      });
      return new UplinkAgent({
        origin,
        engine,
        startedMs,
        shipper: settings,
        askShipper,
        ...parts,
      });
    };
    const deps = { writer, quota, deadline, uplinkOf };
    this.#destinations = new DestinationSet(config, deps, runtime, () => this.#changed());
    this.committer.committed.subscribe(() => this.#committed());
    this.#checkpointer.changed();
    quota.history.start();
  }

  static async open(deps: OwnDeps): Promise<Shipper> {
    const { config, runtime } = deps;
    const writer = await FolderWriter.open(config.shipper.data_dir, runtime);
    try {
      writer.ledger.nameDestinations(config.destinations);
      if (config.history) writer.ledger.history = withLimits(writer.ledger.history, config.history);
      // The log names Destinations by key, so the keys go to disk first.
      await writer.checkpointBoth();
    } catch (error) {
      await writer.release();
      throw error;
    }
    if (writer.folder.rebuilt) {
      const outcome = "the Ledger is rebuilt from the log, and some Records may be sent again";
      runtime.log.error({ dir: writer.folder.dir }, `both checkpoints are lost; ${outcome}`);
    }
    warnOfRemoved(writer, runtime.log);
    if (!config.history && writer.folder.historyStatus()?.bytes) {
      const remedy = "it ages as before, or drop it with: buffer forget history";
      runtime.log.info({}, `the data folder has a history, and nothing is added to it; ${remedy}`);
    }
    return new Shipper(writer, deps);
  }

  get destinations(): readonly DestinationNode[] {
    return this.#destinations.nodes;
  }

  /** With those that a reload has stopped for a moment. */
  get #configured(): DestinationState[] {
    return this.#writer.ledger.destinations.filter(({ standing }) => standing === "configured");
  }

  get #laneIds(): string[] {
    const history = this.#writer.ledger.history ? HISTORY_LANES : [];
    return [...this.#settings.lanes.map(({ id }) => id), CAPTURES_LANE, ...history];
  }

  /** The first half of a reload. Resolves to the new `destinationKeys`. */
  reconfigure(config: ShipperConfig): Promise<Record<string, string>> {
    return this.#reloading(async () => {
      const isUpdated = !isSameSetting(this.#settings, config.shipper);
      this.#updated = isUpdated ? [{ part: "shipper", change: "updated" }] : [];
      Object.assign(this.#settings, config.shipper);
      if (config.history) await this.#quota.history.setLimits(config.history);
      if (!isSameSetting(this.#history, config.history)) {
        this.#updated.push({ part: "history", change: "updated" });
      }
      this.#history = config.history;
      await this.#destinations.prepare(config);
      this.#changed();
      return this.destinationKeys();
    });
  }

  /** Does nothing unless a `reconfigure` has come before. */
  completeReload(): Promise<PartChange[]> {
    return this.#reloading(async () => {
      const changes = [...this.#updated.splice(0), ...(await this.#destinations.complete())];
      if (changes.some(({ change }) => change === "stopped"))
        warnOfRemoved(this.#writer, this.#log);
      return changes;
    });
  }

  #reloading<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#reloads.runExclusive(async () => {
      if (this.#isStopping) throw new Error("the Shipper is stopping");
      return work();
    });
  }

  async positionsOf(source: string): Promise<Record<string, JsonValue>> {
    return Object.fromEntries(this.#writer.ledger.source(source).positions);
  }

  storeSchema(schema: Schema): Promise<void> {
    return this.#writer.storeSchemas([schema]);
  }

  get channels(): ChannelReader {
    return this.#writer.folder.channels;
  }

  async nameSources(ids: readonly string[]): Promise<void> {
    this.#writer.ledger.nameSources(ids);
    keepHoldsOf(this.#writer.ledger, ids);
    this.#checkpointer.changed();
  }

  async holdLog(source: string, mark: LogMark): Promise<HoldState> {
    const { ledger } = this.#writer;
    const holdsBefore = ledger.holds.size;
    const holding = moveHolds(ledger, source, this.#laneIds, mark);
    this.#checkpointer.changed();
    // If a crash undoes a move, the log only keeps more. On a full disk, the Checkpointer retries.
    if (ledger.holds.size > holdsBefore) await this.#writer.checkpoint().catch(() => undefined);
    return holding;
  }

  async history(): Promise<HistoryContents> {
    return (await LogContents.read(this.#writer.folder)).history();
  }

  pinHistory({ id, forMs, ...window }: ArgsOf<"pinHistory">): Promise<void> {
    const untilAgeMs = this.#writer.folder.moment().ageMs + forMs;
    return this.#quota.history.pin(id, { ...window, untilAgeMs });
  }

  unpinHistory(id: string): Promise<void> {
    return this.#quota.history.pin(id, undefined);
  }

  hasStored(hop: Hop): boolean {
    return this.#writer.ledger.hasStored(hop);
  }

  async destinationKeys(): Promise<Record<string, string>> {
    return Object.fromEntries(this.#configured.map(({ id, key }) => [id, key]));
  }

  status(): Status {
    const { destinations, lanes, ...rest } = this.#writer.folder.status();
    const { blocked, diskFault } = this.committer;
    const healthy = this.destinations.map((node) => {
      return [node.state.id, { ...destinations[node.state.id], ...node.health() }];
    });
    const laneStatus = Object.entries(lanes).map(([id, lane]) => {
      const skipping = this.#quota.whySkipped(this.#writer.ledger.lane(id));
      return [id, { ...lane, blocked: diskFault ?? blocked.get(id) ?? skipping }];
    });
    return {
      ...rest,
      running: true,
      destinations: { ...destinations, ...Object.fromEntries(healthy) },
      lanes: Object.fromEntries(laneStatus),
    };
  }

  checkpoint(): Promise<void> {
    return this.#writer.checkpoint();
  }

  command<Name extends FolderRequest>(name: Name, args: ArgsOf<Name>): Promise<ResultOf<Name>> {
    const work = (): Promise<ResultOf<Name>> => execute(this.#writer, this.#quota, name, args);
    return this.#commands.runExclusive(work).finally(() => this.#committed());
  }

  /** Resolves when no configured Destination has a Record pending, or the signal aborts. */
  async delivered(signal: AbortSignal): Promise<void> {
    const { ledger } = this.#writer;
    const caughtUp = (state: DestinationState): boolean =>
      ledger.lanes.every((lane) => state.pendingIn(lane) === 0);
    const flushes = this.destinations.map((node) => node.flush());
    await this.#progress.until(() => this.#configured.every(caughtUp), signal);
    for (const endFlush of flushes) endFlush();
  }

  async confirmed(keys: readonly string[], signal: AbortSignal): Promise<boolean> {
    const states = this.#configured.filter(({ key }) => keys.includes(key));
    const marks = states.flatMap((state) =>
      this.#writer.ledger.lanes.map(({ id, routed }) => {
        const end = countOf(routed, state.key);
        return (): boolean => state.cursor(id).consumed >= end || state.standing !== "configured";
      }),
    );
    const arePassed = (): boolean => marks.every((isPassed) => isPassed());
    await this.#progress.until(arePassed, signal);
    return arePassed();
  }

  /** Ends all optional waits, while the Sources hand in their last batches. */
  beginStop(): void {
    for (const node of this.destinations) node.drain();
    this.committer.drain(this.#deadline);
  }

  /** Commits the queued batches, so that the Destinations can drain them. */
  async stopTaking(): Promise<void> {
    this.#isStopping = true;
    await this.committer.close();
    await this.#reloads.runExclusive(async () => undefined);
  }

  async close(): Promise<void> {
    await this.#quota.history.close();
    await this.#checkpointer.close();
    await this.#writer.close();
  }

  #nodeOf(state: DestinationState): DestinationNode | undefined {
    return this.destinations.find((node) => node.state === state);
  }

  #committed(): void {
    for (const node of this.destinations) node.recordsArrived();
    this.#changed();
  }

  #changed(): void {
    this.#checkpointer.changed();
    this.committer.reconsider();
    this.#progress.notify();
  }
}
