import { isMapping } from "../../config/mapping.js";
import type { MeasurementEntry } from "../../config/model.js";
import { readText } from "../../config/text-file.js";
import { stringifyJson } from "../../formats/json/json.js";
import type { PluginContext } from "../../plugins/api/context.js";
import { messageOf, OptionError } from "../../support/errors.js";

/** Says what is wrong with a sample, if anything is. */
export type SampleCheck = (sample: unknown) => string | undefined;

/** Draft 6 is a part of it. */
const DRAFT_7 = /json-schema\.org\/(draft-0[67]\/)?schema/;

/** The plugins' own schemas, which Measurements of one kind share. */
const compiled = new WeakMap<object, SampleCheck>();

/** Checking the schema itself takes longer than all the rest, so only a user's file gets that. */
async function compile(schema: object, validateSchema: boolean): Promise<SampleCheck> {
  const { Ajv } = await import("ajv");
  const options = { strict: false, logger: false, validateFormats: false } as const;
  const ajv = new Ajv({ ...options, validateSchema, meta: validateSchema });
  const fits = ajv.compile({ ...schema, $async: false as const });
  return (sample) => {
    // A bigint or a typed array fits only as the JSON that it becomes.
    if (fits(sample) || fits(JSON.parse(stringifyJson(sample)))) return undefined;
    return ajv.errorsText(fits.errors, { dataVar: "sample" });
  };
}

async function compileFile(path: string): Promise<SampleCheck> {
  try {
    const given: unknown = JSON.parse(await readText(path));
    if (typeof given === "boolean") return await compile({ allOf: [given] }, true);
    if (!isMapping(given)) throw new Error('a JSON Schema reads like { "type": "object" }');
    const { $schema, ...schema } = given;
    if ($schema !== undefined && !DRAFT_7.test(String($schema))) {
      throw new Error("its $schema is not draft 7");
    }
    return await compile(schema, true);
  } catch (error) {
    throw new OptionError(["json_schema_path"], `cannot use ${path}: ${messageOf(error)}`);
  }
}

/** Undefined where there is nothing to check against. */
export async function sampleCheckOf(
  { settings, definition: { sampleSchema } }: MeasurementEntry,
  { resolvePath }: PluginContext,
): Promise<SampleCheck | undefined> {
  if (!settings.enable_validator) return undefined;
  if (settings.json_schema_path) return compileFile(resolvePath(settings.json_schema_path));
  if (!sampleSchema) return undefined;
  if (!compiled.has(sampleSchema)) compiled.set(sampleSchema, await compile(sampleSchema, false));
  return compiled.get(sampleSchema);
}
