import { NESTING_MAX, RECORD_BYTES_MAX, type Schema } from "../../record/record.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import {
  CONTAINER_BYTES,
  DECODED_BYTES_MAX,
  quoted,
  TOO_DEEP,
  TOO_LARGE_DECODED,
  VALUE_BYTES,
} from "../payload-value.js";
import {
  type Declaration,
  declarationsOf,
  fullTypeName,
  isPrimitive,
  meaningsOf,
  PRIMITIVE_BYTES,
  type Primitive,
  sectionsOf,
} from "./syntax.js";

export interface Field extends Declaration {
  readonly type: Primitive | Struct;
}

/** A type that several fields use is one object, so a walk can visit it once. */
export interface Struct {
  /** Such as `sensor_msgs/msg/Imu`. */
  readonly name: string;
  readonly fields: readonly Field[];
  /** No instance takes fewer bytes in CDR. It is at least 1, which bounds every count. */
  readonly bytesMin: number;
  /** Estimates an instance's memory or JSON, apart from the items of its arrays. */
  readonly decodedBytes: number;
  /** Levels of objects and arrays in an instance. */
  readonly depth: number;
}

/** The largest standard types have a few hundred fields and some tens of kilobytes of text. */
const FIELDS_MAX = 10_000;
export const SCHEMA_LENGTH_MAX: number = 4 * 1024 * 1024;

const TIME_TYPES: readonly string[] = [
  "builtin_interfaces/msg/Time",
  "builtin_interfaces/msg/Duration",
];

export function bytesMinOf(type: Primitive | Struct): number {
  return typeof type === "string" ? PRIMITIVE_BYTES[type] : type.bytesMin;
}

export function isByteArray({ type, array }: Field): boolean {
  return array !== undefined && (type === "uint8" || type === "byte");
}

/** What each item of an array counts towards `DECODED_BYTES_MAX`. */
export function itemDecodedBytes(field: Field): number {
  if (isByteArray(field)) return 0;
  return VALUE_BYTES + (typeof field.type === "string" ? 0 : field.type.decodedBytes);
}

export function isTime({ name, fields }: Struct): boolean {
  return TIME_TYPES.includes(name) && fields.map((field) => field.name).join() === "sec,nanosec";
}

/** The root and every type that it uses, each once. */
export function structsOf(root: Struct): Set<Struct> {
  const structs = new Set([root]);
  for (const { fields } of structs) {
    for (const { type } of fields) if (typeof type !== "string") structs.add(type);
  }
  return structs;
}

/** Parses a `ros2msg` schema and links its types. Throws `BadRecordError`. */
export function messageTypeOf({ name, encoding, text }: Schema): Struct {
  try {
    if (text === null) {
      throw new Error("no definition was found; a folder in msg_dirs can supply its .msg file");
    }
    if (encoding !== "ros2msg") {
      throw new Error(`its encoding ${quoted(encoding)} is not supported, only "ros2msg" is`);
    }
    if (text.length > SCHEMA_LENGTH_MAX) {
      throw new Error(`it is longer than ${SCHEMA_LENGTH_MAX} characters`);
    }
    return new Linker(sectionsOf(name, text)).struct(fullTypeName(name));
  } catch (error) {
    throw new BadRecordError(`cannot use the schema of ${quoted(name)}: ${messageOf(error)}`);
  }
}

class Linker {
  readonly #sections: Map<string, string[]>;
  readonly #linked = new Map<string, Struct>();
  readonly #ancestors: string[] = [];
  #fieldCount = 0;

  constructor(sections: Map<string, string[]>) {
    this.#sections = sections;
    // Writers that treat these two as primitives leave their definitions out.
    for (const name of TIME_TYPES) {
      if (!sections.has(name)) sections.set(name, ["int32 sec", "uint32 nanosec"]);
    }
  }

  struct(name: string): Struct {
    const linked = this.#linked.get(name);
    if (linked) return linked;
    if (this.#ancestors.includes(name)) throw new Error(`${name} contains itself`);
    if (this.#ancestors.length >= NESTING_MAX) throw new Error(TOO_DEEP);
    const declarations = declarationsOf(name, this.#sections.get(name) ?? []);
    this.#fieldCount += declarations.length;
    if (this.#fieldCount > FIELDS_MAX) throw new Error(`it has more than ${FIELDS_MAX} fields`);
    this.#ancestors.push(name);
    const fields = declarations.map((field) => ({ ...field, type: this.#typeOf(field, name) }));
    this.#ancestors.pop();
    const struct = measured(name, fields);
    this.#linked.set(name, struct);
    return struct;
  }

  #typeOf({ name, typeName }: Declaration, owner: string): Primitive | Struct {
    if (isPrimitive(typeName)) return typeName;
    const meanings = meaningsOf(typeName, owner);
    const found = meanings.find((meaning) => this.#sections.has(meaning));
    if (found !== undefined) return this.struct(found);
    throw new Error(`it does not define ${meanings[0]}, the type of ${name} in ${owner}`);
  }
}

function measured(name: string, fields: readonly Field[]): Struct {
  // A type without fields is written as one byte.
  let bytesMin = fields.length === 0 ? 1 : 0;
  let decodedBytes = CONTAINER_BYTES;
  let depth = 1;
  for (const { name: key, type, array } of fields) {
    const nested = typeof type === "string" ? undefined : type;
    if (array && array.kind !== "fixed") bytesMin += PRIMITIVE_BYTES.uint32;
    else bytesMin += bytesMinOf(type) * (array?.length ?? 1);
    decodedBytes += key.length + VALUE_BYTES;
    decodedBytes += array ? CONTAINER_BYTES : (nested?.decodedBytes ?? 0);
    depth = Math.max(depth, 1 + (array ? 1 : 0) + (nested?.depth ?? 0));
  }
  if (depth > NESTING_MAX) throw new Error(TOO_DEEP);
  if (bytesMin > RECORD_BYTES_MAX) {
    throw new Error(`no ${name} fits in a Record of ${RECORD_BYTES_MAX / 2 ** 20} MiB`);
  }
  if (decodedBytes > DECODED_BYTES_MAX) throw new Error(TOO_LARGE_DECODED);
  return { name, fields, bytesMin, decodedBytes, depth };
}
