import type { Actor } from "xstate";
import type { Runtime } from "../../actors/runtime.js";
import { spawn } from "../../actors/spawn.js";
import { alertMachine } from "../../machines/alert.js";
import type { Alert } from "../../record/alert.js";

const ACTORS_MAX = 200;

/** An Alert's state is in the fleet store. These actors follow it there, for the inspector. */
export class AlertActors {
  readonly #runtime: Pick<Runtime, "clock" | "registry">;
  readonly #actors = new Map<number, Actor<typeof alertMachine>>();

  constructor(runtime: Pick<Runtime, "clock" | "registry">) {
    this.#runtime = runtime;
  }

  /** `alerts` has every unresolved one. */
  follow(alerts: readonly Alert[]): void {
    const byId = new Map(alerts.map((alert) => [alert.id, alert]));
    for (const { id, status, robot_id, alert_type } of alerts) {
      if (status === "resolved" || this.#actors.has(id) || this.#actors.size >= ACTORS_MAX)
        continue;
      const name = `${robot_id} ${alert_type} #${id}`.replaceAll("/", "∕");
      this.#actors.set(id, spawn(alertMachine, { name }, this.#runtime).actor);
    }
    for (const [id, actor] of this.#actors) {
      const alert = byId.get(id);
      if (alert?.acknowledged_at && actor.getSnapshot().matches("open")) {
        actor.send({ type: "acknowledge" });
      }
      if (alert && alert.status !== "resolved") continue;
      const hasRecovered = alert?.recovered_at && alert.recovered_at === alert.resolved_at;
      actor.send({ type: hasRecovered ? "recover" : "resolve" });
      this.#actors.delete(id);
    }
  }
}
