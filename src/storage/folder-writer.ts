import { join } from "node:path";
import { loadZstd } from "../formats/zstd.js";
import { countOf } from "../record/ledger.js";
import type { Schema } from "../record/record.js";
import { forEachStretch, type RoutedRecord } from "../record/routed.js";
import { Mutex } from "../support/mutex.js";
import { DataFolder, type Platform } from "./data-folder.js";
import type { Disk } from "./disk.js";
import { FORMAT_VERSION, formatOf, makeDataFolder, markDataFolder } from "./folder.js";
import type { DestinationState } from "./ledger/destination-state.js";
import type { LedgerState } from "./ledger/ledger-state.js";
import {
  type Change,
  type CommitPolicy,
  encodeCommit,
  isWorthCompressing,
  type LaneWrite,
  listsOf,
} from "./log/commit.js";
import type { Lane, Segment } from "./log/lane.js";
import { Compressor } from "./log/packed-body.js";
import { lockFolder } from "./writer-lock.js";

/** New memory for each commit would keep the collector busy. Only the pages in use count. */
const COMMIT_BYTES_KEPT: number = 3 * 1024 * 1024;

interface FolderLock {
  /** False once the lock's file or the folder's format file has been deleted. */
  isIntact(): boolean;
  /** Marks a folder of an older format as one of this format. */
  upgrade(): Promise<void>;
  release(): void;
}

/** Makes the data folder if there is none, and locks it. */
async function takeFolder(disk: Disk, dir: string): Promise<FolderLock> {
  let format = await formatOf(disk, dir);
  const known = format !== undefined;
  if (!known) await makeDataFolder(disk, dir);
  const unlock = await lockFolder(dir);
  try {
    if (!known) await markDataFolder(disk, dir);
  } catch (error) {
    unlock();
    throw error;
  }
  const inodes = (): string =>
    ["lock", "format"].map((name) => disk.stat(join(dir, name))?.ino).join();
  let taken: string | undefined = inodes();
  return {
    isIntact: () => inodes() === taken,
    async upgrade(): Promise<void> {
      if (!known || format === FORMAT_VERSION) return;
      await markDataFolder(disk, dir).finally(() => {
        taken = inodes();
      });
      format = FORMAT_VERSION;
    },
    release(): void {
      taken = undefined;
      unlock();
    },
  };
}

/** The one writer of a data folder: commits, checkpoints, and the freeing of segments. */
export class FolderWriter {
  readonly folder: DataFolder;
  readonly ledger: LedgerState;
  readonly #logMutex = new Mutex();
  readonly #checkpointMutex = new Mutex();
  readonly #commitMemory: Buffer = Buffer.allocUnsafeSlow(COMMIT_BYTES_KEPT);
  #lock: FolderLock;
  #saved = "";

  private constructor(folder: DataFolder, lock: FolderLock) {
    this.folder = folder;
    this.ledger = folder.ledger;
    this.#lock = lock;
  }

  static async open(dir: string, machine: Platform): Promise<FolderWriter> {
    const lock = await takeFolder(machine.disk, dir);
    const folder = new DataFolder(dir, machine);
    try {
      await folder.load(true);
      folder.deadLetters.recover(folder.ledger);
      return new FolderWriter(folder, lock);
    } catch (error) {
      folder.deadLetters.close();
      lock.release();
      throw error;
    }
  }

  /** Precedes each write of Records, so it also restores what an operator has deleted meanwhile. */
  storeSchemas(schemas: Iterable<Schema | undefined>): Promise<void> {
    return this.#logMutex.runExclusive(async () => {
      if (this.#saved === "" || !this.#lock.isIntact()) await this.checkpoint();
      await this.folder.schemas.restoreDeleted();
      for (const schema of schemas) if (schema) await this.folder.schemas.put(schema);
    });
  }

  async storeSchemasOf(records: readonly (readonly RoutedRecord[])[]): Promise<void> {
    const schemas = new Set<Schema | undefined>();
    for (const list of records) forEachStretch(list, ({ schema }) => schemas.add(schema));
    if (schemas.size > 0) await this.storeSchemas(schemas);
  }

  /**
   * Makes the changes durable, then enters them in the Ledger; after a failure, neither. Changes
   * without Records write no block, so they are durable only after a `checkpoint`.
   */
  async commit(changes: readonly Change[], policy: CommitPolicy): Promise<readonly LaneWrite[]> {
    await this.storeSchemasOf(changes.flatMap(listsOf));
    const filled = changes.filter((change) => listsOf(change).length > 0);
    const compresses = filled.some((change) => isWorthCompressing(change, policy));
    const compressor = compresses ? new Compressor(await loadZstd()) : undefined;
    return this.#logMutex.runExclusive(async () => {
      // Not at the start, so that an older folder on a full disk can still drain.
      if (filled.length > 0) await this.#lock.upgrade();
      const { commit, writes } = encodeCommit(this.ledger, changes, {
        moment: this.folder.moment(),
        memory: this.#commitMemory,
        segmentBytes: (lane) => (policy.startsSegment?.(lane) ? 0 : policy.segmentBytes(lane)),
        compressor,
      });
      // A failed commit has left its number free, and recovery must not take the two for one.
      if (writes.length > 0) for (const lane of this.ledger.lanes) await lane.cutAbandoned();
      const results = await Promise.allSettled(
        writes.map(({ lane, pieces, channels }) => lane.write(pieces, channels)),
      );
      const failure = results.find((result) => result.status === "rejected");
      if (failure) {
        // What a failed fsync covered may be gone even if the next succeeds, so it is written anew.
        for (const { lane } of writes) await lane.abandon();
        throw failure.reason;
      }
      for (const { lane, size, blocks } of writes) {
        for (const state of this.ledger.destinations) {
          if (state.pendingIn(lane) === 0) state.seek(lane.id, lane.end);
        }
        lane.advance(size);
        if (this.ledger.history) this.folder.index.add(lane.activeSegment as Segment, blocks);
      }
      this.ledger.apply(commit);
      return writes;
    });
  }

  /** Makes the Ledger durable as it is now. It writes nothing if that has not changed. */
  checkpoint(): Promise<void> {
    return this.#checkpointMutex.runExclusive(async () => {
      if (JSON.stringify(this.ledger) !== this.#saved || !this.#lock.isIntact()) await this.#save();
    });
  }

  /** Fills both slots, so that either can be lost, and that neither has to grow on a full disk. */
  checkpointBoth(): Promise<void> {
    return this.#checkpointMutex.runExclusive(async () => {
      await this.#save();
      await this.#save();
    });
  }

  async #save(): Promise<void> {
    if (!this.#lock.isIntact()) {
      // An operator may delete the data folder to free the disk.
      this.#saved = "";
      this.#lock.release();
      this.#lock = await takeFolder(this.folder.platform.disk, this.folder.dir);
    }
    this.ledger.moment = this.folder.moment();
    const json = JSON.stringify(this.ledger);
    await this.folder.slots.write(json);
    this.#saved = json;
  }

  /** The segments that have Records which the Destination has yet to get, oldest first. */
  backlogOf(state: DestinationState, lane: Lane): Segment[] {
    const { consumed } = state.cursor(lane.id);
    return lane.segments.filter((_, index) => lane.holds(index, state.key, consumed));
  }

  #delivered(lane: Lane): Segment[] {
    const pending = new Set(this.ledger.destinations.flatMap((one) => this.backlogOf(one, lane)));
    return lane.segments.filter((segment) => !pending.has(segment));
  }

  #isHeld(lane: Lane, segment: Segment): boolean {
    const holds = [...this.ledger.holds.values()];
    return holds.some((hold) => hold.lane === lane.id && hold.offset < segment.end);
  }

  /** The segments that a hold needs, and no cursor. */
  onlyHeld(lane: Lane): Segment[] {
    return this.#delivered(lane).filter((segment) => this.#isHeld(lane, segment));
  }

  /** The segments that the history needs, and no cursor and no hold. */
  onlyKept(lane: Lane): Segment[] {
    if (!this.ledger.history) return [];
    return this.#delivered(lane).filter(
      (one) => this.folder.isKept(one) && !this.#isHeld(lane, one),
    );
  }

  /** The segments that nothing needs. `active` includes the one being written. */
  unneeded(lane: Lane, { active }: { active: boolean }): Segment[] {
    return this.#delivered(lane).filter(
      (segment) =>
        (active || segment !== lane.activeSegment) &&
        !this.#isHeld(lane, segment) &&
        !this.folder.isKept(segment),
    );
  }

  /** Frees the unneeded segments. The one being written stays, unless its space is needed. */
  async free(lane: Lane, which: { active: boolean }): Promise<void> {
    const candidates = this.unneeded(lane, which).map((segment) => ({ segment, end: segment.end }));
    if (candidates.length === 0) return;
    // With older cursors, a crash would make the missing segments look like damage.
    await this.checkpoint();
    await this.#logMutex.runExclusive(async () => {
      for (const { segment, end } of candidates) if (segment.end === end) await lane.free(segment);
    });
  }

  /** Ends the lane's segment, so that no commit adds to it. */
  seal(lane: Lane): Promise<void> {
    return this.#logMutex.runExclusive(() => lane.seal());
  }

  /** Deletes finished segments that only the history has kept. */
  async remove(segments: readonly { lane: Lane; segment: Segment }[]): Promise<void> {
    await this.checkpoint().catch((error) => {
      // Where no cursor is concerned, a disk without a free byte must still get its space back.
      if (segments.some(({ lane }) => Object.keys(lane.routed).length > 0)) throw error;
    });
    // No write can concern them, so no commit has to wait for this.
    for (const { lane, segment } of segments) await lane.free(segment);
  }

  /** Calls must not overlap. */
  saveIndex(): Promise<void> {
    const { lanes } = this.ledger;
    const open = new Set(lanes.flatMap(({ activeSegment }) => activeSegment ?? []));
    return this.folder.index.save(
      lanes.flatMap(({ segments }) => segments),
      open,
    );
  }

  /** Moves the holds past the oldest segment that only they keep. False when there is none. */
  yieldHolds(lane: Lane): boolean {
    const [segment] = this.onlyHeld(lane);
    if (!segment) return false;
    for (const [name, hold] of this.ledger.holds) {
      if (hold.lane !== lane.id || hold.offset >= segment.end) continue;
      this.ledger.holds.set(name, { ...hold, offset: segment.end });
    }
    return true;
  }

  /** Moves the Destination's cursor past the oldest segment of its backlog. */
  evictOldest(state: DestinationState, lane: Lane, cause: string): void {
    const index = lane.segments.indexOf(this.backlogOf(state, lane)[0] as Segment);
    state.evictUpTo(lane.id, countOf(lane.after(index), state.key), cause);
  }

  async close(): Promise<void> {
    try {
      await this.checkpointBoth();
      for (const lane of this.ledger.lanes) await this.free(lane, { active: true });
      for (const lane of this.ledger.lanes) await this.seal(lane);
      // The next start reads from the segments what the index lacks.
      if (this.ledger.history) await this.saveIndex().catch(() => undefined);
    } finally {
      await this.release();
    }
  }

  /** Lets go of the folder without a checkpoint. */
  async release(): Promise<void> {
    const { lanes } = this.ledger;
    await this.#logMutex.runExclusive(() => Promise.allSettled(lanes.map((lane) => lane.close())));
    this.folder.deadLetters.close();
    this.#lock.release();
  }
}
