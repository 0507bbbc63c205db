/** The Rules of a configuration, each with its settings for the fleet and for single robots. */

import { z } from "zod";
import { duration } from "../plugins/api/options.js";
import type { RuleDefinition } from "../plugins/api/rule.js";
import { check } from "./check.js";
import { inputsOf } from "./collection.js";
import { entriesOf, NO_KEYS } from "./entries.js";
import { unknownId } from "./id-faults.js";
import type { ConditionEntry, Entry, KeyPath, PlacedInput } from "./model.js";
import type { Sectioning } from "./section.js";
import { keysOf, splitConfig } from "./split.js";

const conditionIds = (description: string): z.ZodDefault<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).default([]).describe(description);

/** The keys of `config` that every Rule has. The engine applies them, not the plugin. */
export const alertingKeys = z.strictObject({
  enabled: z.boolean().default(true).describe("With `false`, only for robots that turn it on."),
  severity: z.string().min(1).max(64).default("high").describe("The severity of its Alerts."),
  reopen_after: duration
    .prefault("5m")
    .describe("An Alert that was resolved by hand opens anew if its cause lasts this much longer."),
  if_all: conditionIds("It opens only while all of these Conditions hold for the robot."),
  if_any: conditionIds("It opens only while one of these holds."),
  if_none: conditionIds("It opens only while none of these holds."),
});

type AlertingKeys = z.output<typeof alertingKeys>;

export interface RuleEntry extends Entry<RuleDefinition> {
  readonly settings: AlertingKeys;
  /** Those that it asks. */
  readonly conditions: readonly ConditionEntry[];
  readonly inputs: readonly PlacedInput[];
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
  { keys, conditions, faults }: Sectioning,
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
  return { ...entry, settings, conditions: own, inputs: inputsOf(entry, faults) };
}

export async function rulesOf(
  given: readonly GivenRule[],
  parsing: Sectioning,
): Promise<RuleEntry[]> {
  const listing = { kinds: parsing.catalogue.rule, shared: alertingKeys };
  return (await entriesOf("rules", given, listing, parsing)).map(({ entry, settings }) =>
    ruleOf(entry, settings, [...entry.path, "config"], parsing),
  );
}

/** The Rule with a robot's keys, which are at `base`, in place of those that it was `given`. */
export function overridden(
  rule: RuleEntry,
  { given, keys, base }: { given: unknown; keys: object; base: KeyPath },
  parsing: Sectioning,
): RuleEntry {
  const schema: z.ZodType = rule.definition.config ?? NO_KEYS;
  const otherKeys = keysOf(alertingKeys);
  const parts = splitConfig({ ...(given as object), ...keys }, otherKeys, keysOf(schema));
  const settings = check(alertingKeys, parts.shared, { ...parsing, base });
  const config = check(schema, parts.own, { ...parsing, base, otherKeys });
  if (!settings || config === undefined) return rule;
  return ruleOf({ ...rule, config }, settings, base, parsing);
}
