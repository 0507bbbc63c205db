import { createHash } from "node:crypto";
import type { QueueLimits } from "../../../support/bounded-queue.js";
import type { Arrival, SampleIntake } from "./intake.js";

/** Asks the caches of a topic's publishers, and resolves after the last reply. */
export type Fetch = (topic: string) => Promise<void>;

interface Hold {
  readonly arrivals: Arrival[];
  /** A publisher has appeared since the query left. */
  askAgain: boolean;
}

const DIGESTS_MAX = 4096;

/**
 * Merges what latched publishers have cached with what they send live. While a topic's query is
 * out its samples are held, then released in order, or those still on their way would be a gap.
 */
export class LateJoin {
  readonly #intake: SampleIntake;
  readonly #limits: QueueLimits;
  readonly #holds = new Map<string, Hold>();
  /** Samples without a number can be recognised only by their content. The oldest is first. */
  readonly #digests = new Set<string>();
  #held = 0;
  #heldBytes = 0;

  constructor(intake: SampleIntake, limits: QueueLimits) {
    this.#intake = intake;
    this.#limits = limits;
  }

  async ask(topic: string, fetch: Fetch): Promise<void> {
    const running = this.#holds.get(topic);
    if (running) {
      running.askAgain = true;
      return;
    }
    const hold: Hold = { arrivals: [], askAgain: true };
    this.#holds.set(topic, hold);
    while (hold.askAgain && this.#holds.get(topic) === hold) {
      hold.askAgain = false;
      await fetch(topic);
    }
    this.#release(hold);
    if (this.#holds.get(topic) === hold) this.#holds.delete(topic);
  }

  /** Takes a live or a cached sample of a latched topic. */
  accept(arrival: Arrival, fetch: Fetch): void {
    const { topic, stamp, lateJoin, payload } = arrival;
    if (!stamp && this.#wasSeen(arrival) && lateJoin) return;
    // What the sample skips may still be in its publisher's cache.
    const skips = stamp && !lateJoin && this.#intake.publishers.skips(topic, stamp);
    if (skips && !this.#holds.has(topic)) void this.ask(topic, fetch);
    const hold = this.#holds.get(topic);
    if (!hold) {
      this.#intake.accept(arrival);
      return;
    }
    hold.arrivals.push({ ...arrival, payload: Buffer.from(payload) });
    this.#heldBytes += payload.length;
    this.#held++;
    // The earlier half goes first: it fits the queue, and the newest still wait for the cache.
    while (this.#held >= this.#limits.items || this.#heldBytes >= this.#limits.bytes) {
      for (const full of this.#holds.values()) this.#release(full, 1 / 2);
    }
  }

  /** For the end of a session, when no more replies can come. */
  releaseAll(): void {
    for (const hold of this.#holds.values()) this.#release(hold);
    this.#holds.clear();
  }

  #release({ arrivals }: Hold, share: number = 1): void {
    arrivals.sort((a, b) => (a.stamp?.sequence ?? 0) - (b.stamp?.sequence ?? 0));
    for (const arrival of arrivals.splice(0, Math.ceil(share * arrivals.length))) {
      this.#held--;
      this.#heldBytes -= arrival.payload.length;
      this.#intake.accept(arrival);
    }
  }

  #wasSeen({ topic, payload }: Arrival): boolean {
    const digest = createHash("sha256").update(`${topic} `).update(payload).digest("base64");
    const seen = this.#digests.delete(digest);
    this.#digests.add(digest);
    if (this.#digests.size > DIGESTS_MAX)
      this.#digests.delete(this.#digests.keys().next().value as string);
    return seen;
  }
}
