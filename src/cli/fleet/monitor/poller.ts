/** One poll of a fleet: the store's robots and Alerts, with QuestDB's latest readings over them. */
import { questdbServerOf } from "../../../fleet/file/questdb.js";
import { questdbConfig } from "../../../plugins/destinations/questdb/config.js";
import { QuestdbServer, sqlText } from "../../../plugins/destinations/questdb/server.js";
import { type Alert, isOnline, isoTime, type Robot } from "../../../record/alert.js";
import { messageOf } from "../../../support/errors.js";
import type { FoundFleet } from "../../fleet-location.js";

export interface WatchedRobot extends Robot {
  readonly online: boolean;
  /** Those that are unresolved. */
  readonly alerts: readonly Alert[];
}

export interface PollResult {
  readonly timeMs: number;
  /** Those that need someone come first. */
  readonly robots: readonly WatchedRobot[];
  /** Why the result is older or coarser than it should be. */
  readonly trouble?: string | undefined;
}

type Latest = Pick<Robot, "pos_x" | "pos_y" | "speed"> & { readonly last_seen: string };
type ReadingRow = [robot: string, micros: number, ...values: (number | null)[]];

/** For a robot that has been quiet for longer, the heartbeat has its last place. */
const RECENT_MS = 30_000;

function urgency({ alerts, online }: WatchedRobot): number {
  if (alerts.some(({ status }) => status === "open")) return 3;
  return alerts.length > 0 ? 2 : Number(!online);
}

export class FleetPoller {
  readonly #fleet: FoundFleet;
  readonly #questdb: QuestdbServer | undefined;

  constructor(fleet: FoundFleet) {
    this.#fleet = fleet;
    if (!fleet.questdb) return;
    const config = questdbConfig.parse({ ...questdbServerOf(fleet.questdb), timeout: "2s" });
    this.#questdb = new QuestdbServer(config);
  }

  /** Throws when the store is out of reach. */
  async poll(signal: AbortSignal): Promise<PollResult> {
    const { store } = this.#fleet;
    const [stored, unresolved] = [
      await store.robots(),
      await store.alerts({ status: "unresolved" }),
    ];
    let trouble: string | undefined;
    const latest = await this.#latest(signal).catch((error) => {
      trouble = `positions are those of the heartbeats: ${messageOf(error)}`;
    });
    const alertsOf = new Map(stored.map(({ robot_id }): [string, Alert[]] => [robot_id, []]));
    for (const alert of unresolved) alertsOf.get(alert.robot_id)?.push(alert);
    const timeMs = Date.now();
    const robots = stored.map((beat) => {
      const reading = latest?.get(beat.robot_id);
      const isNewer = reading && reading.last_seen >= (beat.last_seen ?? "");
      const robot = isNewer ? { ...beat, ...reading } : beat;
      return {
        ...robot,
        online: isOnline(robot, timeMs),
        alerts: alertsOf.get(beat.robot_id) ?? [],
      };
    });
    return { timeMs, robots: robots.sort((a, b) => urgency(b) - urgency(a)), trouble };
  }

  close(): void {
    this.#questdb?.close();
  }

  async #latest(signal: AbortSignal): Promise<Map<string, Latest> | undefined> {
    if (!this.#questdb || !this.#fleet.questdb) return undefined;
    const since = new Date(Date.now() - RECENT_MS).toISOString();
    const rows = await this.#questdb.query<ReadingRow>(
      `SELECT robot_id, timestamp::timestamp::long, pos_x, pos_y, sqrt(vel_x * vel_x + vel_y * vel_y)
       FROM ${sqlText(this.#fleet.questdb.odom_table)} WHERE timestamp > '${since}'
       LATEST ON timestamp PARTITION BY robot_id`,
      { signal },
    );
    return new Map(
      rows.map(([robot, micros, pos_x = null, pos_y = null, speed = null]) => [
        robot,
        { last_seen: isoTime(BigInt(micros) * 1000n), pos_x, pos_y, speed },
      ]),
    );
  }
}
