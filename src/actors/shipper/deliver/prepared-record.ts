/** Turns Records of the log into what a Destination is given, and into dead letters. */
import { codecFor } from "../../../formats/payload.js";
import { RecordView } from "../../../formats/record-view.js";
import type { AnyDestination, EncodedBatch } from "../../../plugins/api/destination.js";
import type { Dataset } from "../../../plugins/datasets/dataset.js";
import type { DcRecord } from "../../../record/record.js";
import type { ParkedRecord, Route, RoutedRecord } from "../../../record/routed.js";
import type { JsonShape } from "../../../record/shape.js";
import { messageOf } from "../../../support/errors.js";
import { redact } from "../../../support/redact.js";
import type { Redactor } from "./redactor.js";

/** A Record made ready for one Destination. */
export interface PreparedRecord {
  readonly record: RoutedRecord;
  /** The Record itself, its rows, or both. */
  readonly views: readonly DcRecord[];
  /** Set when one of the views could not be made, or was refused. */
  readonly parked?: ParkedRecord;
}

export interface PrepareDeps {
  /** The Destination's name in a Route. */
  readonly key: string;
  readonly destination: AnyDestination;
  /** Whether `{ ...record }` must copy the getters too, as a user's `write` expects. It is slow. */
  readonly exposesGetters: boolean;
  readonly shape: JsonShape;
  /** Undefined for a Destination whose inputs have no options. */
  readonly redactor: Redactor | undefined;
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

/** The dead letter keeps only the given route, so a retry repeats nothing that has arrived. */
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

/** The views of Records that are encoded as they are read. Throws when a row cannot be made. */
export function uncheckedViews(records: readonly RoutedRecord[], deps: PrepareDeps): DcRecord[] {
  const { key, shape, datasets, redactor } = deps;
  const views: DcRecord[] = [];
  for (const logged of records) {
    const record = redactor?.redact(logged) ?? logged;
    const route = routeOf(record, key);
    if (takesPlain(route, deps)) views.push(new RecordView(record, shape));
    for (const id of route.datasets) {
      const row = datasets.get(id)?.row(record);
      if (row) views.push(new RecordView(record, shape, row));
    }
  }
  return views;
}

/** Makes and checks all that the Destination will read, so that a bad Record fails no batch. */
export function prepare(record: RoutedRecord, deps: PrepareDeps): PreparedRecord {
  const { key, destination, exposesGetters, shape, datasets, redactor } = deps;
  const route = routeOf(record, key);
  let redacted: RoutedRecord;
  try {
    redacted = redactor?.redact(record) ?? record;
  } catch (error) {
    return { record, views: [], parked: letterFor(record, route, "drop", error) };
  }
  const views: DcRecord[] = [];
  let failure: { plain: boolean; datasets: string[]; cause: string; error: unknown } | undefined;
  const add = (id?: string): void => {
    let cause = "dataset";
    try {
      const row = id === undefined ? undefined : datasets.get(id)?.row(redacted);
      cause = "rejected";
      const view = new RecordView(redacted, shape, row);
      if (exposesGetters) view.exposed();
      if (destination.check) destination.check(view);
      else if (!row) view.dataJson();
      views.push(view);
    } catch (error) {
      failure ??= { plain: false, datasets: [], cause, error };
      if (id === undefined) failure.plain = true;
      else failure.datasets.push(id);
    }
  };
  if (takesPlain(route, deps)) add();
  for (const id of route.datasets) if (datasets.has(id)) add(id);
  if (!failure) return { record, views };
  const { cause, error, ...left } = failure;
  return { record, views, parked: letterFor(record, { destination: key, ...left }, cause, error) };
}

/** For a Destination with `write`, the batch only collects its Records. */
export function beginCheckedBatch({ destination }: PrepareDeps): EncodedBatch {
  if (!destination.write) return destination.beginBatch();
  const records: DcRecord[] = [];
  return {
    size: 0,
    add(added): void {
      for (const record of added) records.push(record);
    },
    write: (context) => destination.write({ ...context, records }),
  };
}
