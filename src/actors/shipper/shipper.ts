import { datasetsById } from "../../plugins/datasets/dataset.js";
import { CAPTURES_LANE } from "../../record/capture.js";
import { countOf } from "../../record/counts.js";
import type { Status } from "../../record/ledger.js";
import type { JsonValue, Schema } from "../../record/record.js";
import type { Hop, RoutedBatch } from "../../record/routed.js";
import { FolderWriter } from "../../storage/folder-writer.js";
import type { Account } from "../../storage/ledger/destination-state.js";
import { type Holding, keepHoldsOf, type LogMark, moveHolds } from "../../storage/ledger/holds.js";
import type { ChannelReader } from "../../storage/log/channel-text.js";
import { Turns } from "../../support/mutex.js";
import { Wakeup } from "../../support/notifier.js";
import { type Command, execute } from "./commands.js";
import { Upkeep } from "./commit/checkpointer.js";
import { Committer } from "./commit/committer.js";
import { batchBytesOf, Room } from "./commit/disk-quota.js";
import { DestinationNode, type DestinationSite } from "./deliver/destination-node.js";
import type { ShipperPort, ShippingParts } from "./port.js";

/** Owns the log, acknowledges after fsync, and delivers. */
export class Shipper implements ShipperPort {
  readonly destinations: readonly DestinationNode[];
  readonly #writer: FolderWriter;
  readonly #room: Room;
  readonly #committer: Committer;
  readonly #upkeep: Upkeep;
  readonly #deadline: AbortSignal;
  readonly #laneIds: readonly string[];
  readonly #progress = new Wakeup();
  readonly #commands = new Turns();
  #awaiters = 0;

  private constructor(
    writer: FolderWriter,
    { config, deadline, runtime, refusing }: ShippingParts,
  ) {
    const datasets = datasetsById(config.datasets);
    const settings = config.shipper;
    const isWorking = (account: Account): boolean => this.#nodeOf(account)?.working ?? false;
    const room = new Room(writer, settings, runtime, {
      isWorking,
      reusableBytes: () => this.destinations.reduce((sum, node) => sum + node.reusableBytes, 0),
    });
    this.#writer = writer;
    this.#room = room;
    this.#deadline = deadline;
    this.#laneIds = [...settings.lanes.map(({ id }) => id), CAPTURES_LANE];
    this.#upkeep = new Upkeep(writer, settings, runtime);
    this.#committer = new Committer(writer, room, runtime, {
      intervalMs: settings.commit_interval,
      batchBytes: batchBytesOf(settings),
      isWorking,
      committed: () => this.#committed(),
      refusing,
    });
    const changed = (): void => this.#changed();
    const isAwaited = (): boolean => this.#awaiters > 0;
    const site: DestinationSite = { config, writer, room, datasets, deadline, changed, isAwaited };
    this.destinations = config.destinations.map((entry) => {
      const account = writer.books.accountNamed(entry.id) as Account;
      return new DestinationNode(entry, account, site, runtime);
    });
    this.#upkeep.changed();
  }

  static async open(parts: ShippingParts): Promise<Shipper> {
    const { config, runtime } = parts;
    const writer = await FolderWriter.open(config.shipper.data_dir, runtime);
    try {
      writer.books.nameDestinations(config.destinations);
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
    for (const [id, { removed, pending }] of Object.entries(writer.books.status().destinations)) {
      if (!removed || pending === 0) continue;
      const remedy = `take them over with renamed_from, or drop them with: buffer forget ${id}`;
      runtime.log.warn({ destination: id }, `removed, with ${pending} Records pending; ${remedy}`);
    }
    return new Shipper(writer, parts);
  }

  append(batch: RoutedBatch): Promise<boolean> {
    return this.#committer.append(batch);
  }

  hurry(): void {
    this.#committer.hurry();
  }

  async positionsOf(source: string): Promise<Record<string, JsonValue>> {
    return Object.fromEntries(this.#writer.books.source(source).positions);
  }

  storeSchema(schema: Schema): Promise<void> {
    return this.#writer.storeSchemas([schema]);
  }

  get channels(): ChannelReader {
    return this.#writer.folder.channels;
  }

  async nameSources(ids: readonly string[]): Promise<void> {
    this.#writer.books.nameSources(ids);
    keepHoldsOf(this.#writer.books, ids);
    this.#upkeep.changed();
  }

  async holdLog(source: string, mark: LogMark): Promise<Holding> {
    const { books } = this.#writer;
    const holdsBefore = books.holds.size;
    const holding = moveHolds(books, source, this.#laneIds, mark);
    this.#upkeep.changed();
    // A move that a crash takes back only keeps more. On a full disk, the upkeep tries again.
    if (books.holds.size > holdsBefore) await this.#writer.checkpoint().catch(() => undefined);
    return holding;
  }

  hasStored(hop: Hop): boolean {
    return this.#writer.books.hasStored(hop);
  }

  /** The Bridge of the streams that start so has left: none of them waits for room in vain. */
  release(streamPrefix: string): void {
    this.#committer.release(streamPrefix);
  }

  async destinationKeys(): Promise<Record<string, string>> {
    return Object.fromEntries(this.destinations.map(({ account }) => [account.id, account.key]));
  }

  status(): Status {
    const { destinations, lanes, ...rest } = this.#writer.folder.status();
    const { blocked, diskFault } = this.#committer;
    const healthy = this.destinations.map((node) => {
      return [node.account.id, { ...destinations[node.account.id], ...node.health() }];
    });
    const laneStatus = Object.entries(lanes).map(([id, lane]) => {
      const skipping = this.#room.whySkipped(this.#writer.books.lane(id));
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

  command(asked: Command): Promise<unknown> {
    const work = (): Promise<unknown> => execute(this.#writer, this.#room, asked);
    return this.#commands.take(work).finally(() => this.#committed());
  }

  /** Resolves when no configured Destination has a Record pending, or the signal aborts. */
  async delivered(signal: AbortSignal): Promise<void> {
    const { books } = this.#writer;
    const caughtUp = ({ account }: DestinationNode): boolean =>
      books.lanes.every((lane) => account.pendingIn(lane) === 0);
    this.#awaiters++;
    for (const node of this.destinations) node.recordsArrived();
    await this.#progress.until(() => this.destinations.every(caughtUp), signal);
    this.#awaiters--;
  }

  async confirmed(keys: readonly string[], signal: AbortSignal): Promise<boolean> {
    const nodes = this.destinations.filter(({ account }) => keys.includes(account.key));
    const marks = nodes.flatMap(({ account }) =>
      this.#writer.books.lanes.map(({ id, routed }) => {
        const end = countOf(routed, account.key);
        return (): boolean => account.cursor(id).consumed >= end;
      }),
    );
    const arePassed = (): boolean => marks.every((isPassed) => isPassed());
    await this.#progress.until(arePassed, signal);
    return arePassed();
  }

  /** While the Sources hand in their last batches, nothing waits that need not. */
  beginStop(): void {
    for (const node of this.destinations) node.drain();
    this.#committer.beginStop(this.#deadline);
  }

  /** Commits what waits, so that the Destinations can drain it. */
  stopTaking(): Promise<void> {
    return this.#committer.close();
  }

  async close(): Promise<void> {
    await this.#upkeep.close();
    await this.#writer.close();
  }

  #nodeOf(account: Account): DestinationNode | undefined {
    return this.destinations.find((node) => node.account === account);
  }

  #committed(): void {
    for (const node of this.destinations) node.recordsArrived();
    this.#changed();
  }

  #changed(): void {
    this.#upkeep.changed();
    this.#committer.reconsider();
    this.#progress.notify();
  }
}
