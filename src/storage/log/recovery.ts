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
  let last: Found[] = [];
  for await (const blocks of commitsPastCheckpoint(disk, ledger.lanes)) {
    if ((blocks[0]?.commit.number ?? 0) <= (last[0]?.commit.number ?? ledger.commit)) {
      // A commit that failed and could not be cut off. Its number has gone to another.
      for (const block of blocks) failed.push(block);
      continue;
    }
    if (last[0]) ledger.apply(last[0].commit);
    last = blocks;
  }
  const commit = last[0]?.commit;
  const intact = last.filter((block) => block.intact).length;
  if (commit?.repeatable && intact < commit.blocks) {
    return { last: [], unwanted: [...failed, ...last] };
  }
  if (commit) ledger.apply(commit);
  return { last, unwanted: failed };
}

/** Brings the books from their checkpoint to the end of the log. Only a writer changes files. */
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
  const { last, unwanted } = await applyCommits(disk, ledger);
  if (writer) {
    for (const { segment, start } of unwanted) segment.end = Math.min(segment.end, start);
  }
  for (const lane of ledger.lanes) {
    const recent = lane.segments.filter((segment) => segment.end >= lane.end);
    const own = last.filter(({ segment }) => recent.includes(segment));
    if (writer) await lane.makeDurable(recent, own);
    lane.end = Math.max(lane.end, recent.at(-1)?.end ?? 0);
    await lane.countSegments((segment) => index.of(segment)?.before);
  }
}
