/** On a robot: gathers its health, and reports it for as long as a session lasts. */

import { createRequire } from "node:module";
import { droppedFields, isExcluded } from "../../config/inputs.js";
import type { Inputs } from "../../config/model.js";
import { isoTime } from "../../record/alert.js";
import { HEALTH_LIST_MAX, type HealthReport } from "../../record/health.js";
import { type Counts, plus, type Status } from "../../record/ledger.js";
import { millisOf } from "../../record/record.js";
import { oldestWaitMs } from "../../storage/ledger/backlog-age.js";
import { sleep } from "../../support/clock.js";
import { withTimeout } from "../../support/deadline.js";
import { Notifier } from "../../support/notifier.js";
import { OutageLog } from "../../support/outage-log.js";
import type { AnsweredBy, Ask } from "../requests.js";
import type { AlertSender } from "./alert-sender.js";
import type { FetchResponder } from "./fetch-responder.js";
import type { UplinkDeps } from "./uplink-deps.js";

/** A Bridge in another process may be frozen, and health must still go out. */
const BRIDGE_MS = 1000;

/** Clocks drift, so after this long a slower exchange replaces a faster one. */
const SAMPLE_KEPT_MS: number = 10 * 60_000;

/** A large history's span takes a while to find, so it is reused for this many times that long. */
const SPAN_KEPT_FACTOR = 500;
const SPAN_KEPT_MS_MAX = 60_000;

/** The fields of odometry that a pose is made of, in Odometry and in the fleet's JSON. */
const POSE_FIELD = /^(pose|twist|position|orientation|linear_velocity)\b(?!\.covariance)/;

/** What the uplink keeps on the robot must not leave it in the health. */
function withholdsPose(entry: Inputs, topic: string): boolean {
  const isOfPose = (field: string): boolean => POSE_FIELD.test(field);
  return isExcluded(entry, topic) || droppedFields(entry, topic).some(isOfPose);
}

const SLOT_MS = 1000;

/**
 * When the report after one at that time is due, both by the server's clock. A fleet reports in whole
 * seconds of that clock, since a burst costs the server far less than waking for each robot.
 */
export function nextReportMs(lastMs: number, intervalMs: number): number {
  const dueMs = lastMs + intervalMs;
  return intervalMs % SLOT_MS === 0 ? Math.round(dueMs / SLOT_MS) * SLOT_MS : dueMs;
}

export function lossesOf({ sources, destinations }: Status): Counts {
  const named = (fate: string, causes: Counts): Counts =>
    Object.fromEntries(Object.entries(causes).map(([cause, n]) => [`${fate}.${cause}`, n]));
  const all = [
    ...Object.values(sources).flatMap(({ overflow, gaps, causes }) => [
      { overflow, gaps },
      named("dead", causes.dead),
    ]),
    ...Object.values(destinations).flatMap(({ causes }) => [
      named("dead", causes.dead),
      named("evicted", causes.evicted),
    ]),
  ].reduce((sum, counts) => plus(sum, counts), {});
  const largest = Object.entries(all).sort(([, a], [, b]) => b - a);
  const listed = largest.slice(0, HEALTH_LIST_MAX);
  return Object.fromEntries(listed.map(([cause, count]) => [cause.slice(0, 128), count]));
}

export class HealthReporter {
  readonly #deps: UplinkDeps;
  readonly #alerts: AlertSender;
  readonly #fetches: FetchResponder;
  readonly #version: string = createRequire(import.meta.url)("dc-engine/package.json").version;
  /** The server's wall clock minus our monotonic one, from the exchange with the least delay. */
  #sample: { baseMs: number; roundTripMs: number; takenMs: number } | undefined;
  #history: { readonly span: HealthReport["history"]; readonly untilMs: number } | undefined;
  /** As the Bridge last named them, since a server judges the robot by each Rule that is not here. */
  #rules: readonly string[] = [];
  #hasReported = false;
  readonly #reported = new Notifier();

  constructor(deps: UplinkDeps, alerts: AlertSender, fetches: FetchResponder) {
    this.#deps = deps;
    this.#alerts = alerts;
    this.#fetches = fetches;
  }

  /** One report at a time is on its way, so an outage leaves no queue of old ones. */
  async run(ask: Ask<AnsweredBy<"server">>, intervalMs: number, ended: AbortSignal): Promise<void> {
    const { clock, log } = this.#deps.runtime;
    const outage = new OutageLog(log, clock, "report health");
    while (!ended.aborted) {
      const beganMs = clock.monotonicMs();
      try {
        const report = await this.#report(intervalMs);
        const held = await this.#fetches.held().catch(() => []);
        const fetches = held.length > 0 ? held : undefined;
        const sentMs = clock.monotonicMs();
        const time_ms = this.#sample ? undefined : millisOf(clock.wallNs());
        const answer = ask("health", { report, time_ms, fetches });
        this.#noteReported();
        this.#noteServerTime(await answer, sentMs);
        outage.worked();
      } catch (error) {
        this.#noteReported();
        if (!ended.aborted) outage.failed(error);
      }
      const baseMs = this.#sample?.baseMs ?? 0;
      const dueMs = nextReportMs(baseMs + beganMs, intervalMs) - baseMs;
      await sleep(clock, dueMs - clock.monotonicMs(), ended);
    }
  }

  /** Waits briefly until the first report is on its way, so that the server knows the robot's Rules. */
  async goFirst(): Promise<void> {
    if (this.#hasReported) return;
    await withTimeout(this.#deps.runtime.clock, 2 * BRIDGE_MS, (over) => this.#reported.wait(over));
  }

  #noteReported(): void {
    this.#hasReported = true;
    this.#reported.notify();
  }

  #noteServerTime(serverMs: number, sentMs: number): void {
    const takenMs = this.#deps.runtime.clock.monotonicMs();
    const roundTripMs = takenMs - sentMs;
    const best = this.#sample;
    const baseMs = serverMs - (sentMs + takenMs) / 2;
    const isBetter =
      !best ||
      roundTripMs <= best.roundTripMs ||
      takenMs - best.takenMs > SAMPLE_KEPT_MS ||
      // No delay explains this, so the server's clock has been set.
      Math.abs(baseMs - best.baseMs) > roundTripMs + best.roundTripMs + 10;
    if (isBetter) this.#sample = { baseMs, roundTripMs, takenMs };
  }

  async #historySpan(): Promise<HealthReport["history"]> {
    const { runtime, askShipper } = this.#deps;
    const beganMs = runtime.clock.monotonicMs();
    if (this.#history && beganMs < this.#history.untilMs) return this.#history.span;
    const { first_time: first, last_time: last = 0n } = await askShipper("history", {});
    const span = first === undefined ? null : { start: isoTime(first), end: isoTime(last) };
    const keptMs = SPAN_KEPT_FACTOR * (runtime.clock.monotonicMs() - beganMs);
    this.#history = { span, untilMs: beganMs + Math.min(keptMs, SPAN_KEPT_MS_MAX) };
    return span;
  }

  async #report(intervalMs: number): Promise<HealthReport> {
    const { runtime, entry, folder, state, startedMs, askBridge } = this.#deps;
    const { clock, disk } = runtime;
    const status = folder.status();
    const asking = Promise.all([
      askBridge("sources", { committed: status.sources }),
      askBridge("pose", {}),
      askBridge("ruleIds", {}),
    ]).catch(() => undefined);
    const [sources = status.sources, last, rules] =
      (await withTimeout(clock, BRIDGE_MS, () => asking)) ?? [];
    this.#rules = rules?.slice(0, HEALTH_LIST_MAX) ?? this.#rules;
    // What cannot be read is left out, since the rest matters most when something is wrong.
    const waitMs = await oldestWaitMs(folder, state).catch(() => 0);
    const alerts = await this.#alerts.unresolved().catch(() => undefined);
    const history = status.history ? await this.#historySpan().catch(() => null) : null;
    const freeBytes = disk.freeBytes(folder.dir);
    const nowMs = clock.monotonicMs();
    const offsetMs = this.#sample && millisOf(clock.wallNs()) - (this.#sample.baseMs + nowMs);
    return {
      version: this.#version,
      uptime_s: Math.round((nowMs - startedMs) / 1000),
      interval_s: intervalMs / 1000,
      backlog: {
        records: status.destinations[state.id]?.pending ?? 0,
        age_s: Math.round(waitMs / 1000),
      },
      losses: lossesOf({ ...status, sources }),
      disk_free_bytes: Number.isFinite(freeBytes) ? freeBytes : null,
      history,
      clock_offset_s: offsetMs === undefined ? null : Math.round(offsetMs / 10) / 100,
      pose: last && !withholdsPose(entry, last.topic) ? last.pose : null,
      ...(alerts && this.#rules.length > 0 && { rules: this.#rules }),
      alerts:
        alerts?.map(({ alert_type, severity, status }) => ({
          type: alert_type,
          severity,
          status,
        })) ?? null,
    };
  }
}
