/** Writes docs/reference/ and config/schema.json from the zod schemas. `--check` fails on drift. */
import { readFileSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { capturingKeys } from "../src/config/captures.js";
import { deliveryKeys } from "../src/config/delivery.js";
import { filesDestinationKeys } from "../src/config/files.js";
import { groupingKeys } from "../src/config/group.js";
import { publishingKeys, samplingKeys } from "../src/config/measurement.js";
import type { Plugin } from "../src/config/plugins.js";
import { alertingKeys } from "../src/config/rule-engine.js";
import { configKeys } from "../src/config/schema.js";
import { fleetKeys } from "../src/fleet/file/schema.js";
import { builtInDestinations, builtInSources } from "../src/plugins/built-in.js";
import { builtInConditions } from "../src/plugins/conditions/built-in.js";
import { builtInMeasurements } from "../src/plugins/measurements/built-in.js";
import { builtInRules } from "../src/plugins/rules/built-in.js";
import { statechartsPage } from "./statecharts.js";

interface JsonSchema {
  title?: string;
  description?: string;
  type?: string | string[];
  enum?: unknown[];
  const?: unknown;
  default?: unknown;
  anyOf?: JsonSchema[];
  allOf?: object[];
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
}

interface List {
  readonly name: string;
  readonly noun: string;
  /** The keys of `config` that every entry has. */
  readonly shared?: z.ZodType;
  readonly plugins: Readonly<Record<string, () => Promise<Plugin>>>;
}

const LISTS: readonly List[] = [
  { name: "sources", noun: "Source", plugins: builtInSources },
  { name: "destinations", noun: "Destination", shared: deliveryKeys, plugins: builtInDestinations },
  { name: "measurements", noun: "Measurement", shared: samplingKeys, plugins: builtInMeasurements },
  { name: "conditions", noun: "Condition", plugins: builtInConditions },
  { name: "rules", noun: "Rule", shared: alertingKeys, plugins: builtInRules },
];

const NOTICE = "<!-- Generated from the schemas by `npm run reference`. -->";

const WORDS: Readonly<Record<string, string>> = { string: "text", object: "keys" };

function jsonSchemaOf(schema: z.ZodType = z.strictObject({})): JsonSchema {
  const options = { io: "input", unrepresentable: "any", target: "draft-7" } as const;
  const { $schema: _, ...rest } = z.toJSONSchema(schema, {
    ...options,
    // zod leaves out the default of a key whose value it transforms, such as a topic's name.
    override({ zodSchema, jsonSchema }) {
      const { def } = zodSchema._zod;
      if (def.type === "default") jsonSchema.default ??= def.defaultValue;
    },
  });
  return rest as JsonSchema;
}

function typeOf(schema: JsonSchema): string {
  const values = schema.enum ?? ("const" in schema ? [schema.const] : undefined);
  if (schema.title) return schema.title;
  if (values) return values.map((value) => `\`${value}\``).join(", ");
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(" or ");
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  return [schema.type ?? "any"]
    .flat()
    .map((type) => WORDS[type] ?? type)
    .join(" or ");
}

function rowsOf(schema: JsonSchema, prefix: string): string[][] {
  if (schema.anyOf) return schema.anyOf.flatMap((choice) => rowsOf(choice, prefix));
  if (schema.items) return rowsOf(schema.items, prefix.replace(/\.$/, "[]."));
  return Object.entries(schema.properties ?? {}).flatMap(([key, value]) => {
    const given = JSON.stringify(value.default)?.replace(/^"(.+)"$/, "$1");
    const fallback = given === undefined || given === "{}" ? "" : `\`${given}\``;
    const required = schema.required?.includes(key) ? "required" : fallback;
    const row = [`\`${prefix}${key}\``, typeOf(value), required, value.description ?? ""];
    return [row, ...rowsOf(value, `${prefix}${key}.`)];
  });
}

function markdownOf(rows: readonly string[][]): string {
  if (rows.length === 0) return "";
  const lines = [["Key", "Value", "Default", "Meaning"], ["-", "-", "-", "-"], ...rows];
  return lines
    .map((line) => `| ${line.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`)
    .join("\n");
}

function tableOf(schema: z.ZodType): string {
  return markdownOf(rowsOf(jsonSchemaOf(schema), ""));
}

/** Keys that a kind has in common with an earlier one are named, and not explained again. */
function sectionsOf(plugins: readonly Plugin[]): string[] {
  const explained = new Map<string, Set<string>>();
  return plugins.flatMap(({ kind, description = "", config }) => {
    const rows = rowsOf(jsonSchemaOf(config), "");
    const [closest] = [...explained]
      .map(([other, its]) => ({ other, common: rows.filter((row) => its.has(row.join())) }))
      .filter(({ common }) => common.length > 1)
      .sort((a, b) => b.common.length - a.common.length);
    const common = closest?.common ?? [];
    const own = rows.filter((row) => !common.includes(row));
    explained.set(kind, new Set(own.map((row) => row.join())));
    const keys = common.map(([key]) => key).join(", ");
    const reference =
      keys && ` It has ${keys} as [\`${closest?.other}\`](#${closest?.other}) does.`;
    return [`## \`${kind}\``, description + reference, markdownOf(own)];
  });
}

function pageOf({ noun, shared }: List, plugins: readonly Plugin[]): string[] {
  const common = shared ? [`## Every ${noun}`, tableOf(shared)] : [];
  return [`# The \`config\` of each ${noun}`, ...common, ...sectionsOf(plugins)];
}

/** For editors. A kind that is not built in may have any `config`. */
function choicesOf({ shared }: List, plugins: readonly Plugin[]): object[] {
  return plugins.map(({ kind, config }) => {
    const own = jsonSchemaOf(config);
    const properties = { ...jsonSchemaOf(shared).properties, ...own.properties };
    const then = { properties: { config: { ...own, properties } } };
    return { if: { properties: { kind: { const: kind }, receives: { const: "records" } } }, then };
  });
}

const groupKeys = groupingKeys.safeExtend(publishingKeys.shape);
const editorSchema: JsonSchema = jsonSchemaOf(configKeys);
const pages = new Map<string, string[]>([
  ["configuration", ["# The keys of a configuration", tableOf(configKeys)]],
  ["groups", ["# The `config` of a Group", tableOf(groupKeys)]],
  [
    "files",
    ["# The `config` of an `s3` Destination with `receives: files`", tableOf(filesDestinationKeys)],
  ],
  ["captures", ["# The `config` of a capture", tableOf(capturingKeys)]],
  [
    "fleet",
    [
      "# The keys of a fleet file",
      "It may also have those of a [configuration](configuration.md).",
      tableOf(fleetKeys),
    ],
  ],
  ["statecharts", [(await statechartsPage()).trimEnd()]],
]);
for (const list of LISTS) {
  const plugins = await Promise.all(Object.values(list.plugins).map((load) => load()));
  pages.set(list.name, pageOf(list, plugins));
  Object.assign(editorSchema.properties?.[list.name]?.items ?? {}, {
    allOf: choicesOf(list, plugins),
  });
}
for (const [list, keys] of Object.entries({ groups: groupKeys, captures: capturingKeys })) {
  const entry = editorSchema.properties?.[list]?.items?.properties ?? {};
  entry.config = jsonSchemaOf(keys);
}
const then = { properties: { config: jsonSchemaOf(filesDestinationKeys) } };
editorSchema.properties?.destinations?.items?.allOf?.push({
  if: { properties: { receives: { const: "files" } }, required: ["receives"] },
  then,
});

const draft = { $schema: "http://json-schema.org/draft-07/schema#" };
const files = new Map([
  ["config/schema.json", `${JSON.stringify({ ...draft, ...editorSchema })}\n`],
]);
for (const [name, parts] of pages) {
  files.set(`docs/reference/${name}.md`, `${[NOTICE, ...parts].filter(Boolean).join("\n\n")}\n`);
}
for (const [name, text] of files) {
  const path = new URL(`../${name}`, import.meta.url);
  if (!process.argv.includes("--check")) writeFileSync(path, text);
  else if (readFileSync(path, "utf8") !== text) {
    console.error(`${name} does not match the schemas: run npm run reference`);
    process.exitCode = 1;
  }
}
