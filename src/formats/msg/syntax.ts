import { quoted } from "../payload-value.js";

/** The bytes of each primitive in CDR; for a string, those of its length. */
export const PRIMITIVE_BYTES = {
  bool: 1,
  byte: 1,
  int8: 1,
  uint8: 1,
  int16: 2,
  uint16: 2,
  int32: 4,
  uint32: 4,
  int64: 8,
  uint64: 8,
  float32: 4,
  float64: 8,
  string: 4,
  wstring: 4,
} as const;

export type Primitive = keyof typeof PRIMITIVE_BYTES;

/** `[N]`, `[<=N]` or `[]`, whose `length` is 0. */
export interface ArrayShape {
  readonly kind: "fixed" | "bounded" | "unbounded";
  readonly length: number;
}

/** One field, as a line of a `.msg` file declares it. */
export interface Declaration {
  readonly name: string;
  /** A primitive, or a type as it was written: `Point`, `geometry_msgs/Point`. */
  readonly typeName: string;
  readonly array: ArrayShape | undefined;
  /** The N of `string<=N`, or 0. */
  readonly stringBound: number;
  /** What follows the name, with any comment: the default value, or nothing. */
  readonly defaultText: string;
}

export const SECTION_RULE: string = "=".repeat(80);

const NAME_LENGTH_MAX = 255;
const LINE_BREAK = /\r\n|\r|\n/;
const LINE = /^(\S+)\s+([A-Za-z_]\w*)(?=$|[\s=#])\s*(.*)$/s;
const HEADING = /^(MSG|SRV|ACTION):/;
/** Some writers put no line end before or after the rule between two types. */
const JOINED_RULE = /={80}(?=\s{0,4}MSG:)/g;
const SCALAR_DEFAULT = /^([-+.\d[]|(true|false|nan|inf|infinity)\b)/i;
const TYPE = /^(\w+(?:\/\w+){0,2})(?:<=(\d{1,10}))?(\[(?:(<=)?(\d{1,10}))?\])?$/;

/** `char` is `uint8` in ROS 2. `time` and `duration` are left in bags converted from ROS 1. */
const ALIASES: ReadonlyMap<string, string> = new Map([
  ["char", "uint8"],
  ["time", "builtin_interfaces/msg/Time"],
  ["duration", "builtin_interfaces/msg/Duration"],
]);

export function isPrimitive(typeName: string): typeName is Primitive {
  return Object.hasOwn(PRIMITIVE_BYTES, typeName);
}

/** `pkg/Type` as `pkg/msg/Type`. Any other name stays as it is. */
export function fullTypeName(name: string): string {
  return name.replace(/^([^/]+)\/([^/]+)$/, "$1/msg/$2");
}

/** The full names that a type written in `owner` can stand for, the likeliest first. */
export function meaningsOf(written: string, owner: string): [string, ...string[]] {
  if (written.includes("/")) return [fullTypeName(written)];
  const sibling = `${owner.split("/")[0]}/msg/${written}`;
  return [sibling, written === "Header" ? "std_msgs/msg/Header" : written];
}

export function linesOf(text: string): string[] {
  return text.split(LINE_BREAK);
}

/** The request and response of a service, or the goal, result and feedback of an action. */
export function partsOf(text: string): string[] {
  return text.split(/^[ \t]*-{3,}[ \t]*(?:#.*)?$/m);
}

/** The line that declares a field, without a default value. */
export function lineOf({ name, typeName, array, stringBound }: Declaration): string {
  const size = array?.kind === "bounded" ? `<=${array.length}` : array?.length || "";
  const type = `${typeName.replace("/msg/", "/")}${stringBound > 0 ? `<=${stringBound}` : ""}`;
  return `${type}${array ? `[${size}]` : ""} ${name}`;
}

/** The reverse of `sectionsOf`. The first section is the root. */
export function joinSections(sections: Iterable<readonly [name: string, text: string]>): string {
  return Array.from(sections, ([name, text], index) =>
    index === 0 ? text : `MSG: ${name.replace("/msg/", "/")}\n${text}`,
  ).join(`\n${SECTION_RULE}\n`);
}

/** The lines of each type in a concatenated definition, by full name. The first is `rootName`. */
export function sectionsOf(rootName: string, text: string): Map<string, string[]> {
  let lines: string[] = [];
  const sections = new Map([[fullTypeName(rootName), lines]]);
  let hasBegun = false;
  let isAfterRule = false;
  for (const line of linesOf(text.replace(JOINED_RULE, "\n$&\n"))) {
    const trimmed = line.trim();
    if (/^={3,}$/.test(trimmed)) {
      isAfterRule = hasBegun;
      continue;
    }
    if (!HEADING.test(trimmed)) {
      const isBlank = trimmed === "" || trimmed.startsWith("#");
      // Its fields would otherwise count as those of the type before it.
      if (isAfterRule && !isBlank)
        throw new Error(`no "MSG:" line names the type that has ${quoted(trimmed)}`);
      lines.push(trimmed);
      hasBegun ||= !isBlank;
      continue;
    }
    isAfterRule = false;
    const name = fullTypeName(trimmed.replace(HEADING, "").trim());
    // Some writers head the root with its name too, and some repeat a type.
    if (sections.get(name) === lines && !hasBegun) continue;
    lines = [];
    if (!sections.has(name)) sections.set(name, lines);
  }
  return sections;
}

/** Whether what follows a name is no value, and so would hide a field if it was passed over. */
function isTwoLines(base: string, rest: string): boolean {
  if (rest === "" || rest.startsWith("#")) return false;
  if (/^={4,}$/.test(rest)) return true;
  const isConstant = rest.startsWith("=");
  const [value = ""] = rest.replace(/^=\s*/, "").split("#");
  const [, type = ""] = /^([\w/]+)(?:<=\d+)?(?:\[[^\]]*\])?\s+\w+\s*$/.exec(value) ?? [];
  if (base === "string" || base === "wstring") {
    return !isConstant && (isPrimitive(type) || type.includes("/"));
  }
  if (/^[-+.\w/]+(\[[^\]]*\])?\s+[A-Za-z]/.test(value)) return true;
  return !isConstant && !SCALAR_DEFAULT.test(value);
}

/** The fields of one type. Constants take no bytes, so they are left out. */
export function declarationsOf(typeName: string, lines: readonly string[]): Declaration[] {
  const declarations = new Map<string, Declaration>();
  for (const [index, untrimmed] of lines.entries()) {
    // `trim` also takes off a byte order mark.
    const line = untrimmed.trim();
    if (line === "" || line.startsWith("#")) continue;
    const fault = (cause: string): Error =>
      new Error(`line ${index + 1} of ${typeName}, ${quoted(line)}, ${cause}`);
    if (line === "---") throw fault("belongs to a service or an action, not to a message");
    const [, type = "", name = "", rest = ""] = LINE.exec(line) ?? [];
    const [, base, bound, brackets, atMost, length] = TYPE.exec(type) ?? [];
    if (base === undefined) throw fault('is not of the form "type name"');
    if (isTwoLines(base, rest)) throw fault("runs on into what should be another line");
    if (rest.startsWith("=")) continue;
    if (Math.max(name.length, base.length) > NAME_LENGTH_MAX) {
      throw fault(`has a name of more than ${NAME_LENGTH_MAX} characters`);
    }
    if (declarations.has(name)) throw fault("repeats the name of a field");
    if (Number(length) === 0 || Number(bound) === 0) throw fault("has a size of 0");
    if (bound !== undefined && base !== "string" && base !== "wstring") {
      throw fault("puts a bound on what is not a string");
    }
    const kind = length === undefined ? "unbounded" : atMost ? "bounded" : "fixed";
    declarations.set(name, {
      name,
      typeName: ALIASES.get(base) ?? base,
      array: brackets === undefined ? undefined : { kind, length: Number(length ?? 0) },
      stringBound: Number(bound ?? 0),
      defaultText: rest.startsWith("#") ? "" : rest,
    });
  }
  return [...declarations.values()];
}
