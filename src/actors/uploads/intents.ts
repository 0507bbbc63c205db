/**
 * Makes an intent from a Record's `local_paths` and `remote_paths`, however the Record is shaped.
 */
import type { FilesDestination } from "../../config/files.js";
import { tagOf } from "../../record/shape.js";
import {
  INTENT_VERSION,
  type IntendedFile,
  type Intent,
  type NewIntent,
  type Stamp,
  type Target,
} from "../../storage/intents/intent.js";
import type { CustomKey } from "../measurements/enrichment.js";
import type { FilesPlan } from "./plan.js";
import { locate, versionOf } from "./roots.js";

/** Finds `local_paths` and the `remote_paths` beside them, however a Record has been shaped. */

/** Flattening joins keys with `/` or, in a Group, with `.`. */
const MARKER = /(?<=^|[./])(local|remote)_paths(?:[./]|$)/;

/** Each path below a key repeats that key, so a block under a longer key counts as one bad path. */
const LABEL_LENGTH_MAX = 1024;

interface Reference {
  /** The File's key in `local_paths`. */
  readonly label: string;
  /** Untrusted, like the keys. The value may not be text. */
  readonly path: unknown;
  /** Whether the same object has any `remote_paths`. */
  readonly hasKeys: boolean;
  keyAt(destination: string): unknown;
}

type Leaves = Map<string, unknown>;

/** The two blocks of one object, each flattened. */
type Pair = Record<"local" | "remote", Leaves>;

function isBranch(value: unknown): value is object {
  return typeof value === "object" && value !== null && !ArrayBuffer.isView(value);
}

/** Flattening turns an empty block into null, and DC writes empty text for an unsaved image. */
function addLeaves(leaves: Leaves, label: string, value: unknown): void {
  if (isBranch(value) && label.length <= LABEL_LENGTH_MAX) {
    for (const [key, inner] of Object.entries(value)) {
      addLeaves(leaves, label === "" ? key : `${label}/${key}`, inner);
    }
  } else if (value !== null && value !== undefined && value !== "") leaves.set(label, value);
}

function findPairs(value: object, found: Pair[]): void {
  const pairs = new Map<string, Pair>();
  for (const [key, inner] of Object.entries(value)) {
    const marker = MARKER.exec(key);
    if (!marker) {
      if (isBranch(inner)) findPairs(inner, found);
      continue;
    }
    const holder = key.slice(0, marker.index);
    let pair = pairs.get(holder);
    if (!pair) {
      pair = { local: new Map(), remote: new Map() };
      pairs.set(holder, pair);
      found.push(pair);
    }
    addLeaves(pair[marker[1] as keyof Pair], key.slice(marker.index + marker[0].length), inner);
  }
}

export function referencesIn(data: unknown): Reference[] {
  const pairs: Pair[] = [];
  if (isBranch(data)) findPairs(data, pairs);
  return pairs.flatMap(({ local, remote }) =>
    Array.from(local, ([label, path]) => ({
      label,
      path,
      hasKeys: remote.size > 0,
      keyAt: (id: string): unknown =>
        label === ""
          ? remote.get(id)
          : (remote.get(`${id}/${label}`) ?? remote.get(`${id}.${label}`)),
    })),
  );
}

const FILES_PER_RECORD_MAX = 4096;

/** Linux's limit. A longer key is cut to one character more, so it is still refused as too long. */
const TEXT_LENGTH_MAX = 4096;

/**
 * The cause for a File that the Record offers only to other Destinations. Such a File is not part
 * of the group.
 */
export const NO_KEY = "no_key";

interface IntentRequest {
  readonly record: Intent["record"];
  readonly data: unknown;
  readonly queued: Stamp;
  readonly destinations: readonly FilesDestination[];
  /** The Record comes from a `directory` Source. */
  readonly isFinished?: boolean;
  /** The keys of `enrich.custom_keys`, with their values. */
  readonly customKeys?: readonly CustomKey[];
}

/** Joined folders often leave a leading or a double slash, which no key is meant to have. */
export function tidyKey(key: string): string {
  return key
    .split("/")
    .filter((part) => part !== "" && part !== ".")
    .join("/");
}

function refused(destination: string, cause: string, error: string): Target {
  return { destination, refusal: { cause, error } };
}

function targetsOf(reference: Reference, destinations: readonly FilesDestination[]): Target[] {
  const { path, hasKeys, label } = reference;
  const targets = destinations.flatMap(({ id, renamed_from = id }): Target[] => {
    const key = reference.keyAt(id) ?? reference.keyAt(renamed_from);
    if (hasKeys && key === undefined) return [];
    if (typeof path !== "string" || path.length > TEXT_LENGTH_MAX) {
      return [
        refused(id, "invalid_path", `a path is text of at most ${TEXT_LENGTH_MAX} characters`),
      ];
    }
    if (!hasKeys) return [{ destination: id }];
    if (typeof key !== "string") return [refused(id, "invalid_key", "a key is text")];
    return [{ destination: id, key: key.slice(0, TEXT_LENGTH_MAX + 1) }];
  });
  if (targets.length > 0) return targets;
  const lack = `remote_paths has no "${label.slice(0, 100)}" for a Destination that lists the topic`;
  return destinations.slice(0, 1).map(({ id }) => refused(id, NO_KEY, lack));
}

/** A File that is named twice is one File, and two Files may not have the same key. */
function filesOf(
  references: Reference[],
  destinations: IntentRequest["destinations"],
): IntendedFile[] {
  const files = new Map<string, IntendedFile>();
  const owners = new Map<string, string>();
  for (const [index, reference] of references.slice(0, FILES_PER_RECORD_MAX + 1).entries()) {
    const text = typeof reference.path === "object" ? "(no text)" : String(reference.path);
    const path = text.slice(0, TEXT_LENGTH_MAX);
    const label = reference.label.slice(0, 255);
    const file = files.get(path) ?? { label, path, place: path, targets: [] };
    files.set(path, file);
    for (const target of targetsOf(reference, destinations)) {
      const { destination, key } = target;
      const object = JSON.stringify([destination, key === undefined ? [path] : tidyKey(key)]);
      const owner = owners.get(object);
      if (owner === path) continue;
      owners.set(object, owner ?? path);
      if (index === FILES_PER_RECORD_MAX) {
        const excess = `this File and ${references.length - index - 1} after it are left`;
        const limit = `a Record names at most ${FILES_PER_RECORD_MAX} Files: ${excess}`;
        file.targets.push(refused(destination, "too_many", limit));
      } else if (owner === undefined) file.targets.push(target);
      else file.targets.push(refused(destination, "invalid_key", "another File has the same key"));
    }
  }
  return [...files.values()];
}

/** DC's keys, and the custom keys of the Record and of the configuration. */
function aboutOf(
  { data, record, customKeys = [] }: IntentRequest,
  plan: FilesPlan,
): Intent["about"] {
  const given = new Map(Object.entries(data as object));
  const listed = given.get("custom_keys");
  const name = given.get("name");
  for (const key of customKeys) {
    // By default `robot_name` is this engine's origin, and the Record's own value is better.
    if (key.name === "robot_name" && key.value === plan.origin && !key.force_override) continue;
    if (key.force_override || !given.has(key.name)) given.set(key.name, key.value);
  }
  const about = new Map<string, unknown>();
  for (const key of [...(Array.isArray(listed) ? listed.slice(0, 256) : []), ...plan.customKeys]) {
    if (key !== "id") about.set(key, given.get(key));
  }
  about.set("robot_id", given.get("id") ?? about.get("robot_id"));
  const isSmall = (value: unknown): boolean =>
    ["string", "number", "bigint", "boolean"].includes(typeof value) &&
    String(value).length <= TEXT_LENGTH_MAX;
  const robot = given.get("robot_name");
  about.set("robot_name", isSmall(robot) ? robot : record.origin);
  about.set("group_name", typeof name === "string" && isSmall(name) ? name : tagOf(record.topic));
  return [...about].filter(([, value]) => isSmall(value));
}

/** Notes the File's real path and version, and returns its size. A refused File has size 0. */
async function measureFile(
  file: IntendedFile,
  request: IntentRequest,
  plan: FilesPlan,
): Promise<number> {
  for (const destination of request.destinations) {
    const wants = (target: Target): boolean =>
      target.destination === destination.id && !target.refusal;
    if (!file.targets.some(wants)) continue;
    const locating = { plan, destination, topic: request.record.topic };
    // The Uploader finds the same fault, and reports it.
    const found = await locate(file.path, locating).catch(() => undefined);
    if (!found) continue;
    file.place = found.real;
    file.version = found.stats && versionOf(found.stats);
    if (request.isFinished) file.finished = true;
    return Number(found.stats?.size ?? 0);
  }
  return 0;
}

/** Undefined when the Record names no File. */
export async function intentOf(
  request: IntentRequest,
  plan: FilesPlan,
): Promise<NewIntent | undefined> {
  const files = filesOf(referencesIn(request.data), request.destinations);
  if (files.length === 0) return undefined;
  let bytes = 0;
  for (const file of files) bytes += await measureFile(file, request, plan);
  const { record, queued } = request;
  const about = aboutOf(request, plan);
  return { intent: { version: INTENT_VERSION, record, queued, about, files }, bytes };
}
