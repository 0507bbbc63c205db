import type { Config } from "../../config/model.js";
import type { NodeHealth, Status } from "../../record/ledger.js";
import type { NodeRole, PipelineNode } from "../api.js";
import type { CountedNode } from "./edges.js";

/** A backlog older than this, past the time that its Destination gathers a batch, is a lag. */
const LAG_MS = 5000;

interface Measured {
  readonly status: Status;
  readonly config: Config | undefined;
  readonly isLive: boolean;
  readonly agesMs: ReadonlyMap<string, number>;
  /** The rate of the running count with this name. */
  rateOf(name: string, count: number): number | null;
}

function nodeOf(role: NodeRole, name: string, rest: Partial<CountedNode>): CountedNode {
  return {
    id: `${role}:${name}`,
    role,
    name,
    kind: null,
    state: "stopped",
    health: "idle",
    rate: null,
    logRate: null,
    backlog: 0,
    backlog_age_ms: null,
    error: null,
    ...rest,
  };
}

function standing(
  { state, connection, last_error }: NodeHealth,
  isSlow: boolean,
): Pick<PipelineNode, "state" | "health" | "error"> {
  const shown = (state === "active" ? connection : undefined) ?? state ?? "stopped";
  const works = isSlow ? "slow" : "ok";
  const health = state === "active" && connection !== "ended" ? works : "idle";
  return { state: shown, health: last_error ? "down" : health, error: last_error ?? null };
}

function blockageOf({ lanes }: Status): string | undefined {
  return Object.values(lanes).find(({ blocked }) => blocked)?.blocked;
}

function sourceNodes({ status, config, rateOf }: Measured): CountedNode[] {
  const isBlocked = blockageOf(status) !== undefined;
  return Object.entries(status.sources).map(([id, source]) => {
    const collector = config?.collectors.find((entry) => entry.id === id);
    const entry = [...(config?.sources ?? []), ...(config?.measurements ?? [])].find(
      (one) => one.id === id,
    );
    const backlog = source.in_flight ?? 0;
    // `emit` and the Uploader's reports have no lifecycle of their own.
    const state = source.state ?? (status.running && !entry && !collector ? "active" : undefined);
    return nodeOf(collector?.role ?? "source", id, {
      ...standing({ ...source, state }, isBlocked && backlog > 0),
      kind: entry?.definition.kind ?? null,
      rate: rateOf(`received:${id}`, source.received),
      logRate: rateOf(`accepted:${id}`, source.accepted),
      backlog,
    });
  });
}

function destinationNodes({ status, config, agesMs, rateOf }: Measured): CountedNode[] {
  return Object.entries(status.destinations).map(([id, destination]) => {
    const entry = config?.destinations.find((one) => one.id === id);
    const gatherMs = (entry?.config as { batch?: { max_age?: number } })?.batch?.max_age ?? 0;
    const ageMs = agesMs.get(id) ?? null;
    const state = destination.removed ? "removed" : destination.state;
    return nodeOf("destination", id, {
      ...standing({ ...destination, state }, (ageMs ?? 0) > gatherMs + LAG_MS),
      kind: entry?.definition.kind ?? null,
      rate: rateOf(`delivered:${id}`, destination.delivered),
      logRate: rateOf(`routed:${id}`, destination.routed),
      backlog: destination.pending,
      backlog_age_ms: ageMs,
    });
  });
}

function shipperNode({ status, config, isLive, agesMs, rateOf }: Measured): CountedNode {
  const blocked = blockageOf(status);
  const fault = blocked ?? (isLive && !status.running ? "the Shipper does not answer" : undefined);
  const accepted = Object.values(status.sources).reduce((sum, one) => sum + one.accepted, 0);
  const running = status.running ? "active" : "stopped";
  return nodeOf("shipper", "shipper", {
    ...standing({ state: blocked ? "blocked" : running, last_error: fault }, false),
    kind: config?.shipper.mode ?? null,
    rate: rateOf("shipper", accepted),
    backlog: Math.max(0, ...Object.values(status.destinations).map(({ pending }) => pending)),
    backlog_age_ms: agesMs.size > 0 ? Math.max(...agesMs.values()) : null,
  });
}

function ruleNodes({ config }: Measured, sources: readonly CountedNode[]): CountedNode[] {
  // The Rules run for as long as the Source of their Alerts does.
  const alerts = sources.find(({ name }) => Object.hasOwn(config?.ruleEngine?.outputs ?? {}, name));
  const isOn = alerts !== undefined && alerts.health !== "idle";
  return (config?.ruleEngine?.rules ?? []).map(({ id, definition }) =>
    nodeOf("rule", id, {
      ...standing({ state: isOn ? "active" : "inactive" }, false),
      kind: definition.kind,
    }),
  );
}

function fileNodes({ status: { files, running }, config, rateOf }: Measured): CountedNode[] {
  if (!config?.files || !files) return [];
  const state = running ? "active" : "stopped";
  const errors = new Map(Object.entries(files.errors));
  const uploader = nodeOf("shipper", "uploader", {
    ...standing({ state }, false),
    kind: "files",
    rate: rateOf("uploader", files.uploaded),
    backlog: files.queued,
    backlog_age_ms: files.oldest_age_s === null ? null : Math.round(files.oldest_age_s * 1000),
  });
  const destinations = config.files.destinations.map(({ id }) =>
    nodeOf("destination", id, {
      ...standing({ state: errors.has(id) ? "waiting" : state, last_error: errors.get(id) }, false),
      kind: "s3",
      backlog: errors.has(id) ? files.queued : 0,
      backlog_age_ms: errors.has(id) ? uploader.backlog_age_ms : null,
    }),
  );
  return [uploader, ...destinations];
}

export function nodesOf(measured: Measured): CountedNode[] {
  const sources = sourceNodes(measured);
  return [
    ...sources,
    ...ruleNodes(measured, sources),
    shipperNode(measured),
    ...destinationNodes(measured),
    ...fileNodes(measured),
  ];
}
