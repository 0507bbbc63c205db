import type { AnyActor, InspectionEvent, Observer } from "xstate";
import type { Platform } from "../storage/data-folder.js";
import { systemDisk } from "../storage/disk.js";
import { systemClock } from "../support/clock.js";
import { type Randomness, readBootId, systemRandomness } from "../support/environment.js";
import type { Logger } from "../support/logger.js";
import { ActorRegistry } from "./inspector/actor-registry.js";

/** All that the running parts take from the world, so that a test can replace it. */
export interface Runtime extends Platform {
  readonly random: Randomness;
  readonly log: Logger;
  /** Sees every statechart. */
  readonly inspect?: Observer<InspectionEvent> | ((event: InspectionEvent) => void);
  /** Lets the console attach to the statecharts while they run. */
  readonly registry?: ActorRegistry;
  /** The actor whose children are spawned with this runtime, and the ids from the root down to it. */
  readonly parent?: { readonly actor: AnyActor; readonly path: readonly string[] };
  /** Told when a child finds that nobody reads standard output any more. */
  outputGone?(): void;
}

export async function systemRuntime(log: Logger): Promise<Runtime> {
  const bootId = await readBootId();
  const registry = new ActorRegistry();
  return { disk: systemDisk, clock: systemClock, random: systemRandomness, bootId, log, registry };
}
