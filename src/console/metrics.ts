import type { ServerResponse } from "node:http";
import { Counter, Gauge, Registry } from "prom-client";
import type { Readiness } from "../actors/readiness.js";
import { type Health, isCurrent } from "../record/health.js";
import type { Status } from "../record/ledger.js";
import type { Handler } from "./http/listener.js";
import { headersFor } from "./http/reply.js";
import { BacklogAges } from "./pipeline/backlog-age.js";
import { lossesOf } from "./pipeline/losses.js";
import type { PipelineDeps } from "./pipeline/view.js";

export interface MetricsDeps extends Pick<PipelineDeps, "dataDir" | "runtime" | "status"> {
  readiness(): Promise<Readiness> | Readiness;
  /** The latest health of the robots that have a link to this engine. */
  health?(): readonly Health[];
}

type Labels = Readonly<Record<string, string>>;

interface Readings {
  readonly status: Status;
  readonly ready: boolean;
  readonly health: readonly Health[];
  /** By Destination. */
  readonly backlogAgesMs: ReadonlyMap<string, number>;
}

/** A name that ends in `_total` is a counter's. */
type Recording = (name: string, help: string, value: number, labels?: Labels) => void;

function recordingIn(registry: Registry): Recording {
  return (name, help, value, labels = {}) => {
    const Kind = name.endsWith("_total") ? Counter : Gauge;
    const labelNames = Object.keys(labels);
    const metric =
      registry.getSingleMetric(`dc_${name}`) ??
      new Kind({ name: `dc_${name}`, help, labelNames, registers: [registry] });
    (metric as Gauge).inc(labels, value);
  };
}

function recordLedger(record: Recording, { status, backlogAgesMs }: Readings): void {
  for (const [source, counts] of Object.entries(status.sources)) {
    const at = { source };
    record("source_received_total", "Records that came in.", counts.received, at);
    record("source_accepted_total", "Records that went on.", counts.accepted, at);
    record("source_filtered_total", "Records left out on purpose.", counts.filtered, at);
    record("source_overflow_total", "Records that found no room.", counts.overflow, at);
    record("source_gaps_total", "Messages published that never came.", counts.gaps, at);
    record("source_dead", "Records parked. A retry lowers it.", counts.dead, at);
    record("source_up", "1 while it works.", Number(isUp(counts)), at);
  }
  for (const [destination, counts] of Object.entries(status.destinations)) {
    const at = { destination };
    const ageS = (backlogAgesMs.get(destination) ?? 0) / 1000;
    record("destination_routed_total", "Records logged for it.", counts.routed, at);
    record("destination_delivered_total", "Records delivered.", counts.delivered, at);
    record("destination_evicted_total", "Records given up for room.", counts.evicted, at);
    record("destination_filtered_total", "Records left out on purpose.", counts.filtered ?? 0, at);
    record("destination_dead", "Records parked. A retry lowers it.", counts.dead, at);
    record("destination_pending", "Records that wait in the log.", counts.pending, at);
    record("destination_backlog_age_seconds", "The oldest one's wait.", ageS, at);
    record("destination_up", "1 while it works.", Number(isUp(counts)), at);
  }
  for (const { role, node, fate, cause, count } of lossesOf(status)) {
    record("losses", "The Ledger, by cause.", count, { role, id: node, fate, cause });
  }
}

/** An offline robot keeps only the metrics that say so, since its other numbers are stale. */
function recordHealth(record: Recording, health: Health): void {
  const { backlog, history, pose, alerts } = health;
  const [at, nowMs] = [{ robot: health.robot_id }, Date.now()];
  const known = (name: string, help: string, value: number | null | undefined): void => {
    if (typeof value === "number") record(`robot_${name}`, help, value, at);
  };
  const secondsOf = (time?: string): number | null => (time ? Date.parse(time) / 1000 : null);
  known("up", "1 while its health arrives on time.", Number(isCurrent(health, nowMs)));
  known(
    "health_age_seconds",
    "Since its last report.",
    (nowMs - Date.parse(health.received_at)) / 1000,
  );
  if (!isCurrent(health, nowMs)) return;
  record("robot_info", "Always 1.", 1, { ...at, version: health.version });
  known("machines", "How many machines send as it.", health.machines);
  known("uptime_seconds", "Since its engine started.", health.uptime_s);
  known("backlog_records", "Records that wait for this server.", backlog.records);
  known("backlog_age_seconds", "The oldest one's wait.", backlog.age_s);
  known("disk_free_bytes", "On its data folder's disk.", health.disk_free_bytes);
  known("history_start_seconds", "Its history's first time.", secondsOf(history?.start));
  known("history_end_seconds", "Its history's last time.", secondsOf(history?.end));
  known("clock_offset_seconds", "How far its clock is ahead.", health.clock_offset_s);
  known("position_x_meters", "From its last odometry.", pose?.x);
  known("position_y_meters", "From its last odometry.", pose?.y);
  known("alerts_unresolved", "In its own store.", alerts?.length);
  for (const [cause, count] of Object.entries(health.losses)) {
    record("robot_losses", "Records that it has lost, by cause.", count, { ...at, cause });
  }
}

function isUp({ state, last_error }: { state?: string; last_error?: string }): boolean {
  return state === "active" && last_error === undefined;
}

/** Each scrape has a registry of its own: the counts are the Ledger's, and nothing is global. */
async function sendMetrics(response: ServerResponse, readings: Readings): Promise<void> {
  const registry = new Registry();
  const record = recordingIn(registry);
  const { lanes, dead_letters, files } = readings.status;
  const { user, system } = process.cpuUsage();
  record("ready", "1 while Records are accepted.", Number(readings.ready));
  recordLedger(record, readings);
  for (const health of readings.health) recordHealth(record, health);
  for (const [lane, { bytes, blocked }] of Object.entries(lanes)) {
    record("lane_bytes", "The lane's size on disk.", bytes, { lane });
    record("lane_blocked", "1 while it takes no Records.", blocked ? 1 : 0, { lane });
  }
  record("dead_letters", "Dead letters that are kept.", dead_letters.kept);
  if (files) {
    record("files_queued", "Files that wait for their upload.", files.queued);
    record("files_queued_bytes", "Their size.", files.queued_bytes);
  }
  record("process_cpu_seconds_total", "CPU time of this process.", (user + system) / 1e6);
  record("process_resident_memory_bytes", "Memory of this process.", process.memoryUsage.rss());
  const text = await registry.metrics();
  response.writeHead(200, headersFor(registry.contentType)).end(text);
}

export function metricsHandler(deps: MetricsDeps): Handler {
  const ages = new BacklogAges(deps.dataDir, deps.runtime);
  return async (_request, response) => {
    const status = await deps.status();
    const { ready } = await deps.readiness();
    const health = deps.health?.() ?? [];
    await sendMetrics(response, { status, ready, health, backlogAgesMs: await ages.of(status) });
  };
}
