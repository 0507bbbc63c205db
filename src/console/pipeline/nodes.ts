import type { Config } from "../../config/model.js";
import { type FilesStatus, UPLOADER_SOURCE } from "../../record/files.js";
import type { NodeHealth, Status } from "../../record/ledger.js";
import type { NodeRole, PipelineNode } from "../api.js";
import type { CountedNode } from "./edges.js";
import type { FileQueue } from "./file-backlogs.js";

/** A backlog older than this, past the time that its Destination gathers a batch, is a lag. */
const LAG_MS = 5000;

export const NO_ANSWER = "no answer";

interface Measured {
  readonly status: Status;
  readonly config: Config | undefined;
  readonly isLive: boolean;
  readonly agesMs: ReadonlyMap<string, number>;
  /** Dead letters, by `<role>:<id>` of a Source or a Destination. */
  readonly parked: ReadonlyMap<string, number>;
  readonly fileQueue: FileQueue;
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
    unit: "records",
    rate: null,
    logRate: null,
    backlog: 0,
    backlog_age_ms: null,
    parked: 0,
    error: null,
    ...rest,
  };
}

function standing(
  { state, connection, last_error, unanswered_s }: NodeHealth,
  { isSlow = false, isLossy = false } = {},
): Pick<PipelineNode, "state" | "health" | "error"> {
  if (unanswered_s !== undefined) {
    return { state: NO_ANSWER, health: "down", error: last_error ?? null };
  }
  const shown = (state === "active" ? connection : undefined) ?? state ?? "stopped";
  const works = isSlow ? "slow" : isLossy ? "lossy" : "ok";
  const health = state === "active" && connection !== "ended" ? works : "idle";
  return { state: shown, health: last_error ? "down" : health, error: last_error ?? null };
}

function blockageOf({ lanes }: Status): string | undefined {
  return Object.values(lanes).find(({ blocked }) => blocked)?.blocked;
}

function sourceNodes({ status, config, parked, rateOf }: Measured): CountedNode[] {
  const isBlocked = blockageOf(status) !== undefined;
  return Object.entries(status.sources).map(([id, source]) => {
    const collector = config?.collectors.find((entry) => entry.id === id);
    const entry = [...(config?.sources ?? []), ...(config?.measurements ?? [])].find(
      (one) => one.id === id,
    );
    const backlog = source.in_flight ?? 0;
    // `emit` and the Uploader's reports have no lifecycle of their own.
    const own = source.state ?? (status.running && !entry && !collector ? "active" : undefined);
    const isAway = id === UPLOADER_SOURCE && status.files?.uploader_running === false;
    const state = isAway ? undefined : own;
    const letters = parked.get(`source:${id}`) ?? 0;
    const isLossy = !!rateOf(`overflow:${id}`, source.overflow) || letters > 0;
    return nodeOf(collector?.role ?? "source", id, {
      ...standing({ ...source, state }, { isSlow: isBlocked && backlog > 0, isLossy }),
      parked: letters,
      kind: entry?.definition.kind ?? null,
      rate: rateOf(`received:${id}`, source.received),
      logRate: rateOf(`accepted:${id}`, source.accepted),
      backlog,
    });
  });
}

function destinationNodes({ status, config, agesMs, parked, rateOf }: Measured): CountedNode[] {
  return Object.entries(status.destinations).map(([id, destination]) => {
    const entry = config?.destinations.find((one) => one.id === id);
    const gatherMs = (entry?.config as { batch?: { max_age?: number } })?.batch?.max_age ?? 0;
    const ageMs = agesMs.get(id) ?? null;
    const state = destination.removed ? "removed" : destination.state;
    const letters = parked.get(`destination:${id}`) ?? 0;
    const isSlow = (ageMs ?? 0) > gatherMs + LAG_MS;
    const isLossy = !!rateOf(`lost:${id}`, destination.evicted + destination.dead) || letters > 0;
    return nodeOf("destination", id, {
      ...standing({ ...destination, state }, { isSlow, isLossy }),
      parked: letters,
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
    ...standing({ state: blocked ? "blocked" : running, last_error: fault }),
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
      ...standing({ state: isOn ? "active" : "inactive" }),
      kind: definition.kind,
    }),
  );
}

function uploaderNode({ status, fileQueue, rateOf }: Measured, files: FilesStatus): CountedNode {
  const { uploader_running: runs, missing, refused, failed, shed, corrupt } = files;
  const fault = status.running && !runs ? "the Uploader is not running" : undefined;
  const isLossy = !!rateOf("files lost", missing + refused + failed + shed + corrupt);
  return nodeOf("shipper", "uploader", {
    ...standing({ state: runs ? "active" : "stopped", last_error: fault }, { isLossy }),
    kind: "files",
    unit: "files",
    rate: rateOf("uploader", files.uploaded),
    backlog: Math.round(fileQueue.files),
    backlog_age_ms: files.oldest_age_s === null ? null : Math.round(files.oldest_age_s * 1000),
  });
}

function fileNodes(measured: Measured): CountedNode[] {
  const { status, config, fileQueue } = measured;
  const { files } = status;
  if (!files || (config && !config.files && files.queued === 0)) return [];
  // The errors of an Uploader that has been killed are still in the folder.
  const errors = new Map(files.uploader_running ? Object.entries(files.errors) : []);
  const entries: readonly { id: string; renamed_from?: string }[] =
    config?.files?.destinations ?? [...fileQueue.byDestination.keys()].map((id) => ({ id }));
  const destinations = entries.map(({ id, renamed_from = id }) => {
    const backlogs = [...new Set([renamed_from, id])].flatMap(
      (name) => fileQueue.byDestination.get(name) ?? [],
    );
    const running = errors.has(id) ? "waiting" : "active";
    const state = files.uploader_running ? running : "stopped";
    return nodeOf("destination", id, {
      ...standing({ state, last_error: errors.get(id) }),
      kind: "s3",
      unit: "files",
      backlog: Math.round(backlogs.reduce((sum, backlog) => sum + backlog.files, 0)),
      backlog_age_ms: backlogs[0]?.ageMs ?? null,
    });
  });
  return [uploaderNode(measured, files), ...destinations];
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
