import { type Counts, plus } from "../../../record/ledger.js";
import { matchesTopic } from "../../../record/record.js";
import { type RoutedChannel, weightOf } from "../../../record/routed.js";
import { type Letter, recordOf } from "../../../storage/dead-letters.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import { LateDefinitions } from "../../../storage/late-definitions.js";
import type { LedgerState } from "../../../storage/ledger/ledger-state.js";
import type { Change } from "../../../storage/log/commit.js";
import type { DiskQuota } from "./disk-quota.js";

/** Every part that is given must match. */
export interface LetterFilter {
  readonly ids?: readonly string[];
  /** The id of a Source or a Destination. */
  readonly owner?: string;
  /** A topic or a glob. */
  readonly topic?: string;
  readonly cause?: string;
}

export interface RetryResult {
  readonly requeued: number;
  /** The letters that stay parked, by why. */
  readonly left: Counts;
}

const COMMIT_BYTES: number = 1024 * 1024;

export function ownerIdOf(
  ledger: LedgerState,
  { role, owner }: Pick<Letter, "role" | "owner">,
): string {
  return role === "source" ? owner : ledger.destination(owner).id;
}

export function* lettersMatching(
  { ledger, deadLetters }: FolderWriter["folder"],
  { ids, owner, topic, cause }: LetterFilter,
): Generator<Letter> {
  const wanted = new Set(ids);
  for (const letter of deadLetters.letters()) {
    if (wanted.size > 0 && !wanted.has(letter.id)) continue;
    if (cause !== undefined && letter.cause !== cause) continue;
    if (owner !== undefined && ownerIdOf(ledger, letter) !== owner) continue;
    if (topic === undefined || matchesTopic(topic, letter.topic)) yield letter;
  }
}

function obstacleTo(
  ledger: LedgerState,
  letter: Letter,
  channel: RoutedChannel,
): string | undefined {
  if (channel.routes.length === 0 && !channel.kept) return "no Destination can take it";
  if (channel.schema?.text === null)
    return `there is still no definition of ${channel.schema.name}`;
  if (letter.role === "source")
    return letter.sequence > ledger.commit ? "not counted yet" : undefined;
  const state = ledger.destination(letter.owner);
  if (state.standing !== "configured") return `"${state.id}" is not in the configuration`;
  return letter.sequence >= state.cursor(letter.lane).consumed ? "still pending" : undefined;
}

/** The Ledger's side of putting the letter back: it is no longer dead. */
function entryFor({ role, owner, cause }: Letter, ticket: number): Partial<Change> {
  return role === "source"
    ? { source: owner, counts: { accepted: 1, dead: { [cause]: -1 } }, requeue: { ticket } }
    : { requeue: { ticket, destination: owner, causes: { [cause]: 1 } } };
}

/** The ticket ties the letters to their commit, so a crash neither loses nor doubles one. */
async function putBack(
  writer: FolderWriter,
  quota: DiskQuota,
  group: readonly (readonly [Letter, Change["records"]])[],
): Promise<void> {
  const { ledger, folder } = writer;
  const ticket = ledger.ticket + 1;
  const changes = group.map(([letter, records]) => {
    return { ...entryFor(letter, ticket), records, repeatable: true };
  });
  // The letters must be counted as dead on disk before that is undone.
  await writer.checkpoint();
  folder.deadLetters.issue(
    ticket,
    group.map(([letter]) => letter),
  );
  try {
    await writer.commit(changes, quota);
    await writer.checkpoint();
  } finally {
    folder.deadLetters.redeem(ledger.ticket);
  }
}

/** Puts dead letters back at the end of their lanes, with a definition that has come since. */
export async function requeue(
  writer: FolderWriter,
  quota: DiskQuota,
  filter: LetterFilter,
): Promise<RetryResult> {
  const { ledger, folder } = writer;
  const definitions = new LateDefinitions(folder.schemas);
  let group: [Letter, Change["records"]][] = [];
  let [bytes, requeued, left] = [0, 0, {} as Counts];
  for (const letter of lettersMatching(folder, filter)) {
    const record = await definitions.define(await recordOf(letter, folder.channels));
    const defined = record.channel;
    // The history has had the Record already, unless its Source parked it for another cause.
    const isNew = letter.role === "source" && letter.cause !== "type_hash";
    const channel = defined.kept && !isNew ? { ...defined, kept: false } : defined;
    const demand = {
      lane: ledger.lane(letter.lane),
      bytes: bytes + weightOf(record),
      destinations: new Set(channel.routes.map(({ destination }) => destination)),
      mayEvict: () => false,
    };
    const obstacle = obstacleTo(ledger, letter, channel) ?? (await quota.reserve(demand))?.reason;
    if (obstacle !== undefined) {
      left = plus(left, { [obstacle]: 1 });
      continue;
    }
    group.push([letter, [{ ...record, channel }]]);
    bytes += weightOf(record);
    requeued++;
    if (bytes < Math.min(COMMIT_BYTES, quota.segmentBytes(letter.lane))) continue;
    await putBack(writer, quota, group);
    [group, bytes] = [[], 0];
  }
  if (group.length > 0) await putBack(writer, quota, group);
  return { requeued, left };
}
