import type { CollectorEntry } from "../../config/model.js";
import type { RoutedRecord } from "../../record/routed.js";
import { matchesTopic } from "../../record/topic.js";
import { Mutex } from "../../support/mutex.js";
import type { StageDeps } from "../bridge/stage.js";

/** One batch of a recording, and what the collectors before a listener have made of it. */
export interface Round {
  readonly records: readonly RoutedRecord[];
  readonly derived: readonly RoutedRecord[];
  /** The listener's recordings have all ended. */
  readonly isLast: boolean;
}

interface Listener {
  /** The Sources whose time the listener goes by. Without any, it goes by the clock. */
  readonly recordings: ReadonlySet<string>;
  /** Takes the Records that the listener wants. It cannot make their Source wait. */
  onRecords(records: readonly RoutedRecord[]): void;
  /** Resolves when all that the listener makes of the round has been passed on. */
  replay(round: Round): Promise<void>;
}

/**
 * Brings the engine's Records to the Measurements and Groups that listen. A recording's go in
 * rounds: each listener finishes a batch before those that it feeds see it, and before the next is
 * read. So nothing queues up, and the result does not depend on the pace.
 */
export class Dispatcher {
  readonly #collectors: readonly CollectorEntry[];
  readonly #traits: StageDeps["traits"];
  readonly #listeners = new Map<string, Listener>();
  /** The recordings that have ended since the nodes were configured. */
  readonly #ended = new Set<string>();
  readonly #rounds = new Mutex();
  #turn: { readonly id: string; readonly derived: RoutedRecord[]; source: string } | undefined;

  /** Each collector comes after those that feed it. */
  constructor(collectors: readonly CollectorEntry[], traits: StageDeps["traits"]) {
    this.#collectors = collectors;
    this.#traits = traits;
  }

  reset(): void {
    this.#ended.clear();
  }

  /** The recordings that feed a collector, directly or through others. */
  recordingsOf(id: string): ReadonlySet<string> {
    const supplies = [...this.#traits].flatMap(([source, { recorded, topics }]) =>
      recorded ? [{ topics: [...topics], sources: [source] }] : [],
    );
    for (const collector of this.#collectors) {
      const needs = (topic: string): boolean =>
        collector.inputs.some((input) => !input.optional && matchesTopic(input.topic, topic));
      const feeding = supplies.filter(({ topics }) => topics.some(needs));
      const sources = new Set(feeding.flatMap((supply) => supply.sources));
      if (collector.id === id) return sources;
      supplies.push({ topics: [collector.output], sources: [...sources] });
    }
    return new Set();
  }

  listen(id: string, listener: Listener): void {
    this.#listeners.set(id, listener);
  }

  leave(id: string): void {
    this.#listeners.delete(id);
  }

  /** Returns a promise where the Source has to wait before it reads on. */
  dispatch(source: string, records: readonly RoutedRecord[]): Promise<void> | undefined {
    if (records.length === 0 || this.#listeners.size === 0) return undefined;
    const turn = this.#turn?.id === source ? this.#turn : undefined;
    if (turn) for (const record of records) turn.derived.push(record);
    let isReplayed = false;
    for (const listener of this.#listeners.values()) {
      if (listener.recordings.has(turn?.source ?? source)) isReplayed = true;
      else listener.onRecords(records);
    }
    return isReplayed && !turn ? this.#round(source, records) : undefined;
  }

  /** The Source has given its last Record. */
  async end(source: string): Promise<void> {
    if (this.#traits.get(source)?.recorded) await this.#round(source, undefined);
  }

  #round(source: string, records: readonly RoutedRecord[] | undefined): Promise<void> {
    return this.#rounds.runExclusive(async () => {
      if (!records) this.#ended.add(source);
      const derived: RoutedRecord[] = [];
      for (const { id } of this.#collectors) {
        const listener = this.#listeners.get(id);
        if (!listener?.recordings.has(source)) continue;
        const isLast = [...listener.recordings].every((one) => this.#ended.has(one));
        this.#turn = { id, derived, source };
        await listener.replay({ records: records ?? [], derived, isLast });
      }
      this.#turn = undefined;
    });
  }
}
