import type { Schema } from "../record/record.js";
import { forEachStretch, type RoutedRecord } from "../record/routed.js";
import { countOf, plus, type Tally } from "../record/tally.js";
import type { Books } from "./books.js";
import { DataFolder, type Machine } from "./data-folder.js";
import { isDataFolder, makeDataFolder, markDataFolder } from "./folder.js";
import { type Change, encodeCommit } from "./log/commit.js";
import type { Lane, Segment } from "./log/lane.js";
import { Turns } from "./turns.js";
import { lockFolder } from "./writer-lock.js";

/** New memory for each commit would keep the collector busy. Only the pages in use count. */
const COMMIT_BYTES_KEPT: number = 3 * 1024 * 1024;

/** The one writer of a data folder: commits, checkpoints, and the freeing of segments. */
export class FolderWriter {
  readonly folder: DataFolder;
  readonly books: Books;
  readonly #unlock: () => void;
  readonly #logTurns = new Turns();
  readonly #checkpointTurns = new Turns();
  readonly #commitMemory: Buffer = Buffer.allocUnsafeSlow(COMMIT_BYTES_KEPT);
  #saved = "";

  private constructor(folder: DataFolder, unlock: () => void) {
    this.folder = folder;
    this.books = folder.books;
    this.#unlock = unlock;
  }

  static async open(dir: string, machine: Machine): Promise<FolderWriter> {
    const known = await isDataFolder(machine.disk, dir);
    if (!known) await makeDataFolder(machine.disk, dir);
    const unlock = await lockFolder(dir);
    const folder = new DataFolder(dir, machine);
    try {
      if (!known) await markDataFolder(machine.disk, dir);
      await folder.load(true);
      folder.deadLetters.recover(folder.books);
      return new FolderWriter(folder, unlock);
    } catch (error) {
      folder.deadLetters.close();
      unlock();
      throw error;
    }
  }

  storeSchemas(schemas: Iterable<Schema | undefined>): Promise<void> {
    return this.#logTurns.take(async () => {
      for (const schema of schemas) if (schema) await this.folder.schemas.put(schema);
    });
  }

  storeSchemasOf(records: readonly (readonly RoutedRecord[])[]): Promise<void> {
    const schemas = new Set<Schema | undefined>();
    for (const list of records) forEachStretch(list, ({ schema }) => schemas.add(schema));
    return this.storeSchemas(schemas);
  }

  /**
   * Makes the changes durable, then enters them in the books; after a failure, neither. Changes
   * without Records have no block to ride in, so they are durable only after a `checkpoint`.
   */
  async commit(changes: readonly Change[], segmentBytes: (lane: string) => number): Promise<void> {
    await this.storeSchemasOf(changes.map((change) => change.records));
    await this.#logTurns.take(async () => {
      const moment = this.folder.moment();
      const { commit, writes } = encodeCommit(this.books, changes, moment, this.#commitMemory);
      // A failed commit has left its number free, and recovery must not take the two for one.
      if (writes.length > 0) for (const lane of this.books.lanes) await lane.cutAbandoned();
      const results = await Promise.allSettled(
        writes.map(({ lane, bytes }) => lane.write(bytes, segmentBytes(lane.id))),
      );
      const failure = results.find((result) => result.status === "rejected");
      if (failure) {
        // What a failed fsync covered may be gone even if the next succeeds, so it is written anew.
        for (const { lane } of writes) await lane.abandon();
        throw failure.reason;
      }
      for (const { lane, bytes } of writes) {
        for (const account of this.books.accounts) {
          if (account.pendingIn(lane) === 0) account.seek(lane.id, lane.end);
        }
        lane.advance(bytes.length);
      }
      this.books.apply(commit);
    });
  }

  /** Makes the books durable as they are now. It writes nothing if they have not changed. */
  checkpoint(): Promise<void> {
    return this.#checkpointTurns.take(async () => {
      if (JSON.stringify(this.books) !== this.#saved) await this.#save();
    });
  }

  /** Fills both slots, so that either can be lost, and that neither has to grow on a full disk. */
  checkpointBoth(): Promise<void> {
    return this.#checkpointTurns.take(async () => {
      await this.#save();
      await this.#save();
    });
  }

  async #save(): Promise<void> {
    this.books.moment = this.folder.moment();
    const json = JSON.stringify(this.books);
    await this.folder.slots.write(json);
    this.#saved = json;
  }

  #isPending(lane: Lane, index: number): boolean {
    return this.books.accounts.some((account) =>
      lane.holds(index, account.key, account.cursor(lane.id).consumed),
    );
  }

  #isHeld(lane: Lane, segment: Segment): boolean {
    const holds = [...this.books.holds.values()];
    return holds.some((hold) => hold.lane === lane.id && hold.offset < segment.end);
  }

  /** The segments that no cursor and no hold needs. `active` includes the one being written. */
  spent(lane: Lane, { active }: { active: boolean }): Segment[] {
    return lane.segments.filter(
      (segment, index) =>
        (active || segment !== lane.activeSegment) &&
        !this.#isPending(lane, index) &&
        !this.#isHeld(lane, segment),
    );
  }

  /** Frees the spent segments. The one being written stays, unless its room is needed. */
  async free(lane: Lane, which: { active: boolean }): Promise<void> {
    const candidates = this.spent(lane, which).map((segment) => ({ segment, end: segment.end }));
    if (candidates.length === 0) return;
    // With older cursors, a crash would make the missing segments look like damage.
    await this.checkpoint();
    await this.#logTurns.take(async () => {
      for (const { segment, end } of candidates) if (segment.end === end) await lane.free(segment);
    });
  }

  /** Moves the holds past the oldest segment that only they keep. False when there is none. */
  yieldHolds(lane: Lane): boolean {
    const segment = lane.segments.find(
      (segment, index) => this.#isHeld(lane, segment) && !this.#isPending(lane, index),
    );
    if (!segment) return false;
    for (const [name, hold] of this.books.holds) {
      if (hold.lane !== lane.id || hold.offset >= segment.end) continue;
      this.books.holds.set(name, { ...hold, offset: segment.end });
    }
    return true;
  }

  /** Moves every cursor past the oldest segment, and returns what each Destination lost. */
  evictOldest(lane: Lane, cause: string): Tally {
    return this.books.accounts.reduce((evicted: Tally, account) => {
      const count = account.evictUpTo(lane.id, countOf(lane.after(0), account.key), cause);
      return plus(evicted, { [account.id]: count });
    }, {});
  }

  async close(): Promise<void> {
    try {
      await this.checkpointBoth();
      for (const lane of this.books.lanes) await this.free(lane, { active: true });
    } finally {
      await this.release();
    }
  }

  /** Lets go of the folder without a checkpoint. */
  async release(): Promise<void> {
    const { lanes } = this.books;
    await this.#logTurns.take(() => Promise.allSettled(lanes.map((lane) => lane.close())));
    this.folder.deadLetters.close();
    this.#unlock();
  }
}
