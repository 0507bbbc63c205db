import { z } from "zod";
import { didYouMean } from "../support/did-you-mean.js";
import { check } from "./check.js";
import type {
  ConditionEntry,
  Entry,
  MeasurementEntry,
  Provenance,
  SourceEntry,
} from "./entry-types.js";
import type { Fault } from "./faults.js";
import { isMapping } from "./mapping.js";
import type { Catalogue, Kinds, Plugin } from "./plugins.js";
import type { ConfigKeys } from "./schema.js";

/** The keys that an object's schema names, through any refinement, default or transform. */
export function keysOf(schema: z.core.$ZodType | undefined): string[] {
  if (schema instanceof z.ZodObject) return Object.keys(schema.shape);
  if (schema instanceof z.ZodPipe) return [...keysOf(schema.in), ...keysOf(schema.out)];
  const inner = (schema?._zod.def as { innerType?: z.core.$ZodType } | undefined)?.innerType;
  return inner ? keysOf(inner) : [];
}

/** An entry's `config` in two: what the engine applies, and the plugin's own. A key can be both. */
export function splitConfig(
  config: unknown,
  sharedKeys: readonly string[],
  ownKeys: readonly string[],
): { shared: unknown; own: unknown } {
  if (!isMapping(config)) return { shared: {}, own: config ?? {} };
  const part = (has: (key: string) => boolean): unknown =>
    Object.fromEntries(Object.entries(config).filter(([key]) => has(key)));
  return {
    shared: part((key) => sharedKeys.includes(key)),
    own: part((key) => ownKeys.includes(key) || !sharedKeys.includes(key)),
  };
}

/** What the section of a stage is parsed from. Its faults go into `faults`. */
export interface SectionInput extends Checking {
  readonly keys: ConfigKeys;
  readonly catalogue: Catalogue;
  readonly sources: readonly SourceEntry[];
  readonly measurements: readonly MeasurementEntry[];
  readonly conditions: readonly ConditionEntry[];
  resolvePath(path: string): string;
}

export interface Checking {
  readonly provenance: Provenance;
  readonly faults: Fault[];
}

interface Listing<Definition, Keys, Shared> {
  readonly kinds: Kinds<Definition>;
  readonly shared: z.ZodType<Shared>;
  /** For a list that holds entries of several sorts. */
  isWanted?(keys: Keys): boolean;
}

export const NO_KEYS: z.ZodType<object> = z.strictObject({});

const ADVICE: Readonly<Record<string, string>> = {
  measurements:
    'The kind "topic" samples fields of any topic, and defineMeasurement makes your own',
  conditions: "defineCondition makes your own",
  rules: "defineRule makes your own",
};

/** `dc_measurements/TCPHealth`, `dc_measurements::TCPHealth` and `tcp_health` are one kind. */
export function plainKind(kind: string): string {
  return kind.replace(/^dc_(measurements|conditions|triggers)(\/|::)|[_-]/gi, "").toLowerCase();
}

function unknownKind(list: string, kind: string, known: readonly string[]): string {
  const what = /^dc_\w+\//.test(kind)
    ? `DC's plugin "${kind}" is not built in: the kinds are ${known.join(", ")}`
    : `unknown kind "${kind}": the kinds are ${known.join(", ")}${didYouMean(kind, known)}`;
  const advice = ADVICE[list];
  return advice ? `${what}${what.endsWith("?") ? "" : "."} ${advice}` : what;
}

/**
 * Loads each entry's plugin, and checks its `config`: by `shared` the keys that the whole list
 * has, and the rest by the plugin's schema. An entry with a fault is left out.
 */
export async function entriesOf<
  Definition extends Plugin,
  Keys extends ConfigKeys["sources"][number],
  Shared,
>(
  list: "sources" | "destinations" | "measurements" | "conditions" | "rules",
  given: readonly Keys[],
  { kinds, shared, isWanted = () => true }: Listing<Definition, Keys, Shared>,
  checking: Checking,
): Promise<{ entry: Keys & Entry<Definition>; settings: Shared }[]> {
  const entries: { entry: Keys & Entry<Definition>; settings: Shared }[] = [];
  const { faults } = checking;
  const known = [...kinds.keys()];
  const sharedKeys = keysOf(shared);
  for (const [index, keys] of given.entries()) {
    if (!isWanted(keys)) continue;
    const path = [list, index];
    const meant = known.findLast((kind) => plainKind(kind) === plainKind(keys.kind));
    const definition = await (kinds.get(keys.kind) ?? kinds.get(meant ?? ""))?.();
    if (!definition) {
      faults.push({ path: [...path, "kind"], message: unknownKind(list, keys.kind, known) });
      continue;
    }
    const schema: z.ZodType = definition.config ?? NO_KEYS;
    const parts = splitConfig(keys.config, sharedKeys, keysOf(schema));
    const where = { ...checking, base: [...path, "config"] };
    const faultsBefore = faults.length;
    const settings = check(shared, parts.shared, where) as Shared;
    const config = check(schema, parts.own, { ...where, otherKeys: sharedKeys });
    if (faults.length > faultsBefore) continue;
    entries.push({ entry: { ...keys, path, definition, config }, settings });
  }
  return entries;
}
