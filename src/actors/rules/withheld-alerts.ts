import type { WithheldAlert } from "../../storage/alerts/types.js";
import type { Clock } from "../../support/clock.js";
import type { AlertWriter } from "./alert-writer.js";
import type { RobotRegistry } from "./robot-registry.js";

/** A robot on a slow link may never catch up, so its Alert waits no longer than this. */
const BEHIND_MS_MAX = 300_000;

/** Pages for the Alerts that outlast their Silence, or the backlog that they were found in. */
export class WithheldAlerts {
  readonly #registry: RobotRegistry;
  readonly #writer: AlertWriter;
  readonly #clock: Clock;
  /** By Alert id: since when this engine has known that it waits. */
  #sinceMs = new Map<number, number>();

  constructor(registry: RobotRegistry, writer: AlertWriter, clock: Clock) {
    this.#registry = registry;
    this.#writer = writer;
    this.#clock = clock;
  }

  async pageDue(signal: AbortSignal): Promise<void> {
    const writer = this.#writer;
    const withheld = await writer.retry((store) => store.withheldAlerts(), signal);
    const nowMs = this.#clock.monotonicMs();
    this.#sinceMs = new Map(withheld.map(({ id }) => [id, this.#sinceMs.get(id) ?? nowMs]));
    const due = withheld.filter((alert) => this.#isDue(alert, nowMs)).map(({ id }) => id);
    if (due.length === 0) return;
    // A recovery that is still queued makes its Alert history.
    await writer.flush(signal);
    await writer.retry((store) => store.pageWithheld(due), signal);
  }

  #isDue({ id, robot_id, alert_type, isBehind }: WithheldAlert, nowMs: number): boolean {
    const robot = this.#registry.robots.get(robot_id);
    if (robot?.isSettling(alert_type)) return false;
    if (!isBehind || nowMs - (this.#sinceMs.get(id) ?? nowMs) > BEHIND_MS_MAX) return true;
    // Another engine may have the robot, or its backlog may go on after our start.
    return robot?.hasReported === true && !robot.isBehind();
  }
}
