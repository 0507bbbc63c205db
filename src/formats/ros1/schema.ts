/** The ROS 2 form of a ROS 1 type. */
import type { Schema } from "../../record/record.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { SCHEMA_LENGTH_MAX } from "../msg/message-type.js";
import { declarationsOf, fullTypeName, joinSections, lineOf, sectionsOf } from "../msg/syntax.js";
import { quoted } from "../payload-value.js";

export const HEADER = "std_msgs/msg/Header";

/** Where the first releases of ROS 1 had it. */
const EARLY_HEADER = "roslib/msg/Header";

/** What tf2 took over from tf, field for field. */
const RENAMED: ReadonlyMap<string, string> = new Map([
  ["tf/msg/tfMessage", "tf2_msgs/msg/TFMessage"],
]);

/** `byte` is signed in ROS 1, and `Header` is always that of `std_msgs`. */
const TYPES: ReadonlyMap<string, string> = new Map([
  ["byte", "int8"],
  ["Header", HEADER],
  ["roslib/Header", HEADER],
]);

export function ros2NameOf(typeName: string): string {
  const name = fullTypeName(typeName);
  return RENAMED.get(name) ?? name;
}

/** A `ros2msg` schema with the same fields, but for a Header's `seq`. Throws `BadRecordError`. */
export function ros2SchemaOf({ name, encoding, text }: Schema): Schema & { readonly text: string } {
  try {
    if (encoding !== "ros1msg")
      throw new Error(`its encoding is ${quoted(encoding)}, not "ros1msg"`);
    if (text === null) throw new Error("no definition was found");
    if (text.length > SCHEMA_LENGTH_MAX)
      throw new Error(`it is longer than ${SCHEMA_LENGTH_MAX} characters`);
    const sections = new Map<string, string>();
    for (const [written, lines] of sectionsOf(name, text)) {
      const type = written === EARLY_HEADER ? HEADER : written;
      const declared = declarationsOf(type, lines);
      if (type === HEADER && declared.shift()?.name !== "seq")
        throw new Error("its Header does not start with seq");
      const fields = declared.map((field) => ({
        ...field,
        typeName: TYPES.get(field.typeName) ?? field.typeName,
      }));
      sections.set(type, fields.map(lineOf).join("\n"));
    }
    for (const time of ["builtin_interfaces/Time", "builtin_interfaces/Duration"]) {
      const isUsed = [...sections.values()].some((fields) => fields.includes(time));
      if (isUsed) sections.set(fullTypeName(time), "int32 sec\nuint32 nanosec");
    }
    return { name: ros2NameOf(name), encoding: "ros2msg", text: joinSections(sections) };
  } catch (error) {
    throw new BadRecordError(`cannot use the schema of ${quoted(name)}: ${messageOf(error)}`);
  }
}
