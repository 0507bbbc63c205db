/** What users can rely on in a built checkout, as lines of text. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { declarationsOf, exportsOf } from "./declarations.js";

export function library(root: string) {
  const entry = join(root, "dist/index.d.ts");
  const names = exportsOf(entry).sort();
  return [...names.map((name) => `export ${name}`), ...declarationsOf(entry, names)];
}

function traits(values: object) {
  return Object.entries(values)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${JSON.stringify(value)}`)
    .join("");
}

function commandLines(command: Command, parents: string) {
  const path = `${parents} ${command.name()}`.trim();
  const values = ({ defaultValue, argChoices }) =>
    traits({ default: defaultValue, of: argChoices });
  const given = command.registeredArguments.map((one) => {
    const name = `${one.name()}${one.variadic ? "..." : ""}`;
    return ` ${one.required ? `<${name}>` : `[${name}]`}${values(one)}`;
  });
  return [
    `${[path, ...command.aliases()].join("|")}${given.join("")}`,
    ...command.options.map(
      (one) => `${path} ${one.flags}${one.mandatory ? " required" : ""}${values(one)}`,
    ),
    ...command.commands.flatMap((child) => commandLines(child, path)),
  ];
}

/** Importing `main.ts` would run it, so this loads the commands that it lists. */
export async function commands(root: string) {
  const program = new Command("dc-engine");
  const main = readFileSync(join(root, "src/cli/main.ts"), "utf8");
  for (const [, name] of main.matchAll(/import\("\.\/([\w-]+)\.js"\),/g)) {
    (await import(join(root, `src/cli/${name}.ts`))).register(program);
  }
  return commandLines(program, "").sort();
}

/** A line for each key of a JSON Schema, with its type, limits and default. */
export function keyLines(schema, path: string, isRequired = false): string[] {
  const { properties = {}, required = [], items, allOf = [], anyOf, oneOf, ...rest } = schema;
  const { description: _, $schema: __, additionalProperties: others, ...limits } = rest;
  const kindOf = ({ kind, receives }) => [kind?.const, receives?.const?.replace("records", "")];
  const isOpen = typeof others === "object";
  return [
    ...(anyOf || oneOf ? [] : [`${path}${isRequired ? " required" : ""}${traits(limits)}`]),
    ...(anyOf ?? oneOf ?? []).flatMap((one) => keyLines({ ...limits, ...one }, path, isRequired)),
    ...(items ? keyLines(items, `${path}[]`) : []),
    ...(isOpen ? keyLines(others, `${path}.*`) : []),
    ...Object.entries(properties).flatMap(([key, value]) =>
      keyLines(value, `${path}.${key}`.replace(/^\./, ""), required.includes(key)),
    ),
    ...allOf.flatMap((part) => {
      const kind = kindOf(part.if?.properties ?? {})
        .filter(Boolean)
        .join(",");
      return keyLines(part.then ?? part, kind ? path.replace(/\[\]$/, `[${kind}]`) : path);
    }),
  ];
}

export function configuration(root: string) {
  const schema = JSON.parse(readFileSync(join(root, "config/schema.json"), "utf8"));
  return [...new Set(keyLines(schema, ""))].sort();
}

/** Every path that the server names, and the types of what its routes take and give. */
export function routes(root: string) {
  const folder = join(root, "src/console");
  const paths = readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(".ts") && !name.startsWith("page"))
    .flatMap(
      (name) => readFileSync(join(folder, name), "utf8").match(/"\/(api\/.+?|metrics)"/g) ?? [],
    )
    .filter((path) => /^"[\w/:-]+"$/.test(path));
  const types = ["GetRoutes", "PostRoutes", "Events"];
  return [...new Set(paths.sort()), ...declarationsOf(join(root, "dist/console/api.d.ts"), types)];
}
