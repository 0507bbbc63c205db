import { ReadingScan, SCANNED_PATHS } from "../../formats/json/reading-scan.js";
import type { Codec, Path } from "../../formats/payload.js";
import { valueAt } from "../../formats/payload-value.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { stepsOfKey } from "../conditions/key.js";
import type { DatasetConfig } from "./config.js";
import { type Converter, canConvert, converterFor, type Target } from "./convert.js";

export interface DatasetFault {
  /** The keys within the Dataset's entry. */
  readonly path: readonly (string | number)[];
  readonly message: string;
  /** Every Record of the channel would be parked. */
  readonly fatal: boolean;
}

/** A value that a row needs from the payload. */
export interface Input {
  /** Such as `the field "speed"`. */
  readonly label: string;
  readonly steps: Path;
  /** The same path for a payload whose keys have dots in them. */
  readonly flatSteps: Path;
  readonly required: boolean;
  readonly isOrigin?: boolean;
  readonly fallback?: unknown;
  readonly target: Target;
  readonly convert: Converter;
  /** Where the configuration gives the path, and the type. */
  readonly pathKeys: DatasetFault["path"];
  readonly typeKeys: DatasetFault["path"];
}

function inputOf(parts: Omit<Input, "steps" | "convert">): Input {
  const steps = parts.flatSteps.flatMap((key) => key.split("."));
  return { ...parts, steps, convert: converterFor(parts.target) };
}

/** The fields in their order, then the time if the payload has it. */
export function inputsOf({ fields, time }: DatasetConfig): Input[] {
  const inputs = fields.map((field, index) =>
    inputOf({
      label: `the field "${field.name}"`,
      flatSteps: field.from === undefined ? [field.name] : stepsOfKey(field.from),
      required: field.required && field.default === undefined,
      isOrigin: field.from_origin,
      fallback: field.default,
      target: field,
      pathKeys: ["fields", index, field.from === undefined ? "name" : "from"],
      typeKeys: ["fields", index, "type"],
    }),
  );
  if (time?.field === undefined) return inputs;
  const timeInput = inputOf({
    label: `the time field "${time.field}"`,
    flatSteps: stepsOfKey(time.field),
    required: true,
    target: { type: "ts", unit: time.unit },
    pathKeys: ["time", "field"],
    typeKeys: ["time", "field"],
  });
  return [...inputs, timeInput];
}

/** What the schema, if there is one, shows to be wrong. `subject` names the type and topic. */
export function faultsOf(input: Input, codec: Codec, subject: string): DatasetFault[] {
  if (!codec.typeAt || input.isOrigin) return [];
  const found = codec.typeAt(input.steps);
  const dotted = input.steps.join(".");
  if (!found) {
    const effect = input.required ? "" : `, so its column is ${input.fallback ?? "NULL"}`;
    const paths = codec.fieldPaths?.() ?? [];
    // A name that lacks its start or its end is many edits from the one that was meant.
    const longer = paths.filter((path) => path.startsWith(dotted) || path.endsWith(`.${dotted}`));
    const hint = didYouMean(dotted, longer.length > 0 ? longer : paths);
    const message = `${subject} has no field "${dotted}"${effect}${hint}`;
    return [{ path: input.pathKeys, message, fatal: input.required }];
  }
  if (canConvert(found, input.target)) return [];
  const inner = codec.fieldPaths?.().filter((path) => path.startsWith(`${dotted}.`)) ?? [];
  const type = (found.type === "struct" ? "message" : found.type) + "[]".repeat(found.arrayDepth);
  const message = `"${dotted}" of ${subject} has the type ${type}, which cannot become ${input.target.type}`;
  return [{ path: input.typeKeys, message: message + didYouMean(dotted, inner), fatal: true }];
}

/** Makes the reader of one value for each input. */
export function selectorFor(
  inputs: readonly Input[],
  codec: Codec,
): (bytes: Uint8Array) => unknown[] {
  if (codec.typeAt) return codec.select(inputs.map(({ steps }) => steps));
  const select = (bytes: Uint8Array): unknown[] => {
    const value = codec.decode(bytes);
    return inputs.map(({ steps, flatSteps }) => valueAt(value, steps) ?? valueAt(value, flatSteps));
  };
  const places = inputs.map(({ steps }) => SCANNED_PATHS.indexOf(steps.join(".")));
  if (!inputs.every(({ isOrigin }, at) => isOrigin || places[at] !== -1)) return select;
  // A fleet's readings come by the ten thousand a second. No other encoding passes for one.
  const scan = new ReadingScan();
  return (bytes) => {
    if (!scan.scan(bytes)) return select(bytes);
    return places.map((place) => {
      const number = place === -1 ? Number.NaN : scan.numbers[place];
      return Number.isNaN(number) ? undefined : number;
    });
  };
}
