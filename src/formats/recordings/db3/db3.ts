/** A rosbag2 database: the tables `topics`, `messages` and, since Iron, `message_definitions`. */
import { stat } from "node:fs/promises";
import type { Schema } from "../../../record/record.js";
import { FaultList } from "../faults.js";
import { InputFile } from "../input-file.js";
import {
  type Contents,
  cutShort,
  damageOf,
  type Layout,
  type RecordedChannel,
  RefusedFileError,
  type Report,
  type ResolveSchema,
  TIME_MAX,
  unreadableContents,
  withLeadingSlash,
} from "../recording.js";
import { messageSpans, type PageSpan, readMessages } from "./messages.js";
import { FILE_HEADER_BYTES, openPages, type Pages } from "./pages.js";
import { lowestKey, type PageReport, readRows } from "./tables.js";

/** The page of SQLite's own table of tables. */
const SCHEMA_ROOT = 1;

interface Bag {
  readonly pages: Pages;
  readonly channels: readonly RecordedChannel[];
  /** The first pages of the tables and indexes, by name. */
  readonly roots: ReadonlyMap<string, number>;
}

/** A cut is reported once, not again for each of the many pages that it affects. */
function pageReport(pages: Pages, report: Report): PageReport {
  return (page, cause) => {
    if (pages.cutOffset !== undefined) return;
    report(`the page at offset ${pages.offsetOf(page)} cannot be read in full: ${cause}`);
  };
}

async function readBag(pages: Pages, resolve: ResolveSchema, report: PageReport): Promise<Bag> {
  const roots = new Map<string, number>();
  for (const { values } of await readRows(pages, SCHEMA_ROOT, report)) {
    roots.set(String(values[1]), Number(values[3]));
  }
  const textsOf = async (table: string): Promise<(readonly [number, string[]])[]> => {
    const root = roots.get(table);
    const rows = root === undefined ? [] : await readRows(pages, root, report);
    return rows.map(({ rowId, values }) => [rowId, values.map((value) => String(value ?? ""))]);
  };
  // Bags name their release since an update of Humble.
  const distro = (await textsOf("schema"))[0]?.[1][1];
  const release = { name: distro || "humble", isStated: !!distro };
  const schemas = new Map<string, Schema>();
  for (const [, [, name = "", encoding = "", text = ""]] of await textsOf("message_definitions")) {
    schemas.set(name, { name, encoding, text });
  }
  const channels = (await textsOf("topics")).map(([id, texts]): RecordedChannel => {
    const [, recordedTopic = "", name = "", encoding = "", qosProfiles] = texts;
    // The definition for an event or for feedback is stored under the name of its service or action.
    const stored =
      schemas.get(name) ?? schemas.get(name.replace(/(\/(?:srv|action)\/[^_]+)_.*/, "$1"));
    const schema = resolve({ encoding: "", text: "", ...stored, name }, release);
    return {
      id,
      topic: withLeadingSlash(recordedTopic),
      recordedTopic,
      encoding,
      schema,
      qosProfiles,
    };
  });
  return { pages, channels, roots };
}

async function layOut(bag: Bag, report: Report): Promise<Layout<PageSpan>> {
  const { pages, channels, roots } = bag;
  const byId = new Map(channels.map((channel) => [channel.id, channel]));
  const onPage = pageReport(pages, report);
  return {
    // Without its root, the whole table is one lost branch, and its pages are searched for.
    spans: await messageSpans(pages, roots.get("messages") ?? 0, onPage),
    channel: (id) => byId.get(id),
    load: (span, onFault = report) => readMessages(pages, span, pageReport(pages, onFault)),
    describe: (span) => `the rows from offset ${pages.offsetOf(span.pages[0] ?? 1)}`,
  };
}

async function findJournal(file: InputFile): Promise<InputFile | undefined> {
  const path = `${file.path}-wal`;
  const size = (await stat(path).catch(() => undefined))?.size;
  return size ? new InputFile(path, size) : undefined;
}

export async function openDb3(file: InputFile, resolve: ResolveSchema): Promise<Contents> {
  if (file.size < FILE_HEADER_BYTES) return unreadableContents(cutShort(file.size));
  const journal = await findJournal(file);
  const faults = new FaultList();
  const remember: Report = (fault) => void faults.add(fault);
  try {
    const pages = await openPages(file, journal);
    if (pages.cutOffset !== undefined) remember(cutShort(pages.cutOffset));
    const bag = await readBag(pages, resolve, pageReport(pages, remember));
    if (faults.all.length === 0 && !(bag.roots.has("topics") && bag.roots.has("messages"))) {
      throw new RefusedFileError(
        `${file.path} is a SQLite database without the tables of a rosbag2 recording; ` +
          "give a .db3 file that `ros2 bag record` wrote",
      );
    }
    return {
      channels: bag.channels,
      // Not knowing costs only memory: the file's turn comes at once.
      startTime: (await lowestKey(pages, bag.roots.get("timestamp_idx") ?? 0)) ?? -TIME_MAX,
      growsInPlace: true,
      journal,
      layOut(report: Report): Promise<Layout> {
        for (const fault of faults.all) report(fault);
        return layOut(bag, report);
      },
    };
  } catch (error) {
    return unreadableContents(`the header at offset 0 cannot be read: ${damageOf(error)}`);
  } finally {
    await journal?.close();
  }
}
