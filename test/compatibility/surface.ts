/** What users can rely on in a built checkout, as lines of text. */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { cliProgram } from "../support/program.js";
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

export async function commands() {
  return commandLines(await cliProgram(), "").sort();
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
