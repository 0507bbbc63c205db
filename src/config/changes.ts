/** Compares two configurations for a reload. A part runs on while its settings here are the same. */

import { isDeepStrictEqual } from "node:util";
import { isPlain } from "../support/redact.js";
import { refuse } from "./faults.js";
import type { Config, DestinationEntry, ShipperConfig, SourceEntry } from "./model.js";
import { configKeys } from "./schema.js";

/** Where an entry stands in the file, which changes when another entry is put before it. */
function isPlace(key: string, value: unknown): boolean {
  return (
    /^(path|keysPath)$/.test(key) &&
    Array.isArray(value) &&
    Object.hasOwn(configKeys.shape, value[0])
  );
}

export function isSameSetting(left: unknown, right: unknown): boolean {
  if (left === right) return true;
  if (!isPlain(left) || !isPlain(right)) return isDeepStrictEqual(left, right);
  // A plugin that is made anew at each load has new functions, so it says what they depend on.
  if (left.role && left.madeFrom) return isSameSetting(left.madeFrom, right.madeFrom);
  return [...new Set([...Object.keys(left), ...Object.keys(right)])].every(
    (key) =>
      (isPlace(key, left[key]) && isPlace(key, right[key])) || isSameSetting(left[key], right[key]),
  );
}

/** These say which engine it is, where its data is, and which processes it has. */
const FIXED_KEYS: readonly (readonly string[])[] = [
  ["origin"],
  ["lifecycle"],
  ...["data_dir", "mode", "address", "group", "heartbeat_timeout"].map((key) => ["shipper", key]),
];

/** Throws a `ConfigError` for each change that only a restart can make. */
export function refuseFixedChanges(running: Config, wanted: Config): void {
  const valueIn = (config: Config, path: readonly string[]): unknown =>
    path.reduce<unknown>((value, key) => (value as Record<string, unknown>)[key], config);
  const message = "a reload cannot change this; restart the engine, or put the old value back";
  const changed = FIXED_KEYS.filter(
    (path) => !isSameSetting(valueIn(running, path), valueIn(wanted, path)),
  );
  refuse(
    wanted,
    changed.map((path) => ({ path, message })),
  );
}

/** The built-in kinds that never use the `ros` section. */
const WITHOUT_ROS: readonly string[] = ["directory", "forward", "kafka", "mcap"];

/** Of the server's side of the links, which keeps the robots in the fleet store. */
export function linkSettings({ ingest, ruleEngine }: Config): unknown {
  const robots = ruleEngine?.robots.map(({ id, model }) => [id, model]);
  return ingest && [ingest, ruleEngine?.publishes, ruleEngine?.postgres, robots];
}

export function sourceSettings(config: Config, entry: SourceEntry): unknown {
  const { kind } = entry.definition;
  const ros = WITHOUT_ROS.includes(kind) ? undefined : config.ros;
  return [entry, config.raw.baseDir, ros, kind === "forward" && linkSettings(config)];
}

export function destinationSettings(config: ShipperConfig, entry: DestinationEntry): unknown {
  const { retry, min_free } = config.shipper;
  const datasets = config.datasets.filter(({ id }) => entry.inputs.includes(id));
  return [entry, config.raw.baseDir, datasets, retry, min_free];
}
