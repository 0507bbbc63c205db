import { createRequire } from "node:module";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { quoted } from "../payload-value.js";
import { type ArrayShape, fullTypeName, joinSections, lineOf } from "./syntax.js";

type IdlParser = typeof import("@foxglove/omgidl-parser");
type IdlField = Extract<
  ReturnType<IdlParser["parseIDL"]>[number],
  { aggregatedKind: "struct" }
>["definitions"][number];

/** The parser takes seconds for more. The largest standard types have about a tenth of this. */
const IDL_LENGTH_MAX: number = 512 * 1024;

/** The parser's time grows faster than the depth of its modules. ROS nests three braces. */
const IDL_DEPTH_MAX = 64;

const SECTION_HEADING = /(?<!=)={3,}\s{0,4}IDL: *[\w/]+/g;

/** IDL has no empty struct, so ROS gives one this field. */
const PLACEHOLDER = "structure_needs_at_least_one_member";

function checkDepth(idl: string): void {
  let depth = 0;
  for (const [brace] of idl.matchAll(/[{}]/g)) {
    depth = brace === "{" ? depth + 1 : Math.max(0, depth - 1);
    if (depth > IDL_DEPTH_MAX) throw new Error(`it nests more than ${IDL_DEPTH_MAX} braces`);
  }
}

function shapeOf({
  name,
  isArray,
  arrayLengths = [],
  arrayUpperBound,
}: IdlField): ArrayShape | undefined {
  const [length, inner] = arrayLengths;
  if (inner !== undefined)
    throw new Error(`${name} is an array of arrays, which ROS does not have`);
  if (length !== undefined) return { kind: "fixed", length };
  if (!isArray) return undefined;
  return { kind: arrayUpperBound ? "bounded" : "unbounded", length: arrayUpperBound ?? 0 };
}

function fieldLine(field: IdlField): string {
  const { name, type, upperBound = 0 } = field;
  const typeName = type.replaceAll("::", "/");
  return lineOf({
    name,
    typeName,
    array: shapeOf(field),
    stringBound: upperBound,
    defaultText: "",
  });
}

/** The `ros2msg` text of a `ros2idl` schema. Throws `BadRecordError`. */
export function msgTextOfIdl(typeName: string, idl: string): string {
  const { parseIDL }: IdlParser = createRequire(import.meta.url)("@foxglove/omgidl-parser");
  try {
    if (idl.length > IDL_LENGTH_MAX)
      throw new Error(`it is longer than ${IDL_LENGTH_MAX} characters`);
    checkDepth(idl);
    const sections = new Map([[fullTypeName(typeName), ""]]);
    for (const type of parseIDL(idl.replace(SECTION_HEADING, "\n"))) {
      if (type.aggregatedKind !== "struct") continue;
      const fields = type.definitions.filter(
        ({ name, isConstant }) => !isConstant && name !== PLACEHOLDER,
      );
      // The comment tells a type without fields from one that the IDL does not define.
      sections.set(
        `${type.name}`.replaceAll("::", "/"),
        fields.map(fieldLine).join("\n") || "# no fields",
      );
    }
    // A service's event is derived from the service, of which IDL has only the two halves.
    const service = /^(.*\/srv\/.*)_Event$/.exec(typeName)?.[1];
    const halves = ["Request", "Response"].map((half) => sections.get(`${service}_${half}`));
    if (halves.every(Boolean)) sections.set(typeName, halves.join("\n---\n"));
    return joinSections(sections);
  } catch (error) {
    const [cause] = messageOf(error).split("\n");
    throw new BadRecordError(`cannot use the IDL of ${quoted(typeName)}: ${cause}`);
  }
}
