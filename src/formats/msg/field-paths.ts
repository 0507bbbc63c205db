import { isIndex, type Path } from "../payload-value.js";
import { isTime, type Struct } from "./message-type.js";
import type { Primitive } from "./syntax.js";

/** What `select` gives for a path. */
export interface PathType {
  /** `time` is a ROS Time or Duration, `{ sec, nanosec }`. `byte` and `char` are `uint8`. */
  readonly type: Exclude<Primitive, "byte"> | "struct" | "time";
  /** How many arrays are around it. An innermost array of `uint8` is a Uint8Array. */
  readonly arrayDepth: number;
  /** Set for a `time` that is a Duration. */
  readonly isDuration?: true;
}

/** Types that share their parts can have more paths than would fit in memory. */
export const PATHS_MAX = 5000;

export function typeAt(root: Struct, path: Path): PathType | undefined {
  let type: Primitive | Struct = root;
  let arrayDepth = 0;
  for (let at = 0; at < path.length; at++) {
    if (typeof type === "string") return undefined;
    const field: Struct["fields"][number] | undefined = type.fields.find(
      ({ name }) => name === path[at],
    );
    if (!field) return undefined;
    type = field.type;
    if (!field.array) continue;
    if (!isIndex(path[at + 1] ?? "")) arrayDepth++;
    else if (Number(path[++at]) >= (field.array.length || Infinity)) return undefined;
  }
  if (typeof type !== "string" && isTime(type) && type.name.endsWith("/Duration")) {
    return { type: "time", arrayDepth, isDuration: true };
  }
  if (typeof type !== "string") return { type: isTime(type) ? "time" : "struct", arrayDepth };
  return { type: type === "byte" ? "uint8" : type, arrayDepth };
}

/** The dotted path of every field, the shallow ones first. */
export function fieldPathsOf(root: Struct): string[] {
  const paths: string[] = [];
  const queue = [{ prefix: "", struct: root }];
  for (const { prefix, struct } of queue) {
    for (const { name, type } of struct.fields) {
      if (paths.push(prefix + name) === PATHS_MAX) return paths;
      if (typeof type !== "string") queue.push({ prefix: `${prefix}${name}.`, struct: type });
    }
  }
  return paths;
}
