import { resolve } from "node:path";
import { onTestFinished } from "vitest";
import { beginCheckedBatch } from "../../src/actors/shipper/deliver/pipeline.js";
import { stringifyJson } from "../../src/formats/json/json.js";
import { recordJson } from "../../src/formats/json/record.js";
import { addOrRefuse } from "../../src/plugins/destinations/encoded-batch.js";

export function record(id, data = { id }, parts = {}) {
  const fields = { id: `r-${id}`, origin: "r17", topic: "/t", time: 1n, ...parts };
  const dataJson = () => stringifyJson(data);
  const json = () => recordJson({ ...fields, attrsJson: null, dataJson: dataJson() });
  return { ...fields, attrs: {}, data, dataJson, attrsJson: () => null, json };
}

export function records(from, to, data = (n) => ({ n }), parts = {}) {
  return Array.from({ length: to - from }, (_, at) => record(from + at, data(from + at), parts));
}

/** Writes checked Records to a Destination of either form, as the engine does. */
export async function writeTo(destination, { records: checked, ...context }) {
  const batch = beginCheckedBatch({ destination });
  try {
    addOrRefuse(batch, checked);
    await batch.write(context);
  } finally {
    batch.clear?.();
  }
}

/** Stands in for the engine: its clocks move only when told, and it keeps the batch's note. */
export class Harness {
  ageMs = 0;
  wallNs = BigInt(Date.now()) * 1_000_000n;
  expired = 0;
  minFreeBytes = 0;
  note = undefined;
  timers = new Set<() => void>();
  destination;

  constructor(
    readonly definition,
    readonly dir,
  ) {
    onTestFinished(() => this.close());
  }

  async create(config = {}, datasets = [], dataDir = this.dir) {
    await this.close();
    this.destination = await this.definition.create(this.definition.config?.parse(config), {
      id: "out",
      dataDir,
      datasets,
      minFreeBytes: this.minFreeBytes,
      log: { warn() {} },
      clock: {
        wallNs: () => this.wallNs,
        setTimeout: (callback) => this.timers.add(callback) && callback,
        clearTimeout: (callback) => this.timers.delete(callback),
      },
      resolvePath: (path) => resolve(this.dir, path),
      ageMs: () => this.ageMs,
      reportExpired: (count) => {
        this.expired += count;
      },
    });
  }

  async open(...settings) {
    await this.create(...settings);
    await this.destination.connect?.();
    return this;
  }

  /** Leaves the note in place, as a crash before the engine's commit does. */
  async attempt(batch, afterRemember = () => {}, signal = new AbortController().signal) {
    const remember = async (note) => {
      this.note = structuredClone(note);
      await afterRemember();
    };
    await writeTo(this.destination, { records: batch, signal, remembered: this.note, remember });
  }

  async write(batch) {
    await this.attempt(batch);
    this.note = undefined;
  }

  fireTimers() {
    const due = [...this.timers];
    this.timers.clear();
    for (const callback of due) callback();
  }

  async close() {
    await this.destination?.close?.();
  }
}
