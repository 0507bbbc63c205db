import { type Actor, type ActorOptions, type AnyStateMachine, createActor } from "xstate";
import type { SpawnEvent } from "../machines/steps.js";
import type { Runtime } from "./runtime.js";

interface SpawnOptions<Machine extends AnyStateMachine> {
  /** The actor's id, such as `connection`. */
  readonly name: string;
  readonly input?: ActorOptions<Machine>["input"];
  /** For an actor with a clock of its own. XState has one clock for each tree, so it is a root. */
  readonly detached?: boolean;
}

type TreeRuntime = Pick<Runtime, "clock" | "inspect" | "parent" | "registry">;

/** An actor, and the runtime from which its own children are spawned. */
interface Spawned<Machine extends AnyStateMachine, Given extends TreeRuntime> {
  readonly actor: Actor<Machine>;
  readonly runtime: Given;
}

/**
 * Starts a statechart as a child of `runtime.parent`, or as a root where there is none. The parent's
 * chart must have `CHILD_TRANSITIONS`. A child is stopped when its parent ends.
 */
export function spawn<Machine extends AnyStateMachine, Given extends TreeRuntime>(
  machine: Machine,
  { name, input, detached }: SpawnOptions<Machine>,
  runtime: Given,
): Spawned<Machine, Given> {
  const { clock, inspect, parent, registry } = runtime;
  const siblings = parent?.actor.getSnapshot().children ?? {};
  // A user's Source can have the name of a stage.
  let id = name;
  for (let count = 2; Object.hasOwn(siblings, id); count++) id = `${name} (${count})`;
  let actor: Actor<Machine>;
  if (parent && !detached) {
    if (parent.actor.getSnapshot().status !== "active") {
      throw new Error(`cannot start ${name}: ${parent.actor.id} has stopped`);
    }
    const event: SpawnEvent = { type: "spawn", id, logic: machine, input };
    parent.actor.send(event);
    actor = parent.actor.getSnapshot().children[id];
  } else actor = createActor(machine, { id, input, clock, inspect } as never).start();
  const path = [...(parent?.path ?? []), id];
  registry?.add(actor, path);
  return { actor, runtime: { ...runtime, parent: { actor, path } } };
}
