/** The plots of an Alert: what its Rule watches, and its robot's motion on the topics it had then. */

import { stepsOf } from "../../formats/payload-value.js";
import { BATTERY_TOPICS } from "../../plugins/rules/intent.js";
import { matchesTopic } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import type { Alert, AlertDetail, PlotLine, Series, Topic } from "../api.js";
import { Points } from "../data/points.js";
import { POINTS, seriesOf } from "../data/series.js";
import type { TopicsView } from "../data/view.js";
import { type OdometryForm, odometryOf, ROW_FORM } from "./odometry.js";
import type { FleetDeps } from "./robots.js";
import type { Track } from "./tracks.js";

/** How many of the topics that may be the robot's are looked into. */
const TOPICS_MAX = 6;

/** A store keeps no types, but the start of an Odometry has one of these keys. */
const ODOMETRY_KEYS = /"(child_frame_id|robot_id|pose)":/;

interface Around {
  readonly alert: Alert;
  readonly window: Pick<AlertDetail, "from_ms" | "to_ms">;
  readonly track: Track | undefined;
}

export interface SeriesDeps extends Pick<FleetDeps, "config" | "runtime" | "mask"> {
  readonly data: TopicsView;
  /** Aborts when the console closes. */
  readonly signal: AbortSignal;
}

type Place = Omit<PlotLine, "field">;

async function seriesAt(
  place: Place,
  fields: readonly string[],
  { window }: Around,
  deps: SeriesDeps,
): Promise<Series[]> {
  const lines = fields.map((field) => ({ ...place, field }));
  const { series, error } = await deps.data.plots.plot({ lines, ...window }, deps.signal);
  const found = series.filter(({ values }) => values.length > 0);
  if (error !== undefined && found.length === 0) throw new Error(error);
  return found;
}

/** The topics in the robot's namespace, and then those that it may share with other robots. */
function placesOf(names: readonly string[], robot: string): Place[][] {
  const isOwn = (name: string): boolean => name.startsWith(`/${robot}/`);
  const depthOf = (name: string): number => name.split("/").length;
  const shared = names.filter((name) => !isOwn(name)).sort((a, b) => depthOf(a) - depthOf(b));
  return [
    names.filter(isOwn).map((topic) => ({ topic })),
    shared.map((topic) => ({ topic, origin: robot })),
  ].map((places) => places.slice(0, TOPICS_MAX));
}

/** Most robots cannot move sideways, and that plot would be a level line. */
async function motionAt(
  place: Place,
  form: OdometryForm,
  around: Around,
  deps: SeriesDeps,
): Promise<Series[]> {
  const all = await seriesAt(place, [form.speed, form.sideways, form.x, form.y], around, deps);
  return all.filter(
    ({ field, values }) => field !== form.sideways || values.some((value) => value !== 0),
  );
}

/** A Rule judges each of a robot's Odometry topics, so any of them may have opened the Alert. */
async function onTopics(
  topics: readonly Topic[],
  around: Around,
  deps: SeriesDeps,
): Promise<Series[]> {
  const likely = topics.filter(({ topic }) => topic.startsWith("/") && !topic.startsWith("/dc/"));
  const names = [
    ...(around.track?.topic.startsWith("/") ? [around.track.topic] : []),
    ...likely
      .filter(({ topic, type }) => /odom/i.test(`${topic} ${type}`))
      .map(({ topic }) => topic),
    ...likely
      .filter(({ type, preview }) => type === null && ODOMETRY_KEYS.test(preview))
      .map(({ topic }) => topic),
  ];
  for (const places of placesOf([...new Set(names)], around.alert.robot_id)) {
    const found: Series[] = [];
    for (const place of places) {
      const { track } = around;
      const form =
        place.topic === track?.topic
          ? track.form
          : odometryOf(await deps.data.lastData(place.topic))?.form;
      if (form) found.push(...(await motionAt(place, form, around, deps)));
    }
    if (found.length > 0) return found;
  }
  return [];
}

function readingTables({ track }: Around, { config }: SeriesDeps): string[] {
  const wanted = ["robot_id", ROW_FORM.speed, ROW_FORM.x, ROW_FORM.y];
  const tables = (config?.datasets ?? [])
    .filter(({ fields }) => wanted.every((name) => fields.some((field) => field.name === name)))
    .map(({ id }) => id);
  return [...new Set([...tables, ...(track && !track.topic.startsWith("/") ? [track.topic] : [])])];
}

function remembered({ track, window }: Around): Series[] {
  if (!track) return [];
  const { topic, form, moments } = track;
  const series = [form.speed, form.x, form.y].map((field, index): Series => {
    const points = new Points();
    for (let at = 0; at < moments.length; at += 4)
      points.add(moments[at] as number, moments[at + index + 1] as number);
    const parts = [{ ...points.within(), downsampled: true }];
    return {
      ...seriesOf({ topic, field, parts }, [window.from_ms, window.to_ms], POINTS),
      sampled: true,
    };
  });
  return series.filter(({ values }) => values.length > 0);
}

/** Of the sources that have part of the window, picks the first that reaches furthest back. */
async function motion(
  topics: readonly Topic[],
  around: Around,
  deps: SeriesDeps,
): Promise<Series[]> {
  const origin = around.alert.robot_id;
  const readers = [
    () => onTopics(topics, around, deps),
    ...readingTables(around, deps).map(
      (topic) => () => motionAt({ topic, origin }, ROW_FORM, around, deps),
    ),
    async () => remembered(around),
  ];
  const startOf = (series: Series[]): number =>
    Math.min(...series.map(({ times_ms }) => times_ms[0] as number));
  let best: Series[] = [];
  for (const read of readers) {
    if (startOf(best) <= around.window.from_ms + 1000) break;
    const series = await read().catch((error) => failed(error, around, deps));
    if (startOf(series) < startOf(best) - 1000) best = series;
  }
  return best;
}

/** The field of a `threshold` Rule, or the charge for `low_battery`. */
async function watched(
  topics: readonly Topic[],
  around: Around,
  deps: SeriesDeps,
): Promise<Series[]> {
  const { robot_id: robot, alert_type } = around.alert;
  const { ruleEngine } = deps.config ?? {};
  const { rules = [] } = ruleEngine?.robots.find(({ id }) => id === robot) ?? ruleEngine ?? {};
  const rule = rules.find(({ id }) => id === alert_type);
  const isBattery = (rule?.definition.kind ?? alert_type) === "low_battery";
  const { field = isBattery && "percentage", topic } = (rule?.config ?? {}) as Record<
    string,
    unknown
  >;
  if (typeof field !== "string") return [];
  const usual = isBattery ? BATTERY_TOPICS : [around.track?.topic ?? "/**/odom"];
  const inputs = typeof topic === "string" ? [topic] : usual;
  const below = (name: string): string =>
    name.startsWith(`/${robot}/`) ? name.slice(robot.length + 1) : name;
  const names = topics
    .map((one) => one.topic)
    .filter((name) =>
      inputs.some((input) => matchesTopic(input, name) || matchesTopic(input, below(name))),
    );
  for (const place of placesOf(names, robot).flat()) {
    const found = await seriesAt(place, [stepsOf(field).join(".")], around, deps);
    if (found.length > 0) return found;
  }
  return [];
}

/** The Alert itself can still be shown and resolved. */
function failed(error: unknown, { alert }: Around, { runtime, mask }: SeriesDeps): never[] {
  runtime.log.warn({}, `cannot plot Alert ${alert.id}: ${mask(messageOf(error))}`);
  return [];
}

export async function seriesAround(around: Around, deps: SeriesDeps): Promise<Series[]> {
  const fail = (error: unknown): never[] => failed(error, around, deps);
  const among = async (listing: Promise<{ topics: readonly Topic[] }>): Promise<Series[]> => {
    const topics = await listing.then((list) => list.topics, fail);
    return [
      ...(await watched(topics, around, deps).catch(fail)),
      ...(await motion(topics, around, deps)),
    ];
  };
  const found = await among(deps.data.topics.get());
  return found.length > 0 ? found : among(deps.data.freshTopics());
}
