/**
 * What a start repairs. It reads the commits past the checkpoint from the log.
 *
 * - A torn write with no header is cut off, and so is a commit that had failed.
 * - If both checkpoints are lost, the counts are rebuilt, and all that is in the log is sent again.
 * - A dead letter that no checkpoint or commit has counted is removed, and its Record is tried anew.
 * - After a kill or a failed fsync, what is found may be in the page cache alone. So the last commit
 *   and the newer checkpoint are written again and synced before anything builds on them.
 */
import { join } from "node:path";
import { type Disk, unlessMissing } from "../disk.js";
import type { LedgerState } from "../ledger/ledger-state.js";
import type { Commit } from "./block.js";
import { type Lane, type Segment, segmentNames } from "./lane.js";
import type { LogIndex } from "./log-index.js";
import { type Extent, scanSegment } from "./scan.js";

interface Found extends Extent {
  readonly commit: Commit;
  readonly intact: boolean;
  readonly segment: Segment;
}

interface Tail {
  /** The blocks of the last commit that counts. */
  readonly last: readonly Found[];
  /** Those that do not count, and must not be read later. */
  readonly unwanted: readonly Found[];
  /** Where the last block ends in each segment. Undefined if a commit that counts lacks a block. */
  readonly ends: ReadonlyMap<Segment, number> | undefined;
}

async function* blocksPastCheckpoint(disk: Disk, lane: Lane): AsyncGenerator<Found> {
  for (const segment of lane.segments) {
    for await (const { header, start, end, body } of scanSegment(disk, segment, lane.end)) {
      yield { commit: header.commit, intact: (await body()) !== undefined, segment, start, end };
    }
  }
}

/** The blocks of each commit past the checkpoint, gathered from all lanes, in order. */
async function* commitsPastCheckpoint(disk: Disk, lanes: Lane[]): AsyncGenerator<Found[]> {
  const readers = lanes.map((lane) => blocksPastCheckpoint(disk, lane));
  const heads = await Promise.all(readers.map((reader) => reader.next()));
  const numberOf = (head?: IteratorResult<Found>): number =>
    head?.value?.commit.number ?? Number.POSITIVE_INFINITY;
  while (heads.some((head) => !head.done)) {
    const number = Math.min(...heads.map(numberOf));
    const blocks: Found[] = [];
    for (const [index, reader] of readers.entries()) {
      while (numberOf(heads[index]) === number) {
        blocks.push(heads[index]?.value);
        heads[index] = await reader.next();
      }
    }
    yield blocks;
  }
}

/**
 * Only the last commit can have been cut short. If its Source will read it again, it is taken
 * back whole. Any other keeps what is intact, and the running counts show what is not.
 */
async function applyCommits(disk: Disk, ledger: LedgerState): Promise<Tail> {
  const failed: Found[] = [];
  const ends = new Map<Segment, number>();
  let last: Found[] = [];
  let isWhole = true;
  const apply = (): void => {
    const commit = last[0]?.commit;
    if (!commit) return;
    isWhole &&= commit.number === ledger.commit + 1 && last.length === commit.blocks;
    ledger.apply(commit);
  };
  for await (const blocks of commitsPastCheckpoint(disk, ledger.lanes)) {
    for (const { segment, end } of blocks) ends.set(segment, end);
    if ((blocks[0]?.commit.number ?? 0) <= (last[0]?.commit.number ?? ledger.commit)) {
      // A commit that failed and could not be cut off. Its number has gone to another.
      for (const block of blocks) failed.push(block);
      continue;
    }
    apply();
    last = blocks;
  }
  const commit = last[0]?.commit;
  const intact = last.filter((block) => block.intact).length;
  if (commit?.repeatable && intact < commit.blocks) {
    isWhole &&= commit.number === ledger.commit + 1;
    return { last: [], unwanted: [...failed, ...last], ends: isWhole ? ends : undefined };
  }
  apply();
  return { last, unwanted: failed, ends: isWhole ? ends : undefined };
}

/** Brings the Ledger from its checkpoint to the end of the log. Only a writer changes files. */
export async function recover(
  disk: Disk,
  dataDir: string,
  ledger: LedgerState,
  index: LogIndex,
  writer: boolean,
): Promise<void> {
  const logDir = join(dataDir, "log");
  for (const name of (await unlessMissing(disk.list(logDir))) ?? []) {
    if (name.startsWith(".")) continue;
    if ((await segmentNames(disk, join(logDir, name))).length > 0) ledger.lane(name);
  }
  for (const lane of ledger.lanes) await lane.findSegments();
  const checkpointed = new Map(ledger.lanes.map((lane) => [lane, lane.end]));
  const { last, unwanted, ends } = await applyCommits(disk, ledger);
  if (writer) {
    for (const { segment, start } of unwanted) segment.end = Math.min(segment.end, start);
  }
  for (const lane of ledger.lanes) {
    const recent = lane.segments.filter((segment) => segment.end >= lane.end);
    const newest = recent.at(-1);
    // Bytes with no header after whole commits are a torn write, and would later look like damage.
    if (writer && ends && newest) {
      const reached = Math.max(ends.get(newest) ?? newest.start, checkpointed.get(lane) ?? 0);
      newest.end = Math.min(newest.end, reached);
    }
    const own = last.filter(({ segment }) => recent.includes(segment));
    if (writer) await lane.makeDurable(recent, own);
    lane.end = Math.max(lane.end, recent.at(-1)?.end ?? 0);
    await lane.countSegments((segment) => index.of(segment)?.before);
  }
}
