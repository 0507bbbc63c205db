/** A DC 2.0 params file becomes a configuration of our own form, which is all that runs. */

import { didYouMean } from "../../support/did-you-mean.js";
import { describeFault, type Fault, refuse } from "../faults.js";
import type { KeyPath, Provenance } from "../model.js";
import type { Translated } from "../origins.js";
import { destinationsOf } from "./destinations.js";
import { uploaderOf } from "./files.js";
import { groupServer } from "./groups.js";
import { measurementServer } from "./measurements.js";
import { type Nodes, nodesOf, PARAMETERS, warnOfUnread } from "./nodes.js";
import type { Findings } from "./param.js";
import { settle } from "./placed.js";
import { rawModeOf } from "./raw.js";
import { rosSection } from "./ros.js";
import { dataDirOf, gateOf, shipperOf } from "./shipper.js";
import { Translation } from "./translation.js";

const WARNINGS_SHOWN_MAX = 50;

export interface TranslateOptions {
  /** Translates for `shipper.mode: vector` even if the file does not need it. */
  readonly forVector?: boolean;
  /** Set when the command line names a router, which is then joined. */
  readonly rosEndpoint?: string;
  warn?(message: string): void;
}

function readNodes(value: unknown, file: Provenance): { nodes: Nodes; findings: Findings } {
  const givenPath = (path: KeyPath): KeyPath => path.filter((step) => step !== PARAMETERS);
  const findings = { provenance: { ...file, givenPath }, faults: [], warnings: [] };
  const nodes = nodesOf(value, findings);
  refuse(findings.provenance, findings.faults);
  return { nodes, findings };
}

/** A key that is read twice is at fault once. */
function distinct(faults: readonly Fault[]): Fault[] {
  return [...new Map(faults.map((fault) => [JSON.stringify(fault), fault])).values()];
}

function conclude(draft: object, { provenance: file, faults }: Findings): Translated {
  const { value, origins } = settle(draft, faults);
  const originOf = (path: KeyPath): KeyPath => origins.of(path) ?? [];
  refuse(file, distinct(faults));
  const provenance: Provenance = {
    baseDir: file.baseDir,
    locate: (path) => file.locate(originOf(path)),
    givenPath: (path) => file.givenPath?.(originOf(path)) ?? path,
  };
  return { value, provenance };
}

/** DC subscribes to every input, so those that the file does not produce come from the graph. */
function hasOutsideInputs(dc: Translation): boolean {
  const outside = dc.inputs.filter(({ value }) => !dc.outputs.has(value) && !value.includes("*"));
  const doubtful = outside.filter(({ value }) => /^\/dc\/(measurement|group)\//.test(value));
  for (const input of doubtful.slice(0, WARNINGS_SHOWN_MAX)) {
    const outcome = "so it is subscribed to on the ROS graph";
    const hint = didYouMean(input.value, dc.outputs);
    dc.warn(input, `nothing in this file publishes ${input.value}, ${outcome}${hint}`);
  }
  return outside.length > 0;
}

function report({ provenance, warnings }: Findings, warn: TranslateOptions["warn"]): void {
  const shown = warnings.slice(0, WARNINGS_SHOWN_MAX);
  for (const warning of shown) warn?.(describeFault(provenance, warning));
  if (warnings.length > shown.length) warn?.(`and ${warnings.length - shown.length} more warnings`);
}

/**
 * Leaves variables unexpanded. Throws a `ConfigError` for what DC would refuse, and `parseConfig`
 * finds the rest.
 */
export async function translateParams(
  params: unknown,
  file: Provenance,
  { forVector = false, rosEndpoint, warn }: TranslateOptions = {},
): Promise<Translated> {
  const { nodes, findings } = readNodes(params, file);
  const dc = new Translation(nodes, findings);
  const collection = { ...(await measurementServer(dc)), ...groupServer(dc) };
  const raw = rawModeOf(dc);
  const destinations = destinationsOf(dc, raw);
  const joins = hasOutsideInputs(dc) || dc.needsRouter || rosEndpoint !== undefined;
  const draft = {
    shipper: shipperOf(dc, forVector),
    ros: joins ? rosSection() : undefined,
    ready: gateOf(nodes),
    sources: raw && [raw.source],
    ...collection,
    destinations,
    uploader: uploaderOf(dc),
  };
  for (const node of Object.values(nodes)) {
    const simTime = node.get("use_sim_time");
    if (simTime.flag(false)) simTime.warn("it has no effect here: /clock is not followed");
    warnOfUnread(node);
  }
  report(findings, warn);
  return conclude(draft, findings);
}

/** Only what tells where the file's engine is found. */
export function translateWhereabouts(params: unknown, file: Provenance): Translated {
  const { nodes, findings } = readNodes(params, file);
  const draft = {
    shipper: { data_dir: dataDirOf(nodes) },
    ros: rosSection(),
    ready: gateOf(nodes),
  };
  return conclude(draft, findings);
}
