import { type Actor, type ActorOptions, type AnyStateMachine, createActor } from "xstate";
import type { Runtime } from "./runtime.js";

interface Spawning<Machine extends AnyStateMachine> {
  /** Its place in the actor tree, under the runtime's `place`, such as `connection`. */
  readonly name: string;
  readonly input?: ActorOptions<Machine>["input"];
}

/** The runtime of one part of the tree, such as a Source. What it logs names the part too. */
export function runtimeAt(
  runtime: Runtime,
  name: string,
  logKeys?: Record<string, unknown>,
): Runtime {
  const place = runtime.place === undefined ? name : `${runtime.place}/${name}`;
  return { ...runtime, place, log: logKeys ? runtime.log.child(logKeys) : runtime.log };
}

/** Creates a statechart's actor where the inspector sees it. The caller starts it. */
export function spawn<Machine extends AnyStateMachine>(
  machine: Machine,
  { name, input }: Spawning<Machine>,
  { clock, inspect, place, registry }: Pick<Runtime, "clock" | "inspect" | "place" | "registry">,
): Actor<Machine> {
  const id = place === undefined ? name : `${place}/${name}`;
  const actor = createActor(machine, { id, input, clock, inspect } as never);
  registry?.add(actor, id);
  return actor;
}
