import { z } from "zod";
import { duration } from "../plugins/api/options.js";
import type { RuleDefinition } from "../plugins/api/rule.js";
import { type PostgresConfig, postgresConfig } from "../plugins/destinations/postgres/config.js";
import { ALERTS_TOPIC } from "../record/alert.js";
import { EMIT_SOURCE, GRAPH_SOURCE } from "../record/ledger.js";
import { check } from "./check.js";
import { inputsOf } from "./collection.js";
import { entriesOf, keysOf, NO_KEYS, type SectionInput, splitConfig } from "./entries.js";
import type { ConditionEntry, Entry, KeyPath, PlacedInput, StageTopics } from "./entry-types.js";
import {
  duplicateIds,
  producerIds,
  reservedIdFaults,
  takenIdFaults,
  unknownId,
} from "./id-faults.js";
import { fleetKeys } from "./schema.js";

const conditionIds = (description: string): z.ZodDefault<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).default([]).describe(description);

/** The keys of `config` that every Rule has. The engine applies them, not the plugin. */
export const alertingKeys = z.strictObject({
  enabled: z.boolean().default(true).describe("With `false`, only for robots that turn it on."),
  severity: z.string().min(1).max(64).default("high").describe("The severity of its Alerts."),
  reopen_after: duration
    .prefault("5m")
    .describe("An Alert that was resolved by hand opens anew if its cause lasts this much longer."),
  settle: duration
    .optional()
    .describe(
      "Its cause must stay away for this long before an Alert resolves. The default is the kind's.",
    ),
  message: z
    .string()
    .min(1)
    .max(1000)
    .optional()
    .describe(
      "Its Alerts' message, with `{robot}`, `{message}`, `{part}` or a field's `{path}` filled in.",
    ),
  if_all: conditionIds("It opens only while all of these Conditions hold for the robot."),
  if_any: conditionIds("It opens only while one of these holds."),
  if_none: conditionIds("It opens only while none of these holds."),
});

type AlertingKeys = z.output<typeof alertingKeys>;

export interface RuleEntry extends Entry<RuleDefinition> {
  readonly settings: AlertingKeys;
  /** The Conditions that the Rule asks. */
  readonly conditions: readonly ConditionEntry[];
  readonly inputs: readonly PlacedInput[];
  /** Where its keys are. */
  readonly keysPath: KeyPath;
  /** The globs that its observer wants. */
  readonly observed: readonly string[];
  readonly settleMs: number;
  readonly template: string | undefined;
}

export interface GivenRule {
  readonly id: string;
  readonly kind: string;
  readonly config?: unknown;
}

function ruleOf(
  { id, path, definition, config }: Entry<RuleDefinition>,
  settings: AlertingKeys,
  keysPath: KeyPath,
  { keys, conditions, faults }: SectionInput,
): RuleEntry {
  const known = keys.conditions.map((condition) => condition.id);
  const asked = (["if_all", "if_any", "if_none"] as const).flatMap((list) => {
    for (const [index, name] of settings[list].entries()) {
      faults.push(...unknownId("Condition", name, known, [...keysPath, list, index]));
    }
    return settings[list];
  });
  const entry = { id, path, definition, config };
  const own = conditions.filter((condition) => asked.includes(condition.id));
  for (const [index, name] of settings.if_none.entries()) {
    const isNeeded =
      settings.if_all.includes(name) ||
      (settings.if_any.length > 0 && settings.if_any.every((any) => any === name));
    const message = `"${name}" must both hold and not hold, so the Rule can never open`;
    if (isNeeded) faults.push({ path: [...keysPath, "if_none", index], message });
  }
  const observed = definition.observes?.(config) ?? [];
  // A plugin may have a key of the same name, with a meaning of its own.
  const ownKeys = keysOf(definition.config);
  const settle = ownKeys.includes("settle") ? undefined : settings.settle;
  return {
    ...entry,
    settings,
    keysPath,
    conditions: own,
    inputs: inputsOf(entry, faults),
    observed,
    settleMs: settle ?? definition.settleMs?.(config) ?? 0,
    template: ownKeys.includes("message") ? undefined : settings.message,
  };
}

async function rulesOf(given: readonly GivenRule[], parsing: SectionInput): Promise<RuleEntry[]> {
  const listing = { kinds: parsing.catalogue.rule, shared: alertingKeys };
  return (await entriesOf("rules", given, listing, parsing)).map(({ entry, settings }) =>
    ruleOf(entry, settings, [...entry.path, "config"], parsing),
  );
}

/** The Rule with a robot's keys, which are at `base`, in place of those that it was `given`. */
function overridden(
  rule: RuleEntry,
  { given, keys, base }: { given: unknown; keys: object; base: KeyPath },
  parsing: SectionInput,
): RuleEntry {
  const schema: z.ZodType = rule.definition.config ?? NO_KEYS;
  const otherKeys = keysOf(alertingKeys);
  const parts = splitConfig({ ...(given as object), ...keys }, otherKeys, keysOf(schema));
  const settings = check(alertingKeys, parts.shared, { ...parsing, base });
  const config = check(schema, parts.own, { ...parsing, base, otherKeys });
  if (!settings || config === undefined) return rule;
  return ruleOf({ ...rule, config }, settings, base, parsing);
}

/** The id under which the Records of `/dc/alerts` are counted. */
export const ALERTS_SOURCE = "dc_alerts";

/** The id of the Source that subscribes to what the Rules need and no other Source has. */
export const RULES_SOURCE = "dc_rules";

export const DEFAULT_RULES: readonly GivenRule[] = [
  "stuck_robot",
  "silent_robot",
  "velocity_spike",
  "pose_jump",
  "frozen_odometry",
  "offline_robot",
].map((kind) => ({ id: kind, kind }));

type FleetKeys = z.output<typeof fleetKeys>;

export interface ListedRobot extends Omit<FleetKeys["robots"][number], "rules"> {
  /** Every Rule, with this robot's keys. */
  readonly rules: readonly RuleEntry[];
}

export interface RuleEngineSettings extends StageTopics, Omit<FleetKeys, "robots" | "store"> {
  /** As they are for a robot that is not listed. */
  readonly rules: readonly RuleEntry[];
  readonly robots: readonly ListedRobot[];
  /** The globs that the Rules' observers want. */
  readonly observed?: readonly string[];
  /** Undefined for the embedded SQLite. */
  readonly postgres?: PostgresConfig;
  /** With `false`, transitions are in the store only, and are no Records. */
  readonly publishes: boolean;
}

function robotsOf(
  { robots }: FleetKeys,
  given: readonly GivenRule[],
  rules: readonly RuleEntry[],
  parsing: SectionInput,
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

function checkSources(fleet: FleetKeys, { keys, faults }: SectionInput): void {
  const ids = [EMIT_SOURCE, GRAPH_SOURCE, ...producerIds(keys)];
  faults.push(...reservedIdFaults(keys, ALERTS_SOURCE, ALERTS_TOPIC));
  faults.push(...takenIdFaults(keys, RULES_SOURCE, "what the Rules subscribe to"));
  for (const list of ["rule_sources", "heartbeat_sources"] as const) {
    for (const [index, id] of fleet[list]?.entries() ?? []) {
      faults.push(...unknownId("Source", id, ids, ["fleet", list, index]));
    }
  }
}

function postgresOf({ store }: FleetKeys, parsing: SectionInput): PostgresConfig | undefined {
  const place = { ...parsing, base: ["fleet", "store", "config"] };
  if (store.kind === "sqlite") return void check(NO_KEYS, store.config ?? {}, place);
  const config = check(postgresConfig, store.config ?? {}, place);
  if (config?.table !== undefined) {
    const message = "the fleet's tables are always robots and alerts";
    parsing.faults.push({ path: [...place.base, "table"], message });
  }
  if (config?.retention !== undefined) {
    const message = "the fleet's tables have no retention";
    parsing.faults.push({ path: [...place.base, "retention"], message });
  }
  return config;
}

/** What the Rules and their Conditions listen to. A listed robot has each in its own namespace. */
function ruleInputsOf(rules: readonly RuleEntry[], robots: readonly ListedRobot[]): PlacedInput[] {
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

/** Each Rule that some robot has, once for each set of keys. */
export function enabledRules({
  rules,
  robots,
}: Pick<RuleEngineSettings, "rules" | "robots">): RuleEntry[] {
  const all = new Set([...rules, ...robots.flatMap((robot) => robot.rules)]);
  return [...all].filter(({ settings }) => settings.enabled);
}

/** The ids of the Rules that are on for the engine's own origin. */
export function ownRuleIds(config: {
  readonly origin: string;
  readonly ruleEngine?: RuleEngineSettings | undefined;
}): string[] {
  const { origin, ruleEngine } = config;
  const { rules = [] } = ruleEngine?.robots.find(({ id }) => id === origin) ?? ruleEngine ?? {};
  return rules.filter(({ settings }) => settings.enabled).map(({ id }) => id);
}

/** Undefined when the configuration has no use for it. */
export async function ruleEngineOf(parsing: SectionInput): Promise<RuleEngineSettings | undefined> {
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
    observed: [...new Set(enabledRules({ rules, robots }).flatMap(({ observed }) => observed))],
    inputs: ruleInputsOf(rules, robots),
    outputs: { [ALERTS_SOURCE]: ALERTS_TOPIC },
  };
}
