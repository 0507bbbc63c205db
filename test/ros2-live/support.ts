import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { systemClock } from "../../src/support/clock.js";

export function writeMsg(dir, type, text) {
  const path = join(dir, `${type}.msg`);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** What the engine gives a Source, with the log's lines and the announced channels kept. */
export function sourceContext(overrides = {}) {
  const lines = [];
  const announced = [];
  const log = { child: () => log };
  for (const level of ["debug", "info", "warn", "error"]) {
    log[level] = (fields, message) => lines.push({ level, message, ...fields });
  }
  return {
    id: "robot",
    log,
    lines,
    announced,
    clock: systemClock,
    batchBytes: 1 << 20,
    resolvePath: (path) => resolve(path),
    positions: () => ({}),
    announce: (channel) => announced.push(channel),
    retryParked: async () => {},
    ...overrides,
  };
}

/** Adds batches up as the log does. */
export class Totals {
  records = [];
  dead = [];
  filtered = {};
  gaps = 0;
  overflow = 0;
  positions = {};

  commit(batch) {
    this.records.push(...batch.records);
    this.dead.push(...batch.dead);
    this.gaps += batch.gaps;
    this.overflow += batch.overflow;
    for (const [cause, count] of Object.entries(batch.filtered)) {
      this.filtered[cause] = (this.filtered[cause] ?? 0) + count;
    }
    for (const [key, value] of Object.entries(batch.positions)) {
      if (value === null) delete this.positions[key];
      else this.positions[key] = value;
    }
  }

  get received() {
    const filtered = Object.values(this.filtered).reduce((sum, count) => sum + count, 0);
    return this.records.length + this.dead.length + this.overflow + filtered;
  }
}
