import { setMaxListeners } from "node:events";
import { type Actor, toPromise, waitFor } from "xstate";
import type { LifecycleSettings } from "../../config/lifecycle.js";
import type { Transition } from "../../machines/lifecycle.js";
import { lifecycleManagerMachine, type ManagerInput } from "../../machines/lifecycle-manager.js";
import {
  LIFECYCLE_COMMANDS,
  type LifecycleCommand,
  type LifecycleState,
} from "../../record/lifecycle.js";
import { within } from "../../support/deadline.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError, messageOf } from "../../support/errors.js";
import { Mutex } from "../../support/mutex.js";
import { redact } from "../../support/redact.js";
import type { ManagedNode } from "../managed-node.js";
import type { Runtime } from "../runtime.js";
import { spawn } from "../spawn.js";
import { type Bond, Bonds } from "./bonds.js";

/** Where each command leads. */
const GOALS = {
  startup: "active",
  pause: "inactive",
  resume: "active",
  reset: "unconfigured",
  shutdown: "finalized",
} as const;

/** Brings new nodes to one of the states that the others have passed through. */
export type Follow = (
  nodes: readonly ManagedNode[],
  transition: "configure" | "activate",
) => Promise<void>;

interface Managed {
  /** In the order in which they come up. */
  nodes(): readonly ManagedNode[];
  /** The bonds of the nodes that have a heartbeat at present. */
  bonds(): readonly Bond[];
  /** Follows the configuring of all. Throwing fails the startup. */
  configured(): void;
}

/** Runs the manager's machine over the collecting nodes, a command at a time. */
export class LifecycleManager {
  readonly finalized: Promise<unknown>;
  /** For the nodes, which are the children of this actor. */
  readonly runtime: Runtime;
  readonly #actor: Actor<typeof lifecycleManagerMachine>;
  readonly #commands = new Mutex();
  #managed: Managed = { nodes: () => [], bonds: () => [], configured: () => undefined };
  readonly #deadline: AbortSignal;
  /** The work of the state `reloading`. It never rejects. */
  #reload: (() => Promise<unknown>) | undefined;

  constructor(settings: LifecycleSettings, runtime: Runtime, deadline: AbortSignal) {
    const managed = (): Managed => this.#managed;
    const { clock, log } = runtime;
    const bonds = new Bonds(clock, settings.bond_timeout);
    const warn = (error: unknown): void => log.warn({}, messageOf(error));
    const input: ManagerInput = {
      async transition(transition: Transition): Promise<void> {
        const isUp = transition === "configure" || transition === "activate";
        for (const node of isUp ? managed().nodes() : managed().nodes().toReversed()) {
          // A node that is coming down minds the deadline itself, unless it never came up.
          if (isUp) await within(deadline, node.go(transition));
          else if (!node.state.match(/^(configuring|activating)$/))
            await node.go(transition).catch(warn);
          // The next would come up behind the stop's back, and stay open.
          if (isUp && deadline.aborted) throw new Error("stopped before it was ready");
        }
        if (transition === "configure") managed().configured();
      },
      async bondLost(signal: AbortSignal): Promise<void> {
        setMaxListeners(0, signal);
        const why = await bonds.lost(managed().bonds(), signal);
        log.error({}, `${redact(why)}; the collecting nodes are deactivated`);
      },
      async bondsAnswer(signal: AbortSignal): Promise<void> {
        setMaxListeners(0, signal);
        await bonds.answering(managed().bonds(), signal);
        if (!signal.aborted) log.info({}, "every heartbeat answers; the nodes are activated again");
      },
      reload: () => this.#reload?.(),
      gaveUp(error?: unknown): void {
        const why = error === undefined ? "a heartbeat stays lost" : messageOf(error);
        log.error({}, `${why}; nothing is collected until: dc-engine lifecycle startup`);
      },
      respawnMs: settings.attempt_respawn_reconnection ? settings.bond_respawn_max_duration : 0,
    };
    const spawned = spawn(lifecycleManagerMachine, { name: "bridge", input }, runtime);
    this.#deadline = deadline;
    this.#actor = spawned.actor;
    this.runtime = spawned.runtime;
    this.finalized = toPromise(this.#actor);
  }

  /** Comes before the first command. */
  manage(managed: Managed): void {
    this.#managed = managed;
  }

  get state(): string {
    return this.#actor.getSnapshot().value;
  }

  /** Resolves when every node has followed. Where they are there already, nothing is done. */
  async command(command: LifecycleCommand): Promise<LifecycleState> {
    if (!LIFECYCLE_COMMANDS.includes(command)) {
      const hint = didYouMean(String(command), LIFECYCLE_COMMANDS);
      throw new ConfigError(`unknown lifecycle command ${JSON.stringify(command)}${hint}`);
    }
    await this.#commands.runExclusive(async () => {
      const before = await this.#settled();
      if (before.value === GOALS[command]) return;
      if (before.status !== "active") throw new Error(`cannot ${command}: the nodes are shut down`);
      if (!before.can({ type: command })) {
        throw new Error(`cannot ${command}: the nodes are ${before.value}; use startup`);
      }
      this.#actor.send({ type: command });
      const after = await this.#settled();
      if (after.value !== GOALS[command]) throw after.context.error;
    });
    return GOALS[command];
  }

  /**
   * Runs work that replaces some nodes, with no command and no lost heartbeat in between. `follow`
   * takes new nodes only as far as the others are, so a paused engine stays paused.
   */
  reloading<Result>(
    work: (follow: Follow, isConfigured: boolean) => Promise<Result>,
  ): Promise<Result> {
    return this.#commands.runExclusive(async () => {
      const before = await this.#settled();
      if (before.status !== "active") throw new Error("the nodes are shut down");
      // The reload may replace the node whose heartbeat is lost, so all get another start.
      const wasSuspended = before.matches("reconnecting");
      if (wasSuspended) this.#actor.send({ type: "pause" });
      const [isActive, isConfigured] = [before.matches("active"), !before.matches("unconfigured")];
      const follow: Follow = async (nodes, transition) => {
        if (!(transition === "activate" ? isActive : isConfigured)) return;
        for (const node of nodes) {
          await within(this.#deadline, node.go(transition));
          if (this.#deadline.aborted) throw new Error("the engine has stopped");
        }
      };
      try {
        if (!isActive) return await work(follow, isConfigured);
        return await new Promise<Result>((resolve, reject) => {
          this.#reload = () => work(follow, true).then(resolve, reject);
          this.#actor.send({ type: "reload" });
        });
      } finally {
        if (wasSuspended) this.#actor.send({ type: "resume" });
        await this.#settled();
      }
    });
  }

  #settled(): Promise<ReturnType<Actor<typeof lifecycleManagerMachine>["getSnapshot"]>> {
    return waitFor(this.#actor, (snapshot) => !snapshot.hasTag("busy"));
  }
}
