import type { AnyActor } from "xstate";

type RegistryListener = (actor: AnyActor, name: string) => void;

const SWEEP_SIZE_MIN = 64;

/**
 * The statecharts that run in one runtime, so that an inspector can attach to them later. It does
 * not observe them, and does not keep them alive.
 */
export class ActorRegistry {
  readonly #listeners = new Set<RegistryListener>();
  #entries: (readonly [WeakRef<AnyActor>, string])[] = [];
  #sweepSize = SWEEP_SIZE_MIN;

  add(actor: AnyActor, name: string): void {
    if (this.#entries.length >= this.#sweepSize) this.#sweep();
    this.#entries.push([new WeakRef(actor), name]);
    for (const listener of this.#listeners) listener(actor, name);
  }

  /** Tells of those that run now, and of each new one until the returned function is called. */
  watch(listener: RegistryListener): () => void {
    this.#sweep();
    for (const [reference, name] of this.#entries) {
      const actor = reference.deref();
      if (actor) listener(actor, name);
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
