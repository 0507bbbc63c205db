/** What the page of one robot shows, whether the robot is at the end of a link or is this computer. */
import { createRequire } from "node:module";
import { lossesOf } from "../../actors/link/health-reporter.js";
import { missionIdOf } from "../../actors/rules/activity.js";
import { isCurrent } from "../../record/health.js";
import type { Status } from "../../record/ledger.js";
import { millisOf } from "../../record/record.js";
import { TokenStore } from "../../storage/tokens.js";
import { withTimeout } from "../../support/deadline.js";
import type { RobotDetail, RobotHistory } from "../api.js";
import type { OwnHistory } from "./own-history.js";
import { type FleetDeps, lostOf, type RobotsView, summaryOf } from "./robots.js";

const MISSIONS_MAX = 100;

/** A timeline costs the robot's link, so it is asked for no more often than this. */
const TIMELINE_KEPT_MS = 8000;

/** A slow link's answer is not waited for any longer, and goes to a later request. */
const ANSWER_MS_MAX = 1500;

/** The timelines of this many robots are remembered, for when they are offline. */
const TIMELINES_MAX = 200;

const NOT_ANSWERED: RobotHistory = { timeline: null, read_ms: null, allows_fetch: true };

export interface RobotDetailDeps extends FleetDeps {
  readonly dataDir: string;
  readonly robots: RobotsView;
  readonly ownHistory: OwnHistory;
  status(): Promise<Status>;
}

interface AskedTimeline {
  history: RobotHistory;
  asking: Promise<void> | undefined;
  answeredMs: number;
}

export class RobotDetailView {
  readonly #deps: RobotDetailDeps;
  readonly #timelines = new Map<string, AskedTimeline>();

  constructor(deps: RobotDetailDeps) {
    this.#deps = deps;
  }

  async detail(id: string): Promise<RobotDetail> {
    const { store } = this.#deps;
    const { link, token, report } = await this.#linkOf(id);
    const events = await store.latestEvents(id, MISSIONS_MAX);
    return {
      ...{ id, link, token, report, uplinks: [] },
      health: report && { ...summaryOf(report), losses: report.losses },
      ...(link === "own" && (await this.#ownState(id))),
      silences: (await store.silences()).filter(({ robot_id }) => robot_id === id),
      missions: events.map((event) => {
        return { id: missionIdOf(event) ?? null, time_ms: event.time_ms, outcome: event.kind };
      }),
    };
  }

  async history(id: string): Promise<RobotHistory> {
    const { ownHistory, runtime } = this.#deps;
    if ((await this.#linkOf(id)).link === "own") {
      return {
        timeline: await ownHistory.timelineOf(id),
        read_ms: this.#nowMs(),
        allows_fetch: true,
      };
    }
    const asked = this.#askedOf(id);
    if (runtime.clock.monotonicMs() - asked.answeredMs > TIMELINE_KEPT_MS) {
      asked.asking ??= this.#ask(id, asked).finally(() => {
        asked.asking = undefined;
      });
      await withTimeout(runtime.clock, ANSWER_MS_MAX, () => asked.asking);
    }
    return asked.history;
  }

  #askedOf(id: string): AskedTimeline {
    const asked = this.#timelines.get(id) ?? {
      history: NOT_ANSWERED,
      asking: undefined,
      answeredMs: Number.NEGATIVE_INFINITY,
    };
    this.#timelines.delete(id);
    this.#timelines.set(id, asked);
    const [oldest] = this.#timelines.size > TIMELINES_MAX ? this.#timelines.keys() : [];
    if (oldest !== undefined) this.#timelines.delete(oldest);
    return asked;
  }

  /** Without an answer the last timeline stays, and its `read_ms` tells its age. */
  async #ask(id: string, asked: AskedTimeline): Promise<void> {
    const { stages, runtime } = this.#deps;
    const timeline = await stages?.()
      ?.links?.timelineOf(id)
      .catch(() => undefined);
    if (timeline === undefined) return;
    asked.history = {
      timeline: timeline || null,
      read_ms: this.#nowMs(),
      allows_fetch: timeline !== false,
    };
    asked.answeredMs = runtime.clock.monotonicMs();
  }

  async #linkOf(id: string): Promise<Pick<RobotDetail, "link" | "token" | "report">> {
    const { dataDir, robots, stages, ownHistory, config } = this.#deps;
    const report = (await robots.registered()).get(id)?.health ?? null;
    const tokens = new TokenStore(dataDir);
    let isValid: boolean | undefined;
    try {
      isValid = tokens.robots().get(id);
    } finally {
      tokens.close();
    }
    const token = isValid === undefined ? null : isValid ? "valid" : "revoked";
    if (report || token) {
      // A cut radio link closes nothing, so an attached session also has to report.
      const isUp = stages?.()?.links?.isLinked(id) && (!report || isCurrent(report, this.#nowMs()));
      return { link: isUp ? "up" : "down", token, report };
    }
    const isOwn = id === config?.origin || (await ownHistory.originsOf(id)).length > 0;
    return { link: isOwn ? "own" : "none", token, report };
  }

  /** A server's history can have a robot's Records, but its own state is not that robot's. */
  async #ownState(id: string): Promise<Partial<Pick<RobotDetail, "health" | "uplinks">>> {
    const { config, runtime, dataDir, mask, ownHistory } = this.#deps;
    if (!config || ![id, ...(await ownHistory.originsOf(id))].includes(config.origin)) return {};
    const status = await this.#deps.status();
    const losses = lossesOf(status);
    const freeBytes = runtime.disk.freeBytes(dataDir);
    const health = {
      version: createRequire(import.meta.url)("dc-engine/package.json").version,
      backlog: Object.values(status.destinations).reduce((sum, { pending }) => sum + pending, 0),
      lost: lostOf(losses),
      losses,
      disk_free_bytes: Number.isFinite(freeBytes) ? freeBytes : null,
    };
    const uplinks = config.destinations
      .filter(({ definition }) => definition.kind === "forward")
      .map(({ id }) => {
        const { connection, last_error } = status.destinations[id] ?? {};
        return {
          id,
          connected: connection === "connected",
          error: last_error ? mask(last_error) : null,
        };
      });
    return { health, uplinks };
  }

  #nowMs(): number {
    return Math.round(millisOf(this.#deps.runtime.clock.wallNs()));
  }
}
