/** On a server: follows each robot's link by its health, for the Rules. */

import type { Health } from "../../record/health.js";
import { millisOf } from "../../record/record.js";
import { TokenStore } from "../../storage/tokens.js";
import type { Clock } from "../../support/clock.js";
import type { AlertWriter } from "./alert-writer.js";
import type { LinkState } from "./robot.js";
import type { RobotRegistry } from "./robot-registry.js";
import { Timeline } from "./timeline.js";

/** After the server's start, a robot may wait out its longest default backoff before it connects. */
const RECONNECT_MS = 35_000;

/** A robot that was gone this long before the last one reported has had its Alert, or is retired. */
const RETIRED_MS = 600_000;

/** How often the store is asked whether a missing robot reports to another server. */
const ASK_MS = 5000;

interface Link extends LinkState {
  health: Health;
  /** On the watch's own timeline. In the future for a robot that may still be reconnecting. */
  reportedMs: number;
  sinceReportMs: number;
  downMs: number;
  isRevoked: boolean;
}

interface LinkWatchDeps {
  readonly registry: RobotRegistry;
  readonly writer: AlertWriter;
  readonly clock: Clock;
  readonly dataDir: string;
  /** The latest report of each robot that has linked since the start. */
  health(): readonly Health[];
}

export class LinkWatch {
  readonly #deps: LinkWatchDeps;
  readonly #links = new Map<string, Link>();
  /** The reports that have been taken. */
  readonly #taken = new WeakSet<Health>();
  /** Health needs no space in the log, so this time goes on while that of the readings waits. */
  readonly #time = new Timeline("live");
  readonly #tokens: TokenStore;
  #hasMissing = false;
  #askedMs = 0;

  constructor(deps: LinkWatchDeps) {
    this.#deps = deps;
    this.#tokens = new TokenStore(deps.dataDir);
  }

  /** Expects the robots that an earlier run has known. */
  async begin(signal: AbortSignal): Promise<void> {
    const { writer, registry } = this.#deps;
    const stored = await writer.retry((store) => store.health(), signal);
    const robots = await writer.retry((store) => store.robots(), signal);
    const listed = new Set(registry.listed);
    for (const { robot_id, last_seen } of robots) {
      if (last_seen !== null && listed.has(robot_id))
        registry.robotOf(robot_id)?.allowSilence(RECONNECT_MS);
    }
    const newestMs = stored.reduce((ms, health) => Math.max(ms, Date.parse(health.received_at)), 0);
    for (const health of stored) {
      const isRetired = newestMs - Date.parse(health.received_at) > RETIRED_MS;
      if (this.#links.has(health.robot_id) || (isRetired && !listed.has(health.robot_id))) continue;
      this.#take(health, RECONNECT_MS);
    }
  }

  evaluate(): void {
    const { registry, clock, health } = this.#deps;
    const wallMs = millisOf(clock.wallNs());
    this.#time.advance(wallMs, clock.monotonicMs());
    for (const report of health()) {
      if (!this.#taken.has(report)) this.#take(report);
    }
    this.#hasMissing = false;
    for (const [id, link] of this.#links) {
      link.sinceReportMs = this.#time.elapsedMs - link.reportedMs;
      const isUp =
        link.sinceReportMs >= 0 && link.sinceReportMs <= 2000 * Math.max(link.health.interval_s, 1);
      link.downMs = isUp ? 0 : Math.max(link.sinceReportMs, 1);
      this.#hasMissing ||= !isUp;
      registry.robotOf(id)?.evaluateLink(link, wallMs);
    }
  }

  /** Looks for why robots are missing: one may be revoked, or report to another server of the store. */
  async explainMissing(signal: AbortSignal): Promise<void> {
    if (!this.#hasMissing) return;
    for (const [robot, isValid] of this.#tokens.robots()) {
      const link = this.#links.get(robot);
      // The mark stays until the next report, since a new token takes a while to reach its robot.
      if (link && !isValid) link.isRevoked = true;
    }
    if (this.#time.elapsedMs - this.#askedMs < ASK_MS) return;
    this.#askedMs = this.#time.elapsedMs;
    for (const health of await this.#deps.writer.retry((store) => store.health(), signal)) {
      const link = this.#links.get(health.robot_id);
      if (link && health.received_at > link.health.received_at) this.#take(health);
    }
  }

  close(): void {
    this.#tokens.close();
  }

  #take(health: Health, graceMs = 0): void {
    this.#taken.add(health);
    if (!this.#deps.registry.robotOf(health.robot_id)) return;
    const reportedMs = this.#time.elapsedMs + graceMs;
    this.#links.set(health.robot_id, {
      health,
      reportedMs,
      sinceReportMs: 0,
      downMs: 0,
      isRevoked: false,
    });
  }
}
