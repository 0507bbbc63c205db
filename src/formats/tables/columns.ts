/** What a table is made of, whatever its file format, and the columns of a message type. */
import type { ScalarType } from "../../record/dataset.js";
import { BadRecordError } from "../../support/errors.js";
import { literal } from "../cdr/compile.js";
import type { Codec } from "../codec.js";
import type { PathType } from "../msg/field-paths.js";
import type { Path } from "../payload-value.js";

/** `duration` is in nanoseconds, as `ts` is. `json` is the JSON text of any value. */
export type CellType = ScalarType | "duration" | "json";

/** Where some values are, and what they are. */
export interface Leaf {
  readonly type: CellType;
  /** The path to the value. For a list, the path to it, and then the path within each item. */
  readonly paths: readonly Path[];
}

/** A column's paths start at a row, which is an array. */
export interface TableColumn extends Leaf {
  readonly name: string;
}

export type Row = readonly unknown[];

/** Takes the file's bytes in order, and may keep them. */
export type Sink = (bytes: Uint8Array) => void;

export interface TableWriter {
  /** The memory that `flush` would free. */
  readonly heldBytes: number;
  add(row: Row): void;
  flush(): void;
  end(): void;
}

export type OpenTable = (
  columns: readonly TableColumn[],
  sink: Sink,
  metadata?: Readonly<Record<string, string>>,
) => TableWriter;

/** Wider tables are of no use to their readers, and each column takes memory. */
export const COLUMNS_MAX = 4000;

export type Getter = (value: unknown) => unknown;

const getters = new Map<string, Getter>();

/** Compiled, since a loop over the steps would make every property access a slow one. */
export function getterOf(path: Path): Getter {
  const key = JSON.stringify(path);
  let getter = getters.get(key);
  if (!getter) {
    const steps = path.map((step) => {
      const name = /^\d$/.test(step) ? step : literal(step);
      const isOwn = step in Object.prototype ? `v && Object.hasOwn(v, ${name})` : "true";
      return `v = ${isOwn} ? v?.[${name}] : undefined;`;
    });
    getter = new Function("v", `${steps.join("")} return v;`) as Getter;
    if (getters.size >= COLUMNS_MAX) getters.clear();
    getters.set(key, getter);
  }
  return getter;
}

/** A time or a duration: nanoseconds already, or ROS's `{ sec, nanosec }`. */
export function nanosOf(value: unknown): bigint {
  if (typeof value !== "object") return BigInt(value as bigint);
  const { sec, nanosec } = value as { sec: number; nanosec: number };
  return BigInt(sec) * 1_000_000_000n + BigInt(nanosec);
}

/** 64 bits of nanoseconds reach 292 years each way. A protobuf time can lie further out. */
const SECONDS_MAX = 9_223_372_035;

/** Makes a check that throws for a message with such a time, before any of its row is written. */
export function timeCheckOf(leaves: readonly Leaf[]): (data: unknown) => void {
  const times = leaves
    .filter(({ type }) => type === "ts" || type === "duration")
    .map(({ paths }) => ({ name: paths.flat().join("."), getters: paths.map(getterOf) }));
  const fits = (within: unknown, getters: readonly Getter[], depth: number): boolean => {
    const value = getters[depth]?.(within);
    if (Array.isArray(value)) return value.every((item) => fits(item, getters, depth + 1));
    return Math.abs(Number((value as { sec?: number } | null)?.sec ?? 0)) <= SECONDS_MAX;
  };
  return (data) => {
    for (const { name, getters } of times) {
      if (fits(data, getters, 0)) continue;
      throw new BadRecordError(`${name} does not fit 64 bits of nanoseconds`);
    }
  };
}

/** The paths of a field of what `paths` leads to. */
export function fieldOf(paths: readonly Path[], name: string): Path[] {
  return [...paths.slice(0, -1), [...(paths.at(-1) ?? []), name]];
}

/** The paths of the items of what `paths` leads to, through so many levels of lists. */
export function itemsOf(paths: readonly Path[], depth: number): Path[] {
  return [...paths, ...Array.from({ length: depth }, () => [])];
}

const CELL_TYPES: Readonly<Record<PathType["type"], CellType>> = {
  bool: "bool",
  int8: "i8",
  uint8: "u8",
  int16: "i16",
  uint16: "u16",
  int32: "i32",
  uint32: "u32",
  int64: "i64",
  uint64: "u64",
  float32: "f32",
  float64: "f64",
  string: "str",
  wstring: "str",
  time: "ts",
  // Only for one that has no fields of its own, such as a map.
  struct: "json",
};

/** In the order of the definition. Undefined without a schema, or for one with too many fields. */
export function leavesOfType(codec: Codec): Leaf[] | undefined {
  const all = codec.typeAt && codec.fieldPaths?.();
  if (!all || all.length > COLUMNS_MAX) return undefined;
  const children = new Map<string, string[]>();
  for (const dotted of all) {
    const dot = dotted.lastIndexOf(".");
    const parent = dotted.slice(0, Math.max(dot, 0));
    children.set(parent, [...(children.get(parent) ?? []), dotted.slice(dot + 1)]);
  }
  const below = (parent: readonly Path[]): Leaf[] =>
    (children.get(parent.flat().join(".")) ?? []).flatMap((name): Leaf[] => {
      const own = fieldOf(parent, name);
      const found = codec.typeAt?.(own.flat());
      if (!found) return [{ type: "json", paths: own }];
      const depth = found.arrayDepth - (parent.length - 1);
      if (found.type === "uint8" && depth > 0) {
        return [{ type: "bytes", paths: itemsOf(own, depth - 1) }];
      }
      const paths = itemsOf(own, depth);
      if (found.type === "struct" && children.has(own.flat().join("."))) return below(paths);
      return [{ type: found.isDuration ? "duration" : CELL_TYPES[found.type], paths }];
    });
  return below([[]]);
}

/** Readers tell names apart without regard to case. */
function freeName(taken: Set<string>, candidate: (attempt: number) => string): string {
  for (let attempt = 0; ; attempt++) {
    const name = candidate(attempt);
    if (taken.has(name.toLowerCase())) continue;
    taken.add(name.toLowerCase());
    return name;
  }
}

/** What every Record has, such as its time. */
export type OwnColumn = readonly [name: string, type: CellType];

/**
 * For rows that hold the values of `own`, and then the payload. A field keeps its name, and an own
 * column of that name gets a `_` in front. A field gets one only if its name is `reserved`.
 */
export function columnsOf(
  own: readonly OwnColumn[],
  leaves: readonly Leaf[],
  reserved: readonly string[] = [],
): TableColumn[] {
  const taken = new Set(reserved);
  const fields = leaves.map(({ type, paths: [first = [], ...rest] }) => {
    const dotted = [first, ...rest].flat().join(".") || "data";
    const base = reserved.includes(dotted.toLowerCase()) ? `_${dotted}` : dotted;
    const name = freeName(taken, (attempt) => (attempt === 0 ? base : `${base}:${attempt}`));
    return { name, type, paths: [[String(own.length), ...first], ...rest] };
  });
  const leading = own.map(([base, type], index) => {
    const name = freeName(taken, (attempt) => "_".repeat(attempt) + base);
    return { name, type, paths: [[String(index)]] };
  });
  return [...leading, ...fields];
}
