import { plus, type Tally } from "../../../record/counts.js";
import { type RoutedChannel, weightOf } from "../../../record/routed.js";
import { matchesTopic } from "../../../record/topic.js";
import { type Letter, recordOf } from "../../../storage/dead-letters.js";
import type { FolderWriter } from "../../../storage/folder-writer.js";
import type { Books } from "../../../storage/ledger/ledger-state.js";
import type { Change } from "../../../storage/log/commit.js";
import type { Room } from "./disk-quota.js";

/** Every part that is given must match. */
export interface LetterFilter {
  readonly ids?: readonly string[];
  /** The id of a Source or a Destination. */
  readonly owner?: string;
  /** A topic or a glob. */
  readonly topic?: string;
}

export interface RetryResult {
  readonly requeued: number;
  /** The letters that stay parked, by why. */
  readonly left: Tally;
}

const COMMIT_BYTES: number = 1024 * 1024;

export function ownerIdOf(books: Books, { role, owner }: Letter): string {
  return role === "source" ? owner : books.account(owner).id;
}

export function* lettersMatching(
  { books, deadLetters }: FolderWriter["folder"],
  { ids, owner, topic }: LetterFilter,
): Generator<Letter> {
  const wanted = new Set(ids);
  for (const letter of deadLetters.letters()) {
    if (wanted.size > 0 && !wanted.has(letter.id)) continue;
    if (owner !== undefined && ownerIdOf(books, letter) !== owner) continue;
    if (topic === undefined || matchesTopic(topic, letter.topic)) yield letter;
  }
}

function obstacleTo(books: Books, letter: Letter, channel: RoutedChannel): string | undefined {
  if (channel.routes.length === 0) return "no Destination can take it";
  if (channel.schema?.text === null)
    return `there is still no definition of ${channel.schema.name}`;
  if (letter.role === "source")
    return letter.sequence > books.commit ? "not counted yet" : undefined;
  const account = books.account(letter.owner);
  if (account.standing !== "configured") return `"${account.id}" is not in the configuration`;
  return letter.sequence >= account.cursor(letter.lane).consumed ? "still pending" : undefined;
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
  room: Room,
  group: readonly (readonly [Letter, Change["records"]])[],
): Promise<void> {
  const { books, folder } = writer;
  const ticket = books.ticket + 1;
  const changes = group.map(([letter, records]) => {
    return { ...entryFor(letter, ticket), records, repeatable: true };
  });
  // They must be counted as dead on disk before that is undone.
  await writer.checkpoint();
  folder.deadLetters.issue(
    ticket,
    group.map(([letter]) => letter),
  );
  try {
    await writer.commit(changes, room.segmentBytes);
    await writer.checkpoint();
  } finally {
    folder.deadLetters.redeem(books.ticket);
  }
}

/** Puts dead letters back at the end of their lanes, with a definition that has come since. */
export async function requeue(
  writer: FolderWriter,
  room: Room,
  filter: LetterFilter,
): Promise<RetryResult> {
  const { books, folder } = writer;
  const mended = new Map<string, RoutedChannel>();
  let group: [Letter, Change["records"]][] = [];
  let [bytes, requeued, left] = [0, 0, {} as Tally];
  for (const letter of lettersMatching(folder, filter)) {
    const record = await recordOf(letter, folder.channels);
    const channel = mended.get(letter.channel) ?? (await folder.withDefinition(record.channel));
    mended.set(letter.channel, channel);
    const demand = {
      lane: books.lane(letter.lane),
      bytes: bytes + weightOf(record),
      destinations: new Set(channel.routes.map(({ destination }) => destination)),
      mayEvict: () => false,
    };
    const obstacle = obstacleTo(books, letter, channel) ?? (await room.make(demand))?.reason;
    if (obstacle !== undefined) {
      left = plus(left, { [obstacle]: 1 });
      continue;
    }
    group.push([letter, [{ ...record, channel }]]);
    bytes += weightOf(record);
    requeued++;
    if (bytes < Math.min(COMMIT_BYTES, room.segmentBytes(letter.lane))) continue;
    await putBack(writer, room, group);
    [group, bytes] = [[], 0];
  }
  if (group.length > 0) await putBack(writer, room, group);
  return { requeued, left };
}
