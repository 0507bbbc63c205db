import { defineDestination } from "../../src/plugins/api/destination.js";
import { BadRecordError } from "../../src/support/errors.js";
import { running } from "./timeline.js";

/**
 * A store outside the hosts, which never loses what it has. A `keyed` one ignores an id that it
 * has, as a database does. The other only appends, as a file does, and relies on `remember`.
 */
export class Store {
  /** The model's Records, in the order in which they were stored. */
  held = [];
  /** Those that the Ledger must count as delivered: no crash can have taken that back. */
  certain = new Set();
  downUntilMs = 0;
  /** By life: those that it was told are stored. */
  #confirmed = new Map();

  constructor(world, { id, inputs, isKeyed = false, encodesAhead = false, rejects = () => false }) {
    Object.assign(this, { world, id, inputs, isKeyed, rejects });
    this.plugin = defineDestination({
      kind: id,
      create: () =>
        encodesAhead
          ? { beginBatch: () => this.#beginBatch() }
          : { write: (batch) => this.#write(batch, running) },
    });
  }

  takes({ topic }) {
    return this.inputs.includes("/**") || this.inputs.includes(topic);
  }

  /** That process has made its cursors durable, or is still there to be asked. */
  vouchFor(life) {
    for (const record of this.#confirmed.get(life)?.splice(0) ?? []) this.certain.add(record);
  }

  #beginBatch() {
    const records = [];
    return {
      size: 0,
      clear: () => void records.splice(0),
      add: (views) => void records.push(...views),
      write: (batch) => this.#write({ ...batch, records }, running),
    };
  }

  #recognise(view) {
    const record = this.world.model.records[view.attrs.n];
    if (!record?.offered) return this.world.fail(`${this.id} got an invented Record: ${view.id}`);
    record.id ??= view.id;
    const isSame =
      view.id === record.id &&
      view.topic === record.topic &&
      view.time === record.time &&
      view.origin === "robot" &&
      view.dataJson() === record.json;
    if (!isSame) this.world.fail(`${this.id} got Record ${record.n} changed: ${view.json()}`);
    return record;
  }

  async #write({ records: views, remember, remembered }, life) {
    const { timeline } = this.world;
    const failIfDown = () => {
      if (timeline.nowMs < this.downUntilMs) throw new Error("it is down");
    };
    failIfDown();
    const records = views.map((view) => this.#recognise(view));
    if (records.some(this.rejects)) throw new BadRecordError("it is not wanted");
    if (!this.isKeyed) {
      const length = remembered ?? this.held.length;
      await remember(length);
      this.vouchFor(life);
      this.held.length = length;
    }
    // In two parts, so that a crash or an outage can leave half a batch, or all of it unanswered.
    const half = timeline.below(records.length + 1);
    for (const part of [records.slice(0, half), records.slice(half)]) {
      this.held.push(...part.filter((record) => !this.isKeyed || !this.held.includes(record)));
      await life.sleep(timeline.random() * 3);
      failIfDown();
    }
    this.world.trace?.(`${this.id} stored ${records.map(({ n }) => n)}`);
    this.#confirmed.set(life, [...(this.#confirmed.get(life) ?? []), ...records]);
  }
}
