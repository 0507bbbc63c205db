import type { MeasurementEntry } from "../../config/model.js";
import { checkNesting, plainOf } from "../../formats/payload-value.js";
import { escapeStep } from "../../plugins/conditions/key.js";
import { isObject } from "../../plugins/measurements/json-sample.js";
import { NESTING_MAX } from "../../record/record.js";
import type { Enrichment } from "./enrichment.js";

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
