import { randomUUID } from "node:crypto";
import { dirname, join } from "node:path";
import { describeFault } from "../../config/faults.js";
import type { Config, MeasurementEntry } from "../../config/model.js";
import { readText } from "../../config/text-file.js";
import { checkNesting, plainOf } from "../../formats/payload-value.js";
import { escapeStep } from "../../plugins/conditions/key.js";
import { isObject } from "../../plugins/measurements/json-sample.js";
import { NESTING_MAX } from "../../record/record.js";
import { makeDirDurably, replaceDurably, unlessMissing } from "../../storage/disk.js";
import { messageOf } from "../../support/errors.js";
import type { Runtime } from "../runtime.js";

export interface CustomKey {
  readonly name: string;
  readonly value: string;
  readonly force_override: boolean;
}

/** What every Measurement adds to its Records, from one startup to the next. */
export interface Enrichment {
  readonly runId?: string;
  readonly customKeys: readonly CustomKey[];
  readonly listsCustomKeys: boolean;
}

export const NO_ENRICHMENT: Enrichment = { customKeys: [], listsCustomKeys: false };

/** A file that cannot be read costs its key, and no Record. */
export async function customKeysOf(config: Config, { log }: Runtime): Promise<CustomKey[]> {
  const keys: CustomKey[] = [];
  for (const [index, key] of config.enrich.custom_keys.entries()) {
    let { value } = key;
    try {
      if (key.value_from_file)
        value ||= (await readText(config.resolvePath(key.value_from_file))).trim();
    } catch (error) {
      const path = ["enrich", "custom_keys", index, "value_from_file"];
      log.warn({}, describeFault(config, { path, message: `it is not used: ${messageOf(error)}` }));
    }
    if (key.name === "robot_name") value ||= config.origin;
    if (value !== undefined) keys.push({ ...key, value });
  }
  return keys;
}

async function countRun(
  { enrich, shipper, resolvePath }: Config,
  { disk }: Runtime,
): Promise<string> {
  const path = resolvePath(enrich.run_id_path ?? join(shipper.data_dir, "run_id"));
  try {
    const last = (await unlessMissing(readText(path)))?.trim() || "0";
    if (!/^\d{1,20}$/.test(last)) throw new Error("it must hold the last run's number, or nothing");
    const runId = String(BigInt(last) + 1n);
    await makeDirDurably(disk, dirname(path));
    await replaceDurably(disk, path, runId);
    return runId;
  } catch (error) {
    throw new Error(`cannot count the run in ${path}: ${messageOf(error)}`, { cause: error });
  }
}

/** Begins a run. */
export async function newEnrichment(config: Config, runtime: Runtime): Promise<Enrichment> {
  const { run_id, include_custom_key_names: listsCustomKeys } = config.enrich;
  const customKeys = await customKeysOf(config, runtime);
  if (run_id === "none") return { customKeys, listsCustomKeys };
  const runId = run_id === "uuid" ? randomUUID() : await countRun(config, runtime);
  return { runId, customKeys, listsCustomKeys };
}

type Sample = Record<string, unknown>;

/** As in DC, an empty list or object becomes null. */
function flattened(sample: Sample): Sample {
  const flat: Sample = {};
  const visit = (pointer: string, given: unknown, ancestors: readonly unknown[]): void => {
    const value = plainOf(given);
    if (!isObject(value) && !Array.isArray(value)) {
      flat[pointer] = value;
      return;
    }
    checkNesting(given, ancestors, NESTING_MAX);
    const entries = Object.entries(value).filter(([, inner]) => inner !== undefined);
    if (entries.length === 0) flat[pointer] = null;
    const lineage = [...ancestors, given];
    for (const [key, inner] of entries) visit(`${pointer}/${escapeStep(key)}`, inner, lineage);
  };
  visit("", sample, []);
  return flat;
}

/** Makes a Record's data of a sample, in DC's order: nest, flatten, then add keys. */
export function shaper(
  { id, definition, settings }: MeasurementEntry,
  { runId, customKeys, listsCustomKeys }: Enrichment,
): (sample: Sample) => Sample {
  const { nested, flatten, tags, measurement_name: name = id } = settings;
  const added = {
    ...(settings.include_shape && { flattened: flatten, nested }),
    ...(runId !== undefined && { run_id: runId }),
    ...(tags.length > 0 && { tags }),
    ...(settings.include_measurement_name && { name }),
    ...(settings.include_measurement_plugin && { plugin: settings.plugin_name ?? definition.kind }),
  };
  const names = listsCustomKeys &&
    customKeys.length > 0 && { custom_keys: customKeys.map((key) => key.name) };
  const adds = customKeys.length + Object.keys(added).length > 0;
  if (!nested && !flatten && !adds) return (sample) => sample;
  return (sample) => {
    const wrapped = nested ? { [name]: sample } : sample;
    const data = { ...(flatten ? flattened(wrapped) : wrapped), ...added };
    const custom = customKeys
      .filter((key) => key.force_override || !Object.hasOwn(data, key.name))
      .map((key) => [key.name, key.value]);
    return { ...data, ...Object.fromEntries(custom), ...names };
  };
}
