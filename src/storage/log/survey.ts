import { type Counts, countOf } from "../../record/ledger.js";
import { type Disk, unlessMissing } from "../disk.js";
import type { LedgerState } from "../ledger/ledger-state.js";
import type { SchemaStore } from "../schemas.js";
import { ChannelReader } from "./channels.js";
import type { Lane } from "./lane.js";
import { BlockReader, type Extent, type SegmentFile, scanSegment } from "./scan.js";

interface SegmentSurvey {
  readonly file: string;
  readonly bytes: number;
  readonly blocks: number;
  readonly records: number;
  /** The earliest and the latest Record time, in decimal nanoseconds. */
  readonly times?: readonly [string, string];
}

interface Damage {
  readonly file: string;
  /** In the file. */
  readonly offset: number;
  readonly bytes: number;
  readonly cause: string;
}

interface LaneSurvey {
  readonly lane: string;
  readonly segments: readonly SegmentSurvey[];
  /** By Destination. */
  readonly pending: Counts;
  /** By Destination: pending Records that cannot be read, and will count as `dead`. */
  readonly lost: Counts;
}

export interface Survey {
  readonly lanes: readonly LaneSurvey[];
  readonly damage: readonly Damage[];
}

/** For each Destination, the numbers of its Records that no intact block has. */
class Holes {
  readonly #reached = new Map<string, number>();
  readonly #holes = new Map<string, Extent[]>();

  pass(before: Counts, after: Counts): void {
    for (const [key, reached] of Object.entries(after)) {
      const hole = { start: this.#reached.get(key) ?? 0, end: countOf(before, key) };
      if (hole.end > hole.start) this.#holes.set(key, [...(this.#holes.get(key) ?? []), hole]);
      this.#reached.set(key, Math.max(reached, hole.start));
    }
  }

  countFrom(key: string, consumed: number): number {
    const sizeOf = ({ start, end }: Extent): number => Math.max(0, end - Math.max(start, consumed));
    return (this.#holes.get(key) ?? []).reduce((count, hole) => count + sizeOf(hole), 0);
  }
}

async function surveySegment(
  disk: Disk,
  segment: SegmentFile,
  holes: Holes,
  reader: BlockReader,
): Promise<SegmentSurvey & { damage: Damage[] }> {
  const damage: Damage[] = [];
  let [reached, blocks, records] = [segment.start, 0, 0];
  let times: SegmentSurvey["times"];
  const damagedUpTo = (end: number, cause: string): void => {
    const offset = reached - segment.start;
    if (end > reached) damage.push({ file: segment.path, offset, bytes: end - reached, cause });
  };
  for await (const block of scanSegment(disk, segment)) {
    if (!(await reader.read(segment, block))) continue;
    const { header, start, end } = block;
    damagedUpTo(start, "a damaged block");
    holes.pass(header.before, header.after);
    const [earliest, latest] = times ?? header.times;
    times = [
      BigInt(header.times[0]) < BigInt(earliest) ? header.times[0] : earliest,
      BigInt(header.times[1]) > BigInt(latest) ? header.times[1] : latest,
    ];
    [reached, blocks, records] = [end, blocks + 1, records + header.records];
  }
  damagedUpTo(segment.end, "a torn or damaged tail");
  return { file: segment.path, bytes: segment.end - segment.start, blocks, records, times, damage };
}

async function surveyLane(
  disk: Disk,
  ledger: LedgerState,
  lane: Lane,
  reader: BlockReader,
): Promise<Survey> {
  const { routed } = lane;
  const holes = new Holes();
  const found = [];
  for (const segment of lane.segments.map((live) => ({ ...live }))) {
    const survey = await surveySegment(disk, segment, holes, reader);
    // A running engine may have freed it meanwhile. The file goes before the lane's list has heard.
    const file = await unlessMissing(disk.open(segment.path, "r"));
    await file?.close();
    if (file) found.push(survey);
  }
  holes.pass(routed, routed);
  const byDestination = (count: (key: string, consumed: number) => number): Counts =>
    Object.fromEntries(
      ledger.destinations
        .map((state) => [state.id, count(state.key, state.cursor(lane.id).consumed)] as const)
        .filter(([, records]) => records > 0),
    );
  const survey: LaneSurvey = {
    lane: lane.id,
    segments: found.map(({ damage: _, ...segment }) => segment),
    pending: byDestination((key, consumed) => countOf(routed, key) - consumed),
    lost: byDestination((key, consumed) => holes.countFrom(key, consumed)),
  };
  return { lanes: [survey], damage: found.flatMap((segment) => segment.damage) };
}

/** Reads every block and schema, and checks it against its checksum. */
export async function surveyLog(
  disk: Disk,
  ledger: LedgerState,
  schemas: SchemaStore,
): Promise<Survey> {
  const surveys: Survey[] = [];
  const reader = new BlockReader(disk, new ChannelReader(schemas));
  for (const lane of ledger.lanes) surveys.push(await surveyLane(disk, ledger, lane, reader));
  const damage = surveys.flatMap((survey) => survey.damage);
  for (const id of await schemas.ids()) {
    if (await schemas.get(id)) continue;
    damage.push({ file: schemas.pathOf(id), offset: 0, bytes: 0, cause: "a damaged schema" });
  }
  return { lanes: surveys.flatMap((survey) => survey.lanes), damage };
}
