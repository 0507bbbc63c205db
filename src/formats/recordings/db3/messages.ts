/** Divides the `messages` table of a bag into spans of pages, and reads them. */
import { RECORD_BYTES_MAX } from "../../../record/record.js";
import {
  DamageError,
  damageOf,
  SPAN_BYTES,
  type Span,
  type StoredMessage,
  TOO_LARGE,
  widen,
} from "../recording.js";
import type { Pages } from "./pages.js";
import {
  type Cell,
  leafCell,
  PageType,
  readTreePage,
  rowValues,
  type TreePage,
  wholeRow,
} from "./rows.js";
import { leavesOf, type PageReport, type RowRange } from "./tables.js";

/** The header of a row of `messages`, its topic and its time. */
const ROW_HEAD_BYTES_MAX = 32;

/** Pages whose rows follow one another. */
export interface PageSpan extends Span {
  startTime: bigint;
  endTime: bigint;
  length: number;
  last: number;
  readonly pages: number[];
  readonly channelIds: number[];
  /** A damaged page is a span of its own, so that a false row id on it hides no later row. */
  readonly isIntact: boolean;
}

interface MessageRow extends Cell {
  readonly channelId: number;
  readonly time: bigint;
  /** Cut, when the row runs on to other pages. */
  readonly data: Buffer;
}

/** Every version of rosbag2 has the columns `id`, `topic_id`, `timestamp` and `data`. */
function messageRow(cell: Cell): MessageRow {
  const { rowId, size, local, overflow } = cell;
  const [id, topicId, time, data] = rowValues(local, size);
  if (id !== null || typeof topicId !== "bigint" || typeof time !== "bigint") {
    throw new DamageError("a row is no message");
  }
  if (!(data instanceof Buffer)) throw new DamageError("a row has no data");
  return { rowId, size, local, overflow, channelId: Number(topicId), time, data };
}

/** The intact rows. Their ids rise within the range, so no two messages get the same serial. */
function rowsOf(
  pages: Pages,
  { bytes, cells }: TreePage,
  range: RowRange,
  onDamage: (cause: string) => void,
): MessageRow[] {
  const rows: MessageRow[] = [];
  for (const at of cells) {
    try {
      const row = messageRow(leafCell(pages, bytes, at));
      if (row.rowId <= (rows.at(-1)?.rowId ?? range.after) || row.rowId > range.last) {
        throw new DamageError("its rows are out of order");
      }
      rows.push(row);
    } catch (error) {
      onDamage(damageOf(error));
    }
  }
  return rows;
}

/** Adds a page to the last span if the page continues that span and fits, or else to a new span. */
function addPage(spans: PageSpan[], page: number, rows: MessageRow[], isIntact: boolean): void {
  const [first] = rows;
  if (!first) return;
  let span = spans.at(-1);
  if (!isIntact || !span?.isIntact || span.length >= SPAN_BYTES || span.last + 1 !== first.rowId) {
    const times = { startTime: first.time, endTime: first.time };
    span = {
      ...times,
      firstSerial: first.rowId,
      last: 0,
      length: 0,
      pages: [],
      channelIds: [],
      isIntact,
    };
    spans.push(span);
  }
  span.pages.push(page);
  for (const { time, size, rowId, channelId } of rows) {
    if (!span.channelIds.includes(channelId)) span.channelIds.push(channelId);
    widen(span, time);
    span.length += size;
    span.last = rowId;
  }
}

/** Looks through the whole file for the leaves of the branches that are missing from the tree. */
async function findOrphans(pages: Pages, lost: readonly RowRange[]): Promise<PageSpan[]> {
  const spans: PageSpan[] = [];
  const anyRow: RowRange = { after: -1, last: Number.MAX_SAFE_INTEGER };
  for (let page = 2; page <= pages.count; page++) {
    if ((await pages.read(page))[0] !== PageType.tableLeaf) continue;
    let isIntact = true;
    const onDamage = (): void => {
      isIntact = false;
    };
    const leaf = await readTreePage(pages, page).catch((error) => void damageOf(error));
    const rows = leaf ? rowsOf(pages, leaf, anyRow, onDamage) : [];
    const [first = -1, last = -1] = [rows[0]?.rowId, rows.at(-1)?.rowId];
    if (last <= (rangeOf(lost, first)?.last ?? -1)) addPage(spans, page, rows, isIntact);
  }
  // A page that SQLite has freed can still hold a copy of rows that are on another.
  let taken = -1;
  return spans
    .sort((left, right) => left.firstSerial - right.firstSerial)
    .filter((span) => {
      if (span.firstSerial <= taken) return false;
      taken = span.last;
      return true;
    });
}

/** Finds the range that has the row. The ranges are in order. */
function rangeOf(ranges: readonly RowRange[], rowId: number): RowRange | undefined {
  let [low, high] = [0, ranges.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((ranges[middle]?.last ?? 0) < rowId) low = middle + 1;
    else high = middle;
  }
  const range = ranges[low];
  return range && range.after < rowId ? range : undefined;
}

export async function messageSpans(
  pages: Pages,
  root: number,
  report: PageReport,
): Promise<PageSpan[]> {
  const spans: PageSpan[] = [];
  const lost: RowRange[] = [];
  const leaves = leavesOf(pages, root, (branch, cause) => {
    lost.push(branch);
    report(branch.page, cause);
  });
  for await (const [branch, leaf] of leaves) {
    let isIntact = true;
    const rows = rowsOf(pages, leaf, branch, (cause) => {
      isIntact = false;
      report(branch.page, cause);
    });
    // The page may be an inner page that only looks like a leaf.
    if (rows.length === 0 && !isIntact) lost.push(branch);
    addPage(spans, branch.page, rows, isIntact);
  }
  return lost.length === 0 ? spans : spans.concat(await findOrphans(pages, lost));
}

async function payloadOf(pages: Pages, row: MessageRow): Promise<Buffer> {
  if (row.size > RECORD_BYTES_MAX + ROW_HEAD_BYTES_MAX) {
    throw new DamageError(`message ${row.rowId} is ${TOO_LARGE}`);
  }
  return messageRow({ ...row, local: await wholeRow(pages, row) }).data;
}

export async function readMessages(
  pages: Pages,
  span: PageSpan,
  report: PageReport,
): Promise<StoredMessage[]> {
  const messages: StoredMessage[] = [];
  let after = span.firstSerial - 1;
  for (const page of span.pages) {
    const leaf = await readTreePage(pages, page);
    for (const row of rowsOf(pages, leaf, { after, last: span.last }, (cause) =>
      report(page, cause),
    )) {
      const { channelId, time, rowId: serial } = row;
      after = serial;
      try {
        const payload = row.size === row.local.length ? row.data : await payloadOf(pages, row);
        messages.push({ channelId, time, serial, sequence: 0, publishTime: time, payload });
      } catch (error) {
        report(page, damageOf(error));
      }
    }
  }
  return messages;
}
