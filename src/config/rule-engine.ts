import { z } from "zod";
import { topicPattern } from "../plugins/api/options.js";
import { type PostgresConfig, postgresConfig } from "../plugins/destinations/postgres/config.js";
import { ALERTS_TOPIC } from "../record/alert.js";
import { EMIT_SOURCE, GRAPH_SOURCE } from "../record/ledger.js";
import { ROBOT_ID_LENGTH_MAX } from "../record/reading.js";
import { check } from "./check.js";
import { NO_KEYS } from "./entries.js";
import { entryId } from "./id.js";
import { duplicateIds, producerIds, reservedIdFaults, unknownId } from "./id-faults.js";
import type { PlacedInput } from "./model.js";
import { type GivenRule, overridden, type RuleEntry, rulesOf } from "./rule.js";
import type { Sectioning, Supply } from "./section.js";

/** The id under which the Records of `/dc/alerts` are counted. */
export const ALERTS_SOURCE = "dc_alerts";

export const DEFAULT_RULES: readonly GivenRule[] = [
  "stuck_robot",
  "silent_robot",
  "velocity_spike",
  "pose_jump",
].map((kind) => ({ id: kind, kind }));

const ruleKeys = z.strictObject({
  id: entryId.describe("The `alert_type` of its Alerts."),
  kind: z.string().describe("Which plugin it is."),
  config: z.unknown().optional().describe("The keys of every Rule, and the plugin's own."),
});

const robotKeys = z.strictObject({
  id: z.string().min(1).max(ROBOT_ID_LENGTH_MAX).describe("Its `robot_id`, namespace or origin."),
  model: z.string().min(1).max(255).optional().describe("What it is, for the registry."),
  color: z.string().max(64).optional().describe("Red, green, blue and alpha, each from 0 to 1."),
  rules: z
    .record(z.string(), z.record(z.string(), z.unknown()))
    .default({})
    .describe("By a Rule's id: keys of its `config` that differ for this robot."),
});

const sourceIds = (description: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).optional().describe(description);

const fleetKeys = z.strictObject({
  robots: z
    .array(robotKeys)
    .default([])
    .describe("Those that are expected. Any other is registered and watched all the same."),
  store: z
    .strictObject({
      kind: z.enum(["sqlite", "postgres"]).default("sqlite").describe("Which database it is."),
      config: z.unknown().optional().describe("For `postgres`, the keys of that Destination."),
    })
    .prefault({})
    .describe("Where robots and Alerts are kept. By default, in the embedded SQLite."),
  odometry: z
    .array(topicPattern)
    .optional()
    .describe("The topics of readings. By default, Odometry and untyped topics named with `odom`."),
  rule_sources: sourceIds("The Sources whose readings the Rules get. By default, all."),
  heartbeat_sources: sourceIds("The Sources whose readings the registry gets. By default, all."),
});

/** Its keys at the top of a configuration. */
export const ruleEngineSections = {
  rules: z
    .array(ruleKeys)
    .optional()
    .describe("What opens and resolves Alerts. With `fleet` and without this, the default four."),
  fleet: fleetKeys.optional().describe("The robots that are watched, and where Alerts are kept."),
};

type FleetKeys = z.output<typeof fleetKeys>;

export interface ListedRobot extends Omit<FleetKeys["robots"][number], "rules"> {
  /** Every Rule, with this robot's keys. */
  readonly rules: readonly RuleEntry[];
}

export interface RuleEngineSettings extends Supply, Omit<FleetKeys, "robots" | "store"> {
  /** As they are for a robot that is not listed. */
  readonly rules: readonly RuleEntry[];
  readonly robots: readonly ListedRobot[];
  /** Undefined for the embedded SQLite. */
  readonly postgres?: PostgresConfig;
  /** With `false`, transitions are in the store only, and are no Records. */
  readonly publishes: boolean;
}

function robotsOf(
  { robots }: FleetKeys,
  given: readonly GivenRule[],
  rules: readonly RuleEntry[],
  parsing: Sectioning,
): ListedRobot[] {
  const ids = given.map(({ id }) => id);
  return robots.map((robot, index) => {
    const path = ["fleet", "robots", index, "rules"];
    const changes = new Map(Object.entries(robot.rules));
    for (const id of changes.keys()) {
      parsing.faults.push(...unknownId("Rule", id, ids, [...path, id]));
    }
    const own = rules.map((rule) => {
      const keys = changes.get(rule.id);
      const change = { given: given[ids.indexOf(rule.id)]?.config, base: [...path, rule.id] };
      return keys ? overridden(rule, { ...change, keys }, parsing) : rule;
    });
    return { ...robot, rules: own };
  });
}

function checkSources(fleet: FleetKeys, { keys, faults }: Sectioning): void {
  const ids = [EMIT_SOURCE, GRAPH_SOURCE, ...producerIds(keys)];
  faults.push(...reservedIdFaults(keys, ALERTS_SOURCE, ALERTS_TOPIC));
  for (const list of ["rule_sources", "heartbeat_sources"] as const) {
    for (const [index, id] of fleet[list]?.entries() ?? []) {
      faults.push(...unknownId("Source", id, ids, ["fleet", list, index]));
    }
  }
}

function postgresOf({ store }: FleetKeys, parsing: Sectioning): PostgresConfig | undefined {
  const place = { ...parsing, base: ["fleet", "store", "config"] };
  if (store.kind === "sqlite") return void check(NO_KEYS, store.config ?? {}, place);
  const config = check(postgresConfig, store.config ?? {}, place);
  if (config?.table !== undefined) {
    const message = "the fleet's tables are always robots and alerts";
    parsing.faults.push({ path: [...place.base, "table"], message });
  }
  return config;
}

/** What the Rules and their Conditions listen to. A listed robot has each in its own namespace. */
function inputsOf(rules: readonly RuleEntry[], robots: readonly ListedRobot[]): PlacedInput[] {
  const own = (entries: readonly RuleEntry[]): PlacedInput[] =>
    entries
      .filter(({ settings }) => settings.enabled)
      .flatMap(({ inputs, conditions }) => [...inputs, ...conditions.flatMap((one) => one.inputs)]);
  if (robots.length === 0) return own(rules);
  return robots.flatMap(({ id, rules }) =>
    own(rules).flatMap((input) => [
      { ...input, optional: true },
      { ...input, optional: true, topic: `/${id}${input.topic}` },
    ]),
  );
}

/** Undefined when the configuration has no use for it. */
export async function ruleEngineOf(parsing: Sectioning): Promise<RuleEngineSettings | undefined> {
  const { keys, faults } = parsing;
  if (!keys.fleet && !keys.rules?.length) return undefined;
  const fleet = keys.fleet ?? fleetKeys.parse({});
  const given = keys.rules ?? DEFAULT_RULES;
  faults.push(...duplicateIds(["rules"], given));
  faults.push(...duplicateIds(["fleet", "robots"], fleet.robots));
  checkSources(fleet, parsing);
  const rules = await rulesOf(given, parsing);
  const robots = robotsOf(fleet, given, rules, parsing);
  const { odometry, rule_sources, heartbeat_sources } = fleet;
  return {
    rules,
    robots,
    odometry,
    rule_sources,
    heartbeat_sources,
    postgres: postgresOf(fleet, parsing),
    publishes: true,
    inputs: inputsOf(rules, robots),
    outputs: { [ALERTS_SOURCE]: ALERTS_TOPIC },
  };
}
