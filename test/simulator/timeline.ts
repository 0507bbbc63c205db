/** Resolves once every promise that can settle has. Nothing else in a simulation uses nextTick. */
const settled = () => new Promise((resolve) => process.nextTick(resolve));

/** The process whose code is running. The stand-ins ask it for its world. */
export let running;

/** Virtual time, and the one source of chance. One event runs at a time, to its last promise. */
export class Timeline {
  nowMs = 0;
  /** The next one last. */
  #events = [];
  #state;

  constructor(seed) {
    this.#state = seed;
  }

  /** SplitMix32. */
  random = () => {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  };

  below(count) {
    return Math.floor(this.random() * count);
  }

  /** An event of a process that has died never happens, so nothing of that process runs again. */
  after(delayMs, owner, action) {
    const event = { atMs: this.nowMs + Math.max(delayMs, 0), owner, action };
    let index = this.#events.length;
    while (index > 0 && this.#events[index - 1].atMs <= event.atMs) index--;
    this.#events.splice(index, 0, event);
    return event;
  }

  cancel(event) {
    const index = this.#events.lastIndexOf(event);
    if (index >= 0) this.#events.splice(index, 1);
  }

  forget(owner) {
    this.#events = this.#events.filter((event) => event.owner !== owner);
  }

  /** Resolves to whether the condition came true within that time. */
  async run(forMs, isDone = () => false) {
    const endMs = this.nowMs + forMs;
    for (let count = 0; !isDone(); count++) {
      if (count > 1e6) throw new Error("the engine spins: a million events, and time stands still");
      if (!(this.#events.at(-1)?.atMs <= endMs)) {
        this.nowMs = endMs;
        return false;
      }
      const { atMs, owner, action } = this.#events.pop();
      if (owner?.isDead) continue;
      this.nowMs = atMs;
      running = owner;
      action();
      await settled();
    }
    return true;
  }
}
