import type { AnyActor } from "xstate";

/** The ids from the root of the tree down to an actor. */
type Path = readonly string[];

type RegistryListener = (actor: AnyActor, path: Path, isNew: boolean) => void;

const SWEEP_SIZE_MIN = 64;

/**
 * The statecharts that run in one runtime, so that an inspector can attach to them later. It does
 * not observe them, and does not keep them alive.
 */
export class ActorRegistry {
  readonly #listeners = new Set<RegistryListener>();
  #entries: (readonly [WeakRef<AnyActor>, Path])[] = [];
  #sweepSize = SWEEP_SIZE_MIN;

  add(actor: AnyActor, path: Path): void {
    if (this.#entries.length >= this.#sweepSize) this.#sweep();
    this.#entries.push([new WeakRef(actor), path]);
    for (const listener of this.#listeners) listener(actor, path, true);
  }

  /** Tells of those that run now, and of each new one until the returned function is called. */
  watch(listener: RegistryListener): () => void {
    this.#sweep();
    for (const [reference, path] of this.#entries) {
      const actor = reference.deref();
      if (actor) listener(actor, path, false);
    }
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  #sweep(): void {
    this.#entries = this.#entries.filter(
      ([actor]) => actor.deref()?.getSnapshot().status === "active",
    );
    this.#sweepSize = Math.max(SWEEP_SIZE_MIN, 2 * this.#entries.length);
  }
}
