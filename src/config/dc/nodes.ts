/** A ROS 2 params file: `<node>: ros__parameters: …`, and what of it nobody reads. */
import { didYouMean } from "../../support/did-you-mean.js";
import { isMapping } from "../mapping.js";
import type { KeyPath } from "../model.js";
import { type Findings, Param } from "./param.js";

export const PARAMETERS = "ros__parameters";

const NODE_NAMES = [
  "dc_bridge",
  "measurement_server",
  "group_server",
  "bridge_ready_gate",
  "trigger_broadcast_node",
] as const;

export type Nodes = Readonly<Record<(typeof NODE_NAMES)[number], Param>>;

const LEGACY_NODE = "destination_server";

const LEGACY_ADVICE = `this is a DC 1.x file, since it has ${LEGACY_NODE}, and only DC 2.0 files can run. Replace that node with dc_bridge, whose Destinations each have a type (console, file, postgres or s3) and inputs; the other nodes can stay. Or start from dc-engine init`;

const LAUNCH_IGNORES = "DC's launch file ignores this block, and so does dc-engine";

const RENAMED: ReadonlyMap<string, string> = new Map([
  ["custom_str_params_list", "custom_key_str_list"],
  ["custom_str_params", "custom_keys_str"],
]);

/** Past this many known keys, each unknown one would be compared with too many. */
const HINT_CANDIDATES_MAX = 100;

interface Block {
  /** Without its namespace. */
  readonly node: string;
  readonly path: KeyPath;
  readonly parameters: unknown;
}

function nodeOf(key: string): string {
  return key.slice(key.lastIndexOf("/") + 1);
}

function isOurs(node: string): node is keyof Nodes {
  return NODE_NAMES.some((name) => name === node);
}

/** A node may lie under its namespaces. One of DC's counts even without its parameters. */
function blocksIn(value: unknown, base: KeyPath = []): Block[] {
  return Object.entries(isMapping(value) ? value : {}).flatMap(([key, member]): Block[] => {
    const [node, path] = [nodeOf(key), [...base, key]];
    const hasParameters = isMapping(member) && Object.hasOwn(member, PARAMETERS);
    if (hasParameters) return [{ node, path, parameters: member[PARAMETERS] ?? {} }];
    const isDc = base.length === 0 && (isOurs(node) || node === LEGACY_NODE);
    return isDc ? [{ node, path, parameters: undefined }] : blocksIn(member, path);
  });
}

export function isParamsFile(value: unknown): boolean {
  return blocksIn(value).length > 0;
}

/** Most names that DC ignores are not typos, so only one that looks alike is suggested. */
function lookalikes(word: string, known: ReadonlySet<string>): string[] {
  if (known.size > HINT_CANDIDATES_MAX) return [];
  return [...known].filter(
    (name) => name[0] === word[0]?.toLowerCase() && Math.abs(name.length - word.length) <= 2,
  );
}

export function nodesOf(value: unknown, findings: Findings): Nodes {
  const { faults, warnings } = findings;
  const blocks = blocksIn(value);
  for (const { node, path, parameters } of blocks) {
    if (node === LEGACY_NODE) faults.push({ path, message: LEGACY_ADVICE });
    else if (!isMapping(parameters)) {
      const message = `a node's keys go under ${PARAMETERS}, with two underscores`;
      faults.push({ path, message });
    } else if (node === "lifecycle_manager_dc") warnings.push({ path, message: LAUNCH_IGNORES });
    else if (!isOurs(node) && !/^\*+$/.test(node)) {
      const hint = didYouMean(node, lookalikes(node, new Set(NODE_NAMES)));
      warnings.push({ path, message: `dc-engine has no such node, so this has no effect${hint}` });
    }
  }
  for (const [key, member] of Object.entries(value as object)) {
    if (blocksIn({ [key]: member }).length > 0) continue;
    warnings.push({ path: [key], message: `it has no ${PARAMETERS}, so it has no effect` });
  }
  const load = (name: string): [string, Param] => {
    const own = blocks.filter(({ node }) => node === name);
    const root = new Param([...(own[0]?.path ?? [name]), PARAMETERS], findings);
    for (const { node, path, parameters } of [
      ...blocks.filter(({ node }) => /^\*+$/.test(node)),
      ...own,
    ]) {
      if (isMapping(parameters))
        root.load(parameters, [...path, PARAMETERS], { isShared: node !== name });
    }
    for (const { path } of own.slice(1)) {
      faults.push({ path, message: `an engine is one ${name}: give each robot a file of its own` });
    }
    return [name, root];
  };
  return Object.fromEntries(NODE_NAMES.map(load)) as Nodes;
}

function isUnread(param: Param): boolean {
  return (
    !param.isSettled && (param.value !== undefined || [...param.children.values()].some(isUnread))
  );
}

/** Warns of each key, or whole block, that the translation has not asked for. */
export function warnOfUnread(block: Param): void {
  for (const [key, param] of block.children) {
    if (!isUnread(param)) continue;
    const renamed = RENAMED.get(key);
    const isEntry = ["plugin", "type", "inputs"].some((mark) => param.children.has(mark));
    if (block.asked.has(key)) warnOfUnread(param);
    else if (renamed) param.warn(`DC 2.0 ignores this 1.x key, and reads ${renamed}`);
    else if (isEntry) param.warn("no list names this block, so DC ignores it, as dc-engine does");
    else {
      const hint = didYouMean(key, lookalikes(key, block.asked));
      param.warn(`DC ignores this key, as dc-engine does${hint}`);
    }
  }
}
