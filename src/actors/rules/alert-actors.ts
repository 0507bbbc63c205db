import type { Actor } from "xstate";
import { alertGroupMachine, alertMachine } from "../../machines/alert.js";
import type { Runtime } from "../runtime.js";
import { spawn } from "../spawn.js";

/** XState copies a parent's children at each spawn, so one parent for all would be quadratic. */
export const GROUP_SIZE_MAX = 100;

/** Later groups are hidden from the inspector, so that a storm of Alerts cannot flood it. */
const INSPECTED_GROUPS_MAX = 2;

export type AlertActor = Actor<typeof alertMachine>;

interface AlertGroup {
  readonly actor: Actor<typeof alertGroupMachine>;
  readonly runtime: Runtime;
  size: number;
}

/** The Alerts' actors, in groups under the `rules` node. */
export class AlertActors {
  readonly #runtime: Runtime;
  readonly #groups: AlertGroup[] = [];
  /** The groups before this index are full. */
  #firstFree = 0;
  #isStopped = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  spawn(name: string): AlertActor {
    const { clock, parent } = this.#runtime;
    // A batch can still be in the Rules when a stop reaches its deadline.
    if (this.#isStopped || parent?.actor.getSnapshot().status !== "active") {
      return spawn(alertMachine, { name }, { clock }).actor;
    }
    while (this.#groups[this.#firstFree]?.size === GROUP_SIZE_MAX) this.#firstFree++;
    const index = this.#firstFree;
    const group = this.#groups[index] ?? this.#addGroup();
    const { actor } = spawn(alertMachine, { name }, group.runtime);
    group.size++;
    actor.subscribe({
      complete: () => {
        group.size--;
        this.#firstFree = Math.min(this.#firstFree, index);
      },
    });
    return actor;
  }

  stop(): void {
    this.#isStopped = true;
    for (const { actor } of this.#groups.splice(0)) actor.send({ type: "stop" });
  }

  #addGroup(): AlertGroup {
    const count = this.#groups.length;
    const name = count === 0 ? "alerts" : `alerts (${count + 1})`;
    const registry = count < INSPECTED_GROUPS_MAX ? this.#runtime.registry : undefined;
    const runtime: Runtime = { ...this.#runtime, registry };
    const group = { ...spawn(alertGroupMachine, { name }, runtime), size: 0 };
    this.#groups.push(group);
    return group;
  }
}
