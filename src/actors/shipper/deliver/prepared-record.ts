import { codecFor } from "../../../formats/payload.js";
import { RecordView } from "../../../formats/record-view.js";
import type { Destination } from "../../../plugins/api/destination.js";
import type { Dataset } from "../../../plugins/datasets/dataset.js";
import type { DcRecord } from "../../../record/record.js";
import type { ParkedRecord, Route, RoutedRecord } from "../../../record/routed.js";
import type { JsonShape } from "../../../record/shape.js";
import { messageOf } from "../../../support/errors.js";
import { redact } from "../../../support/redact.js";

/** A Record made ready for one Destination. */
export interface PreparedRecord {
  readonly record: RoutedRecord;
  /** The Record itself, its rows, or both. */
  readonly views: readonly DcRecord[];
  /** Set when some of them could not be made. */
  readonly parked?: ParkedRecord;
}

export interface PrepareDeps {
  /** The Destination's name in a Route. */
  readonly key: string;
  readonly destination: Destination;
  readonly isBuiltIn: boolean;
  readonly shape: JsonShape;
  readonly datasets: ReadonlyMap<string, Dataset>;
}

function decodes({ channel, payload }: RoutedRecord): boolean {
  try {
    codecFor(channel).decode(payload);
    return true;
  } catch {
    return false;
  }
}

/** The letter keeps only that route, so a retry repeats nothing that has arrived. */
function letterFor(
  record: RoutedRecord,
  route: Route,
  cause: string,
  error: unknown,
): ParkedRecord {
  return {
    record: { ...record, channel: { ...record.channel, routes: [route] } },
    cause: decodes(record) ? cause : "undecodable",
    reason: redact(messageOf(error)),
  };
}

function routeOf(record: RoutedRecord, key: string): Route {
  return record.channel.routes.find((route) => route.destination === key) as Route;
}

export function rejected({ record }: PreparedRecord, key: string, error: unknown): PreparedRecord {
  return { record, views: [], parked: letterFor(record, routeOf(record, key), "rejected", error) };
}

/** The backlog of a Dataset that has been removed arrives as plain Records. */
function takesPlain(route: Route, { datasets }: PrepareDeps): boolean {
  return route.plain || route.datasets.some((id) => !datasets.has(id));
}

/** For a draft. Throws when a row cannot be made. */
export function uncheckedViews(records: readonly RoutedRecord[], packing: PrepareDeps): DcRecord[] {
  const { key, shape, datasets } = packing;
  const views: DcRecord[] = [];
  for (const record of records) {
    const route = routeOf(record, key);
    if (takesPlain(route, packing)) views.push(new RecordView(record, shape));
    for (const id of route.datasets) {
      const row = datasets.get(id)?.row(record);
      if (row) views.push(new RecordView(record, shape, row));
    }
  }
  return views;
}

/** Makes and checks all that the Destination will read, so that a bad Record fails no batch. */
export function prepare(record: RoutedRecord, packing: PrepareDeps): PreparedRecord {
  const { key, destination, isBuiltIn, shape, datasets } = packing;
  const route = routeOf(record, key);
  const views: DcRecord[] = [];
  let failure: { plain: boolean; datasets: string[]; cause: string; error: unknown } | undefined;
  const add = (id?: string): void => {
    let cause = "dataset";
    try {
      const row = id === undefined ? undefined : datasets.get(id)?.row(record);
      cause = "rejected";
      const view = new RecordView(record, shape, row);
      if (!isBuiltIn) view.exposed();
      if (destination.check) destination.check(view);
      else if (!row) view.dataJson();
      views.push(view);
    } catch (error) {
      failure ??= { plain: false, datasets: [], cause, error };
      if (id === undefined) failure.plain = true;
      else failure.datasets.push(id);
    }
  };
  if (takesPlain(route, packing)) add();
  for (const id of route.datasets) if (datasets.has(id)) add(id);
  if (!failure) return { record, views };
  const { cause, error, ...left } = failure;
  return { record, views, parked: letterFor(record, { destination: key, ...left }, cause, error) };
}
