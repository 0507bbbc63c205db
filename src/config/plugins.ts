import { pathToFileURL } from "node:url";
import type { ConditionDefinition } from "../plugins/api/condition.js";
import type { DestinationDefinition } from "../plugins/api/destination.js";
import type { MeasurementDefinition } from "../plugins/api/measurement.js";
import type { RuleDefinition } from "../plugins/api/rule.js";
import type { SourceDefinition } from "../plugins/api/source.js";
import { builtInDestinations, builtInSources } from "../plugins/built-in.js";
import { builtInConditions } from "../plugins/conditions/built-in.js";
import { builtInMeasurements } from "../plugins/measurements/built-in.js";
import { builtInRules } from "../plugins/rules/built-in.js";
import { codeOf, messageOf } from "../support/errors.js";
import type { Fault } from "./faults.js";

export type Plugin =
  | SourceDefinition
  | DestinationDefinition
  | MeasurementDefinition
  | ConditionDefinition
  | RuleDefinition;

const ROLES: readonly unknown[] = ["source", "destination", "measurement", "condition", "rule"];

export type Kinds<Definition> = Map<string, () => Promise<Definition>>;

export interface Catalogue {
  readonly source: Kinds<SourceDefinition>;
  readonly destination: Kinds<DestinationDefinition>;
  readonly measurement: Kinds<MeasurementDefinition>;
  readonly condition: Kinds<ConditionDefinition>;
  readonly rule: Kinds<RuleDefinition>;
}

function isPlugin(value: unknown): value is Plugin {
  const { role, kind, create } = (value ?? {}) as Partial<Plugin>;
  return ROLES.includes(role) && typeof kind === "string" && typeof create === "function";
}

async function pluginsIn(item: unknown, resolvePath: (path: string) => string): Promise<Plugin[]> {
  if (isPlugin(item)) return [item];
  const expected =
    "made by defineSource, defineDestination, defineMeasurement, defineCondition or defineRule";
  if (typeof item !== "string")
    throw new Error(`expected a module's path, or a plugin ${expected}`);
  const path = resolvePath(item);
  const module: object = await import(pathToFileURL(path).href).catch((error) => {
    const cause =
      codeOf(error) === "ERR_UNKNOWN_FILE_EXTENSION"
        ? "this Node loads only JavaScript; compile it, and name the .js or .mjs file"
        : messageOf(error).split(" imported from ")[0];
    throw new Error(`cannot load ${path}: ${cause}`);
  });
  const plugins = new Set(Object.values(module).flat().filter(isPlugin));
  if (plugins.size === 0) throw new Error(`${path} exports nothing ${expected}`);
  return [...plugins];
}

/** A user's plugin wins over a built-in one, so a kind that we add later breaks nobody. */
export async function loadCatalogue(
  items: readonly unknown[],
  resolvePath: (path: string) => string,
  faults: Fault[],
): Promise<Catalogue> {
  const catalogue: Catalogue = {
    source: new Map(Object.entries<() => Promise<SourceDefinition>>(builtInSources)),
    destination: new Map(Object.entries<() => Promise<DestinationDefinition>>(builtInDestinations)),
    measurement: new Map(Object.entries<() => Promise<MeasurementDefinition>>(builtInMeasurements)),
    condition: new Map(Object.entries<() => Promise<ConditionDefinition>>(builtInConditions)),
    rule: new Map(Object.entries<() => Promise<RuleDefinition>>(builtInRules)),
  };
  const own = new Map<string, Plugin>();
  for (const [index, item] of items.entries()) {
    try {
      for (const plugin of await pluginsIn(item, resolvePath)) {
        const name = `the ${plugin.role} kind "${plugin.kind}"`;
        if ((own.get(name) ?? plugin) !== plugin) throw new Error(`${name} is defined twice`);
        own.set(name, plugin);
        (catalogue[plugin.role] as Kinds<Plugin>).set(plugin.kind, async () => plugin);
      }
    } catch (error) {
      faults.push({ path: ["plugins", index], message: messageOf(error) });
    }
  }
  return catalogue;
}
