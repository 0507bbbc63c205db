/** The Measurements, Conditions and Groups of a configuration, and what each listens to. */

import type { TopicInput } from "../plugins/api/measurement.js";
import { FLUSH_EVENT } from "../protocols/ros/flush-event.js";
import { nameFault } from "../protocols/ros/names.js";
import { matchesTopic } from "../record/record.js";
import { messageOf } from "../support/errors.js";
import { check } from "./check.js";
import { type Checking, entriesOf, NO_KEYS } from "./entries.js";
import type {
  CollectorEntry,
  ConditionEntry,
  Entry,
  GroupEntry,
  KeyPath,
  MeasurementEntry,
  PlacedInput,
} from "./entry-types.js";
import type { Fault } from "./faults.js";
import { groupingKeys } from "./group.js";
import { unknownId } from "./id-faults.js";
import { CONDITION_LISTS, conditionsOf, type SamplingKeys, samplingKeys } from "./measurement.js";
import type { Catalogue } from "./plugins.js";
import type { ConfigKeys } from "./schema.js";

interface CollectionEntries {
  readonly measurements: readonly MeasurementEntry[];
  readonly conditions: readonly ConditionEntry[];
  readonly groups: readonly GroupEntry[];
  readonly collectors: readonly CollectorEntry[];
}

type Listening = Entry<{ inputs?(config: unknown): readonly TopicInput[] }>;

/** The key of `config` that names the topic, if any does. */
function placeOf({ path, config }: Listening, topic: string): KeyPath {
  const names = ([, value]: [string, unknown]): boolean => [value].flat().includes(topic);
  const [key] = Object.entries(config ?? {}).find(names) ?? [];
  return key === undefined ? [...path, "config"] : [...path, "config", key];
}

export function inputsOf(entry: Listening, faults: Fault[]): PlacedInput[] {
  try {
    const inputs = entry.definition.inputs?.(entry.config) ?? [];
    return inputs.map((input) => ({ ...input, path: placeOf(entry, input.topic) }));
  } catch (error) {
    faults.push({ path: entry.path, message: messageOf(error) });
    return [];
  }
}

/** It is optional, since a recording need not hold an incident. */
function flushInputs({ path }: Listening, settings: SamplingKeys): PlacedInput[] {
  if (settings.buffer_duration_sec === 0) return [];
  const place = [...path, "config", "flush_topic"];
  return [{ topic: settings.flush_topic, type: FLUSH_EVENT, optional: true, path: place }];
}

function unknownConditions({ path, settings }: MeasurementEntry, ids: readonly string[]): Fault[] {
  const named: [KeyPath, string][] = CONDITION_LISTS.flatMap((list) =>
    (settings[list] ?? []).map((id, index): [KeyPath, string] => [[list, index], id]),
  );
  if (settings.gate_condition) named.push([["gate_condition"], settings.gate_condition]);
  return named.flatMap(([place, id]) =>
    unknownId("Condition", id, ids, [...path, "config", ...place]),
  );
}

function groupsOf({ groups }: ConfigKeys, checking: Checking): GroupEntry[] {
  return groups.flatMap(({ id, config }, index) => {
    const path = ["groups", index];
    const settings = check(groupingKeys, config ?? {}, { ...checking, base: [...path, "config"] });
    if (!settings) return [];
    const inputs = settings.inputs.map((topic, place) => ({
      topic,
      path: [...path, "config", "inputs", place],
    }));
    const output = settings.output ?? `/dc/group/${id}`;
    return [{ role: "group" as const, id, path, settings, inputs, output }];
  });
}

/** Each after those that feed it. One that feeds itself is a fault. */
function inFeedingOrder(all: readonly CollectorEntry[], faults: Fault[]): CollectorEntry[] {
  const ordered = new Set<CollectorEntry>();
  const visit = (entry: CollectorEntry, waiting: readonly CollectorEntry[]): void => {
    if (ordered.has(entry)) return;
    const trail = [entry, ...waiting];
    for (const { topic, path } of entry.inputs) {
      for (const feeder of all.filter(({ output }) => matchesTopic(topic, output))) {
        const loop = trail.slice(0, trail.indexOf(feeder) + 1).map(({ id }) => `"${id}"`);
        const through = loop.length > 1 ? `, through ${loop.slice(1).join(" and ")}` : "";
        if (loop.length === 0) visit(feeder, trail);
        else faults.push({ path, message: `"${entry.id}" feeds itself${through}` });
      }
    }
    ordered.add(entry);
  };
  for (const entry of all) visit(entry, []);
  return [...ordered];
}

function publishingFaults({ path, settings, output }: CollectorEntry): Fault[] {
  const message = settings.publish_on_graph ? nameFault(output) : undefined;
  return message ? [{ path: [...path, "config", "publish_on_graph"], message }] : [];
}

export async function collectionOf(
  keys: ConfigKeys,
  catalogue: Catalogue,
  checking: Checking,
): Promise<CollectionEntries> {
  const { faults } = checking;
  const ofConditions = { kinds: catalogue.condition, shared: NO_KEYS };
  const conditions = (await entriesOf("conditions", keys.conditions, ofConditions, checking)).map(
    ({ entry }): ConditionEntry => ({ ...entry, inputs: inputsOf(entry, faults) }),
  );
  const ofMeasurements = { kinds: catalogue.measurement, shared: samplingKeys };
  const given = await entriesOf("measurements", keys.measurements, ofMeasurements, checking);
  const measurements = given.map(({ entry, settings }): MeasurementEntry => {
    const asked = conditionsOf(settings);
    const own = conditions.filter(({ id }) => asked.includes(id));
    const ownInputs = inputsOf(entry, faults);
    const ofConditions = own.flatMap((condition) => condition.inputs);
    const inputs = [...ownInputs, ...ofConditions, ...flushInputs(entry, settings)];
    const output = settings.topic_output ?? `/dc/measurement/${entry.id}`;
    return { ...entry, role: "measurement", settings, conditions: own, ownInputs, inputs, output };
  });
  const ids = keys.conditions.map(({ id }) => id);
  faults.push(...measurements.flatMap((entry) => unknownConditions(entry, ids)));
  const groups = groupsOf(keys, checking);
  const collectors = inFeedingOrder([...measurements, ...groups], faults);
  faults.push(...collectors.flatMap(publishingFaults));
  return { measurements, conditions, groups, collectors };
}
