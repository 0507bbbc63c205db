import { FaultList } from "../faults.js";
import type { InputFile } from "../input-file.js";
import {
  type Contents,
  earliest,
  type Layout,
  type Report,
  type ResolveSchema,
} from "../recording.js";
import type { Catalog } from "./catalog.js";
import { describeExtent, type McapSpan, readExtent } from "./chunk.js";
import { scanSpans } from "./scan.js";
import { readSummary, type Summary } from "./summary.js";

function layoutOf(
  file: InputFile,
  catalog: Catalog,
  spans: readonly McapSpan[],
  report: Report,
): Layout<McapSpan> {
  return {
    spans,
    channel: (id) => catalog.channel(id),
    describe: describeExtent,
    load: (span, onFault = report) => readExtent(file, span, onFault),
  };
}

/** The earliest log time, if the summary tells it and repeats every definition. Both are optional. */
function summarizedStart({ catalog, chunks, statistics }: Summary): bigint | undefined {
  const isKnown = (id: number): boolean => catalog.isComplete(id);
  const { channelIds } = catalog;
  const hasAll = statistics
    ? channelIds.length >= statistics.channelCount
    : chunks.length > 0 && chunks.every((chunk) => chunk.channelIds);
  const indexed = chunks.every((chunk) => chunk.channelIds?.every(isKnown) ?? true);
  if (!hasAll || !indexed || !channelIds.every(isKnown)) return undefined;
  return earliest([...chunks, ...(statistics ? [statistics] : [])].map((part) => part.startTime));
}

/** Keeps no index: it is read again when the file's turn comes. */
function summarizedContents(
  file: InputFile,
  resolve: ResolveSchema,
  known: Omit<Contents, "layOut">,
): Contents {
  return {
    ...known,
    async layOut(report: Report): Promise<Layout> {
      const summary = await readSummary(file, resolve, report);
      const { spans } = await scanSpans(file, summary, report);
      return layoutOf(file, summary.catalog, spans, report);
    },
  };
}

/** Reads only the summary, or the whole file when that does not tell enough. */
export async function openMcap(file: InputFile, resolve: ResolveSchema): Promise<Contents> {
  const faults = new FaultList();
  const remember: Report = (fault) => void faults.add(fault);
  const summary = await readSummary(file, resolve, remember);
  const { catalog } = summary;
  const startTime = summarizedStart(summary);
  if (startTime !== undefined) {
    return summarizedContents(file, resolve, { channels: catalog.channels(), startTime });
  }
  const { spans, cutSerial } = await scanSpans(file, { ...summary, chunks: [] }, remember);
  return {
    channels: catalog.channels(),
    startTime: earliest(spans.map((span) => span.startTime)),
    cutSerial,
    async layOut(report: Report): Promise<Layout> {
      for (const fault of faults.all) report(fault);
      return layoutOf(file, catalog, spans, report);
    },
  };
}
