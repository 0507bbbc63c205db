/**
 * Protobuf messages as plain values. The library resolves the descriptors and reads the wire
 * types. The walk over a message is ours, since the library's cannot stop at a memory limit.
 */
import { createRequire } from "node:module";
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import type { BinaryReader } from "@bufbuild/protobuf/wire";
import { NESTING_MAX, type Schema } from "../../record/record.js";
import type { Codec } from "../codec.js";
import { stringifyJson } from "../json/json.js";
import { PATHS_MAX, type PathType } from "../msg/field-paths.js";
import {
  badValue,
  CONTAINER_BYTES,
  DECODED_BYTES_MAX,
  isIndex,
  type Path,
  TOO_DEEP,
  TOO_LARGE_DECODED,
  VALUE_BYTES,
  ValueFault,
  valueAt,
} from "../payload-value.js";
import { descriptorOf } from "./descriptor.js";

const WireType = { varint: 0, bits64: 1, sized: 2, groupStart: 3, groupEnd: 4, bits32: 5 } as const;

const FIXED_BYTES: Readonly<Record<number, number>> = {
  [WireType.bits64]: 8,
  [WireType.bits32]: 4,
};

interface Scalar {
  readonly type: PathType["type"];
  readonly wireType: number;
  readonly zero: unknown;
  read(reader: BinaryReader): unknown;
}

const scalar = (
  type: Scalar["type"],
  wireType: number,
  zero: unknown,
  read: Scalar["read"],
): Scalar => ({ type, wireType, zero, read });

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

const INT32 = 5;
const BYTES = 12;

/** By the number of the type in `FieldDescriptorProto`. */
const SCALARS: Readonly<Record<number, Scalar>> = {
  1: scalar("float64", WireType.bits64, 0, (reader) => reader.double()),
  2: scalar("float32", WireType.bits32, 0, (reader) => reader.float()),
  3: scalar("int64", WireType.varint, 0n, (reader) => BigInt(reader.int64())),
  4: scalar("uint64", WireType.varint, 0n, (reader) => BigInt(reader.uint64())),
  [INT32]: scalar("int32", WireType.varint, 0, (reader) => reader.int32()),
  6: scalar("uint64", WireType.bits64, 0n, (reader) => BigInt(reader.fixed64())),
  7: scalar("uint32", WireType.bits32, 0, (reader) => reader.fixed32()),
  8: scalar("bool", WireType.varint, false, (reader) => reader.bool()),
  9: scalar("string", WireType.sized, "", (reader) => utf8.decode(reader.bytes())),
  [BYTES]: scalar(
    "uint8",
    WireType.sized,
    new Uint8Array(0),
    (reader) => new Uint8Array(reader.bytes()),
  ),
  13: scalar("uint32", WireType.varint, 0, (reader) => reader.uint32()),
  15: scalar("int32", WireType.bits32, 0, (reader) => reader.sfixed32()),
  16: scalar("int64", WireType.bits64, 0n, (reader) => BigInt(reader.sfixed64())),
  17: scalar("int32", WireType.varint, 0, (reader) => reader.sint32()),
  18: scalar("int64", WireType.varint, 0n, (reader) => BigInt(reader.sint64())),
};

/** `FeatureSet.FieldPresence.IMPLICIT`: a field that is left out has its zero. */
const IMPLICIT_PRESENCE = 2;

const isTime = ({ typeName }: DescMessage): boolean =>
  typeName === "google.protobuf.Timestamp" || typeName === "google.protobuf.Duration";

/** Of the field, or of its items or a map's values. An enum is its number, as a ROS constant is. */
const scalarOf = (field: DescField): Scalar => SCALARS[field.scalar ?? INT32] as Scalar;

type Members = Record<string, unknown>;

function put(members: Members, key: string, value: unknown): void {
  if (key !== "__proto__") members[key] = value;
  else
    Object.defineProperty(members, key, {
      value,
      enumerable: true,
      writable: true,
      configurable: true,
    });
}

const fieldsByNumber = new WeakMap<DescMessage, ReadonlyMap<number, DescField>>();

/** The reading of one payload. */
class MessageWalk {
  readonly #reader: BinaryReader;
  #decodedBytes = 0;

  constructor(reader: BinaryReader) {
    this.#reader = reader;
  }

  /** Reads up to `end`, or to the end of a group. A message that comes twice is merged into `known`. */
  message(type: DescMessage, end: number, depth: number, known?: Members): Members {
    if (depth > NESTING_MAX) throw new ValueFault(TOO_DEEP);
    const reader = this.#reader;
    const fields =
      fieldsByNumber.get(type) ?? new Map(type.fields.map((field) => [field.number, field]));
    fieldsByNumber.set(type, fields);
    const members = known && !isTime(type) ? known : this.#blank(type);
    while (reader.pos < end) {
      const [number, wireType] = reader.tag();
      if (wireType === WireType.groupEnd && end === Number.POSITIVE_INFINITY) return members;
      const field = fields.get(number);
      try {
        if (field) this.#field(field, wireType, members, depth);
        else reader.skip(wireType, number);
      } catch (error) {
        throw ValueFault.within(field?.name ?? `field ${number}`, error);
      }
    }
    if (reader.pos > end) throw new ValueFault("a field runs past the end of its message");
    return isTime(type) ? timeOf(members) : members;
  }

  #blank({ fields }: DescMessage): Members {
    const members: Members = {};
    this.#count(CONTAINER_BYTES);
    for (const field of fields) {
      const { name, fieldKind, presence } = field;
      const isContainer = fieldKind === "list" || fieldKind === "map";
      this.#count(VALUE_BYTES + name.length + (isContainer ? CONTAINER_BYTES : 0));
      if (isContainer) put(members, name, fieldKind === "list" ? [] : {});
      else if (fieldKind === "message") put(members, name, null);
      else
        put(
          members,
          name,
          presence === IMPLICIT_PRESENCE ? scalarOf(field).zero : (field.getDefaultValue() ?? null),
        );
    }
    return members;
  }

  #field(field: DescField, wireType: number, members: Members, depth: number): void {
    const known = members[field.name];
    if (field.fieldKind === "map") this.#entry(field, wireType, known as Members, depth + 1);
    else if (field.fieldKind !== "list") {
      for (const { name } of field.oneof?.fields ?? []) put(members, name, null);
      put(
        members,
        field.name,
        this.#value(field, wireType, depth, (known ?? undefined) as Members),
      );
    } else if (
      wireType === WireType.sized &&
      !field.message &&
      scalarOf(field).wireType !== wireType
    ) {
      const end = this.#end(wireType);
      while (this.#reader.pos < end)
        (known as unknown[]).push(this.#value(field, scalarOf(field).wireType, depth));
      if (this.#reader.pos > end) throw new ValueFault("its last item is cut short");
    } else (known as unknown[]).push(this.#value(field, wireType, depth + 1));
  }

  #entry(
    field: DescField & { fieldKind: "map" },
    wireType: number,
    map: Members,
    depth: number,
  ): void {
    const keyType = SCALARS[field.mapKey] as Scalar;
    let key = keyType.zero;
    let value = field.message ? null : scalarOf(field).zero;
    const end = this.#end(wireType);
    while (this.#reader.pos < end) {
      const [number, entryWireType] = this.#reader.tag();
      if (number === 1) key = this.#scalar(keyType, entryWireType);
      else if (number === 2) value = this.#value(field, entryWireType, depth);
      else this.#reader.skip(entryWireType, number);
    }
    if (this.#reader.pos > end)
      throw new ValueFault("a key or value runs past the end of its entry");
    this.#count(CONTAINER_BYTES);
    put(map, String(key), value);
  }

  #value(field: DescField, wireType: number, depth: number, known?: Members): unknown {
    if (!field.message) return this.#scalar(scalarOf(field), wireType);
    const end = wireType === WireType.groupStart ? Number.POSITIVE_INFINITY : this.#end(wireType);
    return this.message(field.message, end, depth + 1, known);
  }

  #scalar(type: Scalar, wireType: number): unknown {
    if (wireType !== type.wireType) throw wrongWireType(wireType);
    const { pos, len } = this.#reader;
    if (pos + (FIXED_BYTES[wireType] ?? 0) > len) throw new ValueFault("it is cut short");
    this.#count(type.type === "uint8" ? 4 * CONTAINER_BYTES : VALUE_BYTES);
    return type.read(this.#reader);
  }

  /** Reads the length of what follows, and gives where that ends. */
  #end(wireType: number): number {
    if (wireType !== WireType.sized) throw wrongWireType(wireType);
    const length = this.#reader.uint32();
    const left = this.#reader.len - this.#reader.pos;
    if (length > left)
      throw new ValueFault(`a length of ${length} does not fit in the ${left} bytes left`);
    return this.#reader.pos + length;
  }

  #count(bytes: number): void {
    this.#decodedBytes += bytes;
    if (this.#decodedBytes > DECODED_BYTES_MAX) throw new ValueFault(TOO_LARGE_DECODED);
  }
}

function wrongWireType(wireType: number): ValueFault {
  return new ValueFault(
    `it has the wire type ${wireType}, so it was written with another definition`,
  );
}

/** The form of a ROS time, whose nanoseconds are never negative. */
function timeOf({ seconds, nanos }: Members): Members {
  const carry = Math.floor(Number(nanos ?? 0) / 1e9);
  return { sec: Number(seconds ?? 0) + carry, nanosec: Number(nanos ?? 0) - carry * 1e9 };
}

function typeAt(root: DescMessage, path: Path): PathType | undefined {
  let message: DescMessage | undefined = root;
  let type: PathType["type"] = isTime(root) ? "time" : "struct";
  let arrayDepth = 0;
  for (let at = 0; at < path.length; at++) {
    if (type === "time") {
      const part = at + 1 === path.length && ["sec", "nanosec"].indexOf(path[at] as string);
      return part === 0 || part === 1
        ? { type: part === 0 ? "float64" : "uint32", arrayDepth }
        : undefined;
    }
    const field: DescField | undefined = message?.fields.find(({ name }) => name === path[at]);
    if (!field) return undefined;
    if (field.fieldKind === "map" && ++at === path.length) return { type: "struct", arrayDepth };
    for (const isArray of [field.fieldKind === "list", field.scalar === BYTES]) {
      if (isArray && isIndex(path[at + 1] ?? "")) at++;
      else if (isArray) arrayDepth++;
    }
    message = field.message;
    type = message ? (isTime(message) ? "time" : "struct") : scalarOf(field).type;
  }
  if (message?.typeName === "google.protobuf.Duration")
    return { type, arrayDepth, isDuration: true };
  return { type, arrayDepth };
}

/** The paths end at a map, and at a message inside one of its own type. */
function fieldPathsOf(root: DescMessage): string[] {
  const paths: string[] = [];
  const queue = [{ prefix: "", types: [root] }];
  for (const { prefix, types } of queue) {
    const type = types.at(-1) as DescMessage;
    if (isTime(type)) paths.push(`${prefix}sec`, `${prefix}nanosec`);
    for (const { name, message, fieldKind } of isTime(type) ? [] : type.fields) {
      if (paths.push(prefix + name) >= PATHS_MAX) return paths;
      if (!message || fieldKind === "map" || types.includes(message)) continue;
      queue.push({ prefix: `${prefix}${name}.`, types: [...types, message] });
    }
  }
  return paths;
}

/** Throws `BadRecordError` for a schema that cannot be used. */
export function protobufCodec(schema: Schema): Codec {
  const root = descriptorOf(schema);
  const wire: typeof import("@bufbuild/protobuf/wire") = createRequire(import.meta.url)(
    "@bufbuild/protobuf/wire",
  );
  const decode = (bytes: Uint8Array): unknown => {
    try {
      return new MessageWalk(new wire.BinaryReader(bytes)).message(root, bytes.length, 1);
    } catch (error) {
      throw badValue(`cannot decode ${root.typeName}`, error);
    }
  };
  const json = (bytes: Uint8Array): string => stringifyJson(decode(bytes));
  return {
    decode,
    json,
    writeJson: (bytes, out) => out.json(json(bytes)),
    select: (paths) => (bytes) => {
      const value = decode(bytes);
      return paths.map((path) => valueAt(value, path));
    },
    typeAt: (path) => typeAt(root, path),
    fieldPaths: () => fieldPathsOf(root),
  };
}
