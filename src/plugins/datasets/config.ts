import { z } from "zod";
import { PATH_TEXT } from "../../formats/payload-value.js";
import type { FieldType } from "../../record/dataset.js";
import { messageOf } from "../../support/errors.js";
import { duration, topicPattern } from "../api/options.js";
import { converterFor } from "./convert.js";
import {
  isFieldType,
  isFloat,
  isInteger,
  LIST_DEPTH_MAX,
  partsOf,
  SCALAR_TYPES,
} from "./field-type.js";
import { TIME_UNITS, type TimeUnit } from "./timestamp.js";
import { unitConverter } from "./units.js";

/** The field that `time.max_skew` adds to every row. */
export const SKEW_FIELD_NAME = "clock_skew";

/** SQLite has at most 2,000 columns a table and PostgreSQL 1,600, removed fields included. */
const FIELDS_MAX = 1000;

const FIELD_ID_RANGE = "a field's id is a whole number from 1000 to 4194303";

export const fieldPath: z.ZodString = z
  .string()
  .max(1024)
  .regex(PATH_TEXT, "a path reads like /header.stamp, header.stamp or /header/stamp");

const fieldType = z.string().transform((text, context): FieldType => {
  const type = text.replaceAll(" ", "").toLowerCase();
  if (isFieldType(type)) return type;
  context.addIssue({
    code: "custom",
    message: `${JSON.stringify(text)} is not a type: write one of ${SCALAR_TYPES.join(", ")}, or list<T> up to ${LIST_DEPTH_MAX} deep`,
  });
  return z.NEVER;
});

const fieldKeys = z.strictObject({
  id: z
    .int(FIELD_ID_RANGE)
    .min(1000, FIELD_ID_RANGE)
    .max(4_194_303, FIELD_ID_RANGE)
    .describe("Identifies the column, from 1000 to 4194303. Keep it when you rename the field."),
  name: z
    .string()
    .max(255)
    .regex(/^[^\p{Cc}\p{Cs}]+$/u, "a field's name is text without control characters")
    .regex(
      /^(?!_)/,
      'names that start with "_" are reserved: choose another, and give the path in "from"',
    )
    .describe("The column's name, and the dotted path of the value unless `from` is given."),
  type: fieldType.describe(
    "`bool`, `i8` to `i64`, `u8` to `u64`, `f32`, `f64`, `str`, `bytes`, `ts` or `list<T>`.",
  ),
  from: fieldPath
    .optional()
    .describe("The path of the value in the payload, such as `/pose.position.x`."),
  from_origin: z
    .boolean()
    .optional()
    .describe("The value is the Record's origin, and not in the payload. For a `str`."),
  default: z
    .union([z.number(), z.string(), z.boolean()])
    .optional()
    .describe("Stands in for a value that the payload lacks, in the same `unit`."),
  required: z
    .boolean()
    .default(false)
    .describe("Park a Record that lacks the value, instead of storing NULL."),
  unit: z
    .string()
    .min(1)
    .max(64)
    .optional()
    .describe(
      "The unit in the payload: a UCUM code, or for `ts` one of `s`, `ms`, `us`, `ns` (the default) and `rfc3339`.",
    ),
  convert_to: z
    .string()
    .min(1)
    .max(64)
    .optional()
    .describe("The UCUM unit to store the number in. Needs `unit`."),
});

export type FieldConfig = z.output<typeof fieldKeys>;

/** The key at fault and why, or undefined when the field's units make sense. */
function unitFault({ type, unit, convert_to }: FieldConfig): [string, string] | undefined {
  const { scalar } = partsOf(type);
  if (scalar === "ts" && unit !== undefined && !TIME_UNITS.includes(unit as TimeUnit)) {
    return ["unit", `the unit of a ts is one of ${TIME_UNITS.join(", ")}`];
  }
  if (convert_to === undefined) return undefined;
  if (!isInteger(scalar) && !isFloat(scalar))
    return ["convert_to", `only numbers can be converted, not ${type}`];
  if (unit === undefined) return ["convert_to", 'convert_to needs "unit", the unit in the payload'];
  try {
    unitConverter(unit, convert_to);
    return undefined;
  } catch (error) {
    return ["convert_to", messageOf(error)];
  }
}

/** The same for the keys that give a value from outside the payload. */
function valueFault(config: FieldConfig): [string, string] | undefined {
  if (config.from_origin && config.from) return ["from", 'give either "from" or "from_origin"'];
  if (config.from_origin && config.type !== "str") return ["type", "an origin is a str"];
  try {
    if (config.default !== undefined) converterFor(config)(config.default);
    return undefined;
  } catch (error) {
    return ["default", messageOf(error)];
  }
}

const field = fieldKeys.superRefine((config, context) => {
  const fault = unitFault(config) ?? valueFault(config);
  if (fault) context.addIssue({ code: "custom", path: [fault[0]], message: fault[1] });
});

const time = z
  .strictObject({
    field: fieldPath
      .optional()
      .describe("The path of the event time in the payload, such as `/header.stamp`."),
    attr: z
      .string()
      .min(1)
      .optional()
      .describe("The attribute that holds the event time, such as `ros2.source_time`."),
    unit: z
      .enum(TIME_UNITS)
      .default("ns")
      .describe("What the value counts. A ROS time needs none."),
    domain: z
      .enum(["utc", "tai", "monotonic", "sim", "unknown"])
      .default("utc")
      .describe("The clock that the value is on. It is stored as it is on any of them."),
    max_skew: duration
      .refine((ms) => ms > 0, "max_skew must be above 0")
      .optional()
      .describe(
        "Adds the column `clock_skew`, true where the event time is further than this from the Record's.",
      ),
  })
  .refine(({ field, attr }) => (field === undefined) !== (attr === undefined), {
    error: 'give either "field" or "attr"',
  })
  .refine(({ domain, max_skew }) => max_skew === undefined || domain === "utc", {
    path: ["max_skew"],
    error: "max_skew compares with the Record's time, so it needs domain: utc",
  });

const datasetKeys = z.strictObject({
  id: z
    .string()
    .max(63)
    .regex(
      /^[\p{L}\p{N}][\p{L}\p{N}_.-]*$/u,
      'a Dataset\'s id starts with a letter or digit, and may also have "_", "-" and "."',
    )
    .describe("Names the Dataset in `inputs`, and its table."),
  match: z
    .strictObject({
      source: z.string().min(1).optional().describe("The id of the Source. By default, any."),
      topic: topicPattern.describe("A topic or a glob."),
    })
    .describe("The Records that become rows."),
  decode: z
    .enum(["ros2", "json", "msgpack"])
    .optional()
    .describe(
      "Refuses other payloads; `json` and `msgpack` each take both. By default, any is read.",
    ),
  time: time.optional().describe("Where a row's time comes from. By default it is the Record's."),
  fields: z
    .array(field)
    .min(1, "a Dataset needs at least one field")
    .max(FIELDS_MAX, `a Dataset has at most ${FIELDS_MAX} fields`)
    .describe("The columns."),
});

export type DatasetConfig = z.output<typeof datasetKeys>;
export type DatasetInput = z.input<typeof datasetKeys>;

function refuseDuplicates({ fields, time }: DatasetConfig, context: z.RefinementCtx): void {
  const ids = new Map<number, string>();
  const names = new Map<string, string>();
  if (time?.max_skew !== undefined) names.set(SKEW_FIELD_NAME, "the column that max_skew adds");
  for (const [index, { id, name }] of fields.entries()) {
    const refuse = (key: string, message: string): void =>
      context.addIssue({ code: "custom", path: ["fields", index, key], message });
    const [sameId, sameName] = [ids.get(id), names.get(name.toLowerCase())];
    if (sameId) refuse("id", `duplicate id ${id}: the field ${JSON.stringify(sameId)} has it too`);
    if (sameName) {
      refuse(
        "name",
        `duplicate name ${JSON.stringify(name)}: ${sameName} has it too, letter case aside`,
      );
    }
    ids.set(id, name);
    names.set(name.toLowerCase(), `the field with id ${id}`);
  }
}

/** One entry of `datasets`. */
export const datasetConfig: z.ZodType<DatasetConfig, DatasetInput> =
  datasetKeys.superRefine(refuseDuplicates);
