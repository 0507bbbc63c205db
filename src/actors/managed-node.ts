import { type Actor, waitFor } from "xstate";
import { type LifecycleHooks, lifecycleMachine, type Transition } from "../machines/lifecycle.js";
import { messageOf } from "../support/errors.js";
import type { Logger } from "../support/logger.js";
import type { Runtime } from "./runtime.js";
import { spawn } from "./spawn.js";

/** Drives one lifecycle machine, a transition at a time. */
export class ManagedNode {
  /** For the node's own children, such as its connection. */
  readonly runtime: Runtime;
  readonly #actor: Actor<typeof lifecycleMachine>;

  constructor(name: string, runtime: Runtime, hooks: LifecycleHooks) {
    const spawned = spawn(lifecycleMachine, { name, input: hooks }, runtime);
    this.#actor = spawned.actor;
    this.runtime = spawned.runtime;
  }

  get state(): string {
    return this.#actor.getSnapshot().value;
  }

  /** Does nothing in a state that has no such transition. Throws what made it fail. */
  async go(transition: Transition): Promise<void> {
    const before = await this.#settled();
    if (before.status !== "active" || !before.can({ type: transition })) return;
    this.#actor.send({ type: transition });
    const { error } = (await this.#settled()).context;
    if (error !== undefined && error !== before.context.error) throw error;
  }

  /** For a fault that an active node cannot get past. */
  async fail(error: unknown): Promise<void> {
    if ((await this.#settled()).matches("active")) this.#actor.send({ type: "error", error });
    await this.#settled();
  }

  #settled(): Promise<ReturnType<Actor<typeof lifecycleMachine>["getSnapshot"]>> {
    return waitFor(this.#actor, (snapshot) => !snapshot.hasTag("busy"));
  }
}

/** Takes the nodes to their end, last first. One that fails is logged, and stops no other. */
export async function windDown(nodes: readonly ManagedNode[], log: Logger): Promise<void> {
  const warn = (error: unknown): void => log.warn({}, messageOf(error));
  for (const transition of ["deactivate", "shutdown"] as const) {
    for (const node of nodes.toReversed()) await node.go(transition).catch(warn);
  }
}
