/** The plots of an Alert: its robot's motion, from wherever that is kept, and what its Rule watches. */

import type { Config } from "../../config/model.js";
import { stepsOf } from "../../formats/payload-value.js";
import type { QuestdbConfig } from "../../plugins/destinations/questdb/config.js";
import { quoteName } from "../../plugins/destinations/sql-layout.js";
import { matchesTopic } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import type { Alert, AlertDetail, Series } from "../api.js";
import type { Point } from "../data/downsample.js";
import { seriesOf, type TopicsView } from "../data/view.js";
import { type OdometryForm, ROW_FORM } from "./odometry.js";
import type { FleetDeps } from "./robots.js";
import type { Track } from "./tracks.js";

const QUESTDB_ROWS_MAX = 12_000;
const QUESTDB_TIMEOUT_MS = 3000;

interface Around {
  readonly alert: Alert;
  readonly window: Pick<AlertDetail, "from_ms" | "to_ms">;
  readonly track: Track | undefined;
}

type Place = Pick<Track, "topic" | "origin" | "form">;

export interface SeriesDeps extends Pick<FleetDeps, "config" | "runtime" | "mask"> {
  readonly data: TopicsView;
  /** Aborts when the console closes. */
  readonly signal: AbortSignal;
}

/** A time, and then the fields of `plotted`. */
type Moment = readonly number[];

function plotted({ speed, x, y }: OdometryForm): string[] {
  return [speed, x, y];
}

function seriesOfMoments(
  { topic, form }: Omit<Place, "origin">,
  moments: readonly Moment[],
  isAll: boolean,
): Series[] {
  return plotted(form).map((field, index) => {
    const points = moments.map((moment): Point => [moment[0] ?? 0, moment[index + 1] ?? 0]);
    return seriesOf({ topic, field }, points, isAll);
  });
}

function readingTables(config: Config | undefined): string[] {
  const isTable = (names: string[]): boolean =>
    ["robot_id", ...plotted(ROW_FORM)].every((name) => names.includes(name));
  const datasets = config?.datasets ?? [];
  return datasets
    .filter(({ fields }) => isTable(fields.map(({ name }) => name)))
    .map(({ id }) => id);
}

async function inQuestdb({ alert, window }: Around, deps: SeriesDeps): Promise<Series[]> {
  const tables = readingTables(deps.config);
  const entry = deps.config?.destinations.find(
    ({ definition, inputs }) =>
      definition.kind === "questdb" && tables.some((table) => inputs.includes(table)),
  );
  const topic = tables.find((table) => entry?.inputs.includes(table));
  if (!entry || topic === undefined) return [];
  const { QuestdbServer, sqlText } = await import("../../plugins/destinations/questdb/server.js");
  const { tableName } = await import("../../plugins/destinations/questdb/layout.js");
  const server = new QuestdbServer({
    ...(entry.config as QuestdbConfig),
    timeout: QUESTDB_TIMEOUT_MS,
  });
  const time = quoteName(entry.shape.time_key);
  const [from, to] = [window.from_ms, window.to_ms].map((ms) =>
    sqlText(new Date(ms).toISOString()),
  );
  const sql = `
    SELECT ${time}::timestamp::long / 1000.0, ${plotted(ROW_FORM).join(", ")} FROM ${sqlText(tableName(topic))}
    WHERE robot_id = ${sqlText(alert.robot_id)} AND ${time} BETWEEN ${from} AND ${to}
    LIMIT ${QUESTDB_ROWS_MAX}`;
  try {
    const rows = await server.query<number[]>(sql, { signal: deps.signal });
    return seriesOfMoments({ topic, form: ROW_FORM }, rows, rows.length < QUESTDB_ROWS_MAX);
  } catch (error) {
    deps.runtime.log.warn({}, `cannot plot Alert ${alert.id}: ${deps.mask(messageOf(error))}`);
    return [];
  } finally {
    server.close();
  }
}

function remembered({ track, window }: Around): Series[] {
  const moments = (track?.moments ?? []).flatMap((timeMs, at, all) => {
    const isWithin = at % 4 === 0 && timeMs >= window.from_ms && timeMs <= window.to_ms;
    return isWithin ? [all.slice(at, at + 4)] : [];
  });
  return track ? seriesOfMoments(track, moments, false) : [];
}

/** Of the sources that have part of the window, picks the first that reaches furthest back. */
async function motion(around: Around, deps: SeriesDeps): Promise<Series[]> {
  const { alert, window, track } = around;
  const tables = readingTables(deps.config).map((topic): Place => {
    return { topic, origin: alert.robot_id, form: ROW_FORM };
  });
  const found: Series[][] = [];
  for (const { topic, origin, form } of track ? [track, ...tables] : tables) {
    const reading = plotted(form).map((field) =>
      deps.data.series({ topic, origin, field, ...window }),
    );
    found.push(await Promise.all(reading));
  }
  found.push(await inQuestdb(around, deps), remembered(around));
  const startOf = (series: Series[]): number => series[0]?.times_ms[0] ?? Number.POSITIVE_INFINITY;
  return found.reduce((best, series) => (startOf(series) < startOf(best) - 1000 ? series : best));
}

/** For a Rule with a `field`, as `threshold` has. */
async function watched(
  { alert, window, track }: Around,
  { config, data }: SeriesDeps,
): Promise<Series[]> {
  const robot = alert.robot_id;
  const { rules = [] } =
    config?.ruleEngine?.robots.find(({ id }) => id === robot) ?? config?.ruleEngine ?? {};
  const keys = rules.find(({ id }) => id === alert.alert_type)?.config;
  const { field, topic: input = track?.topic } = (keys ?? {}) as Record<string, unknown>;
  if (typeof field !== "string" || typeof input !== "string") return [];
  const names = (await data.topics.get()).topics.map(({ topic }) => topic);
  const own = names.find(
    (name) =>
      name.startsWith(`/${robot}/`) &&
      (matchesTopic(input, name) || matchesTopic(input, name.slice(robot.length + 1))),
  );
  const topic = own ?? names.find((name) => matchesTopic(input, name));
  if (topic === undefined) return [];
  const origin = own === undefined ? robot : undefined;
  return [await data.series({ topic, origin, field: stepsOf(field).join("."), ...window })];
}

export async function seriesAround(around: Around, deps: SeriesDeps): Promise<Series[]> {
  const all = [...(await watched(around, deps)), ...(await motion(around, deps))];
  return all.filter(({ values }) => values.length > 0);
}
