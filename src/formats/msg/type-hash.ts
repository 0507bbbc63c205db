import { createHash } from "node:crypto";
import type { Schema } from "../../record/record.js";
import { type Field, messageTypeOf, type Struct, structsOf } from "./message-type.js";
import { type ArrayShape, type Primitive, SECTION_RULE } from "./syntax.js";

const NESTED_TYPE_ID = 1;
const BOUNDED_STRING_OFFSET = 4;

const TYPE_IDS: Readonly<Record<Primitive, number>> = {
  int8: 2,
  uint8: 3,
  int16: 4,
  uint16: 5,
  int32: 6,
  uint32: 7,
  int64: 8,
  uint64: 9,
  float32: 10,
  float64: 11,
  bool: 15,
  byte: 16,
  string: 17,
  wstring: 18,
};

const ARRAY_OFFSETS: Readonly<Record<ArrayShape["kind"], number>> = {
  fixed: 48,
  bounded: 96,
  unbounded: 144,
};

type HashedField = Pick<Field, "name" | "type" | "array" | "stringBound">;

const PLACEHOLDER: HashedField = {
  name: "structure_needs_at_least_one_member",
  type: "uint8",
  array: undefined,
  stringBound: 0,
};

/** `RIHS01_` and 64 hex digits, as ROS 2 computes it. Throws `BadRecordError`. */
export function typeHash(schema: Schema): string {
  const root = messageTypeOf(schema);
  const [, ...used] = structsOf(root);
  used.sort((a, b) => (a.name < b.name ? -1 : 1));
  const json = JSON.stringify({
    type_description: descriptionOf(root),
    referenced_type_descriptions: used.map(descriptionOf),
  });
  // ROS hashes Python's spelling of the JSON. No valid name holds a comma or a colon.
  const spaced = json.replace(/[,:]/g, "$& ");
  return `RIHS01_${createHash("sha256").update(spaced).digest("hex")}`;
}

/**
 * The hash of a service such as `std_srvs/srv/Trigger`. `request` and `response` are `ros2msg`
 * text, each followed by the types that it uses.
 */
export function serviceHash(name: string, request: string, response: string): string {
  const sections = [
    `${name}_Request request_message\n${name}_Response response_message\n${name}_Event event_message`,
    `MSG: ${name}_Request\n${request}`,
    `MSG: ${name}_Response\n${response}`,
    `MSG: ${name}_Event\nservice_msgs/ServiceEventInfo info\n${name}_Request[<=1] request\n${name}_Response[<=1] response`,
    "MSG: service_msgs/ServiceEventInfo\nuint8 event_type\nbuiltin_interfaces/Time stamp\nchar[16] client_gid\nint64 sequence_number",
  ];
  return typeHash({ name, encoding: "ros2msg", text: sections.join(`\n${SECTION_RULE}\n`) });
}

function descriptionOf({ name, fields }: Struct): object {
  return { type_name: name, fields: (fields.length > 0 ? fields : [PLACEHOLDER]).map(fieldOf) };
}

function fieldOf({ name, type, array, stringBound }: HashedField): object {
  const itemId = typeof type === "string" ? TYPE_IDS[type] : NESTED_TYPE_ID;
  const offset =
    (stringBound > 0 ? BOUNDED_STRING_OFFSET : 0) + (array ? ARRAY_OFFSETS[array.kind] : 0);
  return {
    name,
    type: {
      type_id: itemId + offset,
      capacity: array?.length ?? 0,
      string_capacity: stringBound,
      nested_type_name: typeof type === "string" ? "" : type.name,
    },
  };
}

/** One type as `get_type_description` gives it, which is also the form that is hashed. */
export interface DescribedType {
  readonly type_name: string;
  readonly fields: readonly {
    readonly name: string;
    readonly type: {
      readonly type_id: number;
      readonly capacity: number | bigint;
      readonly string_capacity: number | bigint;
      readonly nested_type_name: string;
    };
  }[];
}

/** The reverse of `descriptionOf`. Throws for a type that only IDL can express. */
export function msgTextOf({ type_name, fields }: DescribedType): string {
  const lines = fields.map(
    ({ name, type: { type_id, capacity, string_capacity, nested_type_name } }) => {
      const shapes = ["", `[${capacity}]`, `[<=${capacity}]`, "[]"];
      const isBounded = string_capacity > 0;
      const itemId = (type_id % ARRAY_OFFSETS.fixed) - (isBounded ? BOUNDED_STRING_OFFSET : 0);
      const primitive = Object.entries(TYPE_IDS).find(([, id]) => id === itemId)?.[0];
      const item = itemId === NESTED_TYPE_ID ? nested_type_name.replace("/msg/", "/") : primitive;
      const shape = shapes[Math.floor(type_id / ARRAY_OFFSETS.fixed)];
      if (item === undefined || shape === undefined) {
        throw new Error(
          `the field ${name} of ${type_name} has the type ${type_id}, which no .msg file can have`,
        );
      }
      return `${item}${isBounded ? `<=${string_capacity}` : ""}${shape} ${name}`;
    },
  );
  return fields.length === 1 && fields[0]?.name === PLACEHOLDER.name ? "" : lines.join("\n");
}
