import { readFile, stat } from "node:fs/promises";
import { z } from "zod";
import { NESTING_MAX } from "../record/record.js";
import type { ChartState, Trace } from "../record/trace.js";
import { ConfigError, codeOf, messageOf } from "../support/errors.js";

const FILE_BYTES_MAX: number = 64 * 1024 * 1024;

const names = z.array(z.string());

const state: z.ZodType<ChartState> = z.object({
  id: z.string(),
  key: z.string(),
  type: z.enum(["atomic", "compound", "parallel", "final", "history"]),
  initial: z.string().nullable(),
  entry: names,
  exit: names,
  invokes: names,
  states: z.lazy(() => z.array(state)),
});

const transition = z.object({
  id: z.string(),
  source: z.string(),
  targets: names,
  kind: z.enum(["event", "always", "after", "done", "error"]),
  event: z.string(),
  guard: z.string().nullable(),
  actions: names,
  label: z.string(),
});

const actorState = z.object({
  active: names,
  value: z.string(),
  status: z.enum(["active", "done", "error", "stopped"]),
  context: z.json(),
});

/** What `Date` can show. */
const time = z.number().min(-8.64e15).max(8.64e15);

const traceKeys: z.ZodType<Trace> = z.object({
  format: z.literal("dc-engine-trace"),
  version: z.literal(1),
  saved_ms: time,
  charts: z.array(z.object({ id: z.string(), root: state, transitions: z.array(transition) })),
  actors: z.array(
    actorState.extend({
      id: z.string(),
      path: names.min(1),
      chart: z.string(),
      title: z.string().optional(),
      since_seq: z.number().optional(),
      until_seq: z.number().optional(),
    }),
  ),
  timeline: z.array(
    actorState.extend({
      seq: z.number(),
      time_ms: time,
      actor: z.string(),
      event: z.string(),
      data: z.json(),
      from: z.string(),
      from_active: names,
      transitions: names,
    }),
  ),
});

function isDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((item) => isDeeperThan(depth - 1, item));
}

function stateIds({ id, states }: ChartState): string[] {
  return [id, ...states.flatMap(stateIds)];
}

/** The first name that stands for nothing in the file. */
function danglingName({ charts, actors, timeline }: Trace): string | undefined {
  const [chartIds, actorIds] = [charts, actors].map((all) => new Set(all.map(({ id }) => id)));
  const unknown = (kind: string, known: Set<string> | undefined, named: string[]): string[] =>
    named.filter((name) => !known?.has(name)).map((name) => `${kind} ${JSON.stringify(name)}`);
  const ends = charts.flatMap(({ root, transitions }) => {
    const named = transitions.flatMap(({ source, targets }) => [source, ...targets]);
    return unknown("state", new Set(stateIds(root)), named);
  });
  const [charted, acting] = [actors.map((one) => one.chart), timeline.map((one) => one.actor)];
  return ends[0] ?? unknown("chart", chartIds, charted)[0] ?? unknown("actor", actorIds, acting)[0];
}

async function jsonIn(file: string): Promise<unknown> {
  const stats = await stat(file).catch((error) => {
    throw codeOf(error) === "ENOENT" ? new Error("there is no such file") : error;
  });
  if (!stats.isFile()) throw new Error("it is not a file");
  if (stats.size > FILE_BYTES_MAX) throw new Error("it is too large for a trace, at over 64 MiB");
  const text = new TextDecoder().decode(await readFile(file));
  if (text.trim() === "") throw new Error("it is empty");
  try {
    return JSON.parse(text);
  } catch {
    const isCut = text.slice(0, 100).includes("dc-engine-trace");
    throw new Error(isCut ? "the trace is cut short or damaged" : "it is not a trace: not JSON");
  }
}

/** Throws an `Error` that says what is wrong. */
export function traceIn(json: unknown): Trace {
  const { format, version } = (json ?? {}) as Record<string, unknown>;
  if (format !== "dc-engine-trace") {
    throw new Error("it is not a trace; save one from the console's inspector");
  }
  if (isDeeperThan(NESTING_MAX, json)) throw new Error("the trace is nested too deeply");
  if (version !== 1) {
    throw new Error(`the trace has version ${JSON.stringify(version)}, and this dc-engine reads 1`);
  }
  const { data, error } = traceKeys.safeParse(json);
  const [issue] = error?.issues ?? [];
  if (!data) throw new Error(`the trace is damaged at ${issue?.path.join(".")}: ${issue?.message}`);
  const dangling = danglingName(data);
  if (dangling) throw new Error(`the trace is damaged: it has no ${dangling}`);
  return data;
}

/** Throws a `ConfigError` that names the file and what is wrong with it. */
export async function readTrace(file: string): Promise<Trace> {
  try {
    return traceIn(await jsonIn(file));
  } catch (error) {
    throw new ConfigError(`${file}: ${messageOf(error)}`);
  }
}
