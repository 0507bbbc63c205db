/** TypeScript declarations of message types, which describe what a CDR `Codec` decodes. */
import { type Field, isByteArray, type Struct, structsOf } from "./msg/message-type.js";
import type { Primitive } from "./msg/syntax.js";

const PRIMITIVES: Partial<Record<Primitive, string>> = {
  bool: "boolean",
  int64: "bigint",
  uint64: "bigint",
  string: "string",
  wstring: "string",
};

/** ROS allows names that TypeScript does not: a package `function`, or a type `Uint8Array`. */
const RESERVED = new Set(
  `Messages Uint8Array any bigint boolean break case catch class const continue debugger default
  delete do else enum export extends false finally for function if implements import in instanceof
  interface let never new null number object package private protected public return static string
  super switch symbol this throw true try typeof undefined unknown var void while with yield`.split(
    /\s+/,
  ),
);

function identifier(name: string): string {
  return RESERVED.has(name) || /^\d/.test(name) ? `_${name}` : name;
}

/** `sensor_msgs/msg/Imu` is `sensor_msgs.Imu`. */
function namesOf({ name }: Struct): [space: string, own: string] {
  const parts = name.split("/");
  return [identifier(parts[0] as string), identifier(parts.at(-1) as string)];
}

function typeText(field: Field): string {
  const { type, array } = field;
  if (isByteArray(field)) return "Uint8Array";
  const item = typeof type === "string" ? (PRIMITIVES[type] ?? "number") : namesOf(type).join(".");
  return array ? `${item}[]` : item;
}

function declarationLines(struct: Struct): string[] {
  const [, name] = namesOf(struct);
  if (struct.fields.length === 0) return [`export type ${name} = { [field: string]: never };`];
  const fields = struct.fields.map((field) => `  ${field.name}: ${typeText(field)};`);
  return [`export interface ${name} {`, ...fields, "}"];
}

/** A module with a namespace for each package, and `Messages`, which has each type by ROS name. */
export function declarationsFor(roots: readonly Struct[]): string {
  const all = roots.flatMap((root) => [...structsOf(root)]);
  const structs = [...new Map(all.map((struct) => [struct.name, struct])).values()].sort(
    (left, right) => (left.name < right.name ? -1 : 1),
  );
  const spaces = new Map<string, string[]>();
  for (const struct of structs) {
    const [space] = namesOf(struct);
    spaces.set(space, [...(spaces.get(space) ?? []), ...declarationLines(struct)]);
  }
  const block = (head: string, lines: readonly string[]): string =>
    [`export ${head} {`, ...lines.map((line) => `  ${line}`), "}\n"].join("\n");
  const entries = structs.map((one) => `${JSON.stringify(one.name)}: ${namesOf(one).join(".")};`);
  return [
    "// Written by `dc-engine types`.\n",
    ...Array.from(spaces, ([space, lines]) => block(`declare namespace ${space}`, lines)),
    block("interface Messages", entries),
  ].join("\n");
}
