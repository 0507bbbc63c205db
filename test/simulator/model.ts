/** What was given to the engine, and what of it was acknowledged. It knows nothing of the log. */
import { createHash } from "node:crypto";
import { CdrWriter } from "@foxglove/cdr";
import { defineSource } from "../../src/plugins/api/source.js";
import { Notifier } from "../../src/support/notifier.js";
import { running } from "./timeline.js";

const TOPICS = ["/a", "/b", "/dc/alerts", "/maps"];
const LANES = { "/b": "bulk", "/dc/alerts": "alerts" };

/** Each has a field of its own, so a Record decodes as it should only with its own schema. */
const schemaOf = (index) => ({
  name: "sim/msg/Sample",
  encoding: "ros2msg",
  text: `uint32 n\nstring pad${index}\n`,
});

function cdrOf(n, pad) {
  return new CdrWriter().uint32(n).string(pad).data;
}

/** Every fourth compresses to nearly nothing, and the others hardly at all. */
function padOf(n, bytes) {
  if (n % 4 === 3 && bytes <= 3000) return `${n};`.repeat(bytes).slice(0, bytes);
  const noise = createHash("shake128", { outputLength: bytes }).update(String(n)).digest();
  return noise
    .map((byte) => 35 + (byte % 92))
    .toString("latin1")
    .replaceAll("\\", " ");
}

export class Model {
  /** By `n`, which each payload bears. */
  records = [];
  /** What the Source `feed` reads, as from a file that grows. */
  batches = [];
  acknowledgedBatches = 0;
  #grown = new Notifier();
  #tick = 0;

  constructor(world) {
    this.world = world;
  }

  #add(source, { topic: given, bytes }, isCdr) {
    const n = this.records.length;
    const topic = given === "spread" ? TOPICS[n % TOPICS.length] : given;
    const pad = padOf(n, bytes);
    const version = Math.floor(n / 12) + this.world.timeline.below(2);
    const file = topic === "/maps" && !isCdr ? `/files/${n}` : undefined;
    const data = isCdr
      ? { n, [`pad${version}`]: pad }
      : { n, pad, ...(file && { local_paths: { map: file } }) };
    const record = {
      ...{ n, source, topic, data, file, lane: LANES[topic] ?? "default" },
      ...{ json: JSON.stringify(data), time: this.world.robot.wallNs() },
      ...(isCdr && { schema: schemaOf(version), payload: cdrOf(n, pad) }),
      // The order of these ticks is the order in which things happened.
      ...{ offered: undefined, acknowledged: undefined, id: undefined },
    };
    this.records.push(record);
    return record;
  }

  emit(life, load) {
    for (let count = 0; count < load.count; count++) {
      const record = this.#add("emit", load, false);
      record.offered = ++this.#tick;
      const { topic, data, n } = record;
      life.supervisor.bridge.emitter.emit({ topic, data, attrs: { n: String(n) } }).then(
        () => Object.assign(record, { acknowledged: ++this.#tick }),
        () => Object.assign(record, { isRefused: true }),
      );
      record.life = life;
    }
  }

  /** The live Source gives one batch, which is lost if its process ends first. */
  sense(life, load) {
    const records = Array.from({ length: load.count }, () => this.#add("sensor", load, false));
    for (const record of records) record.life = life;
    life.sensed.push(records);
    life.sensing.notify();
    return records;
  }

  async *#readSensor({ sensed, sensing }, signal) {
    for (;;) {
      await sensing.until(() => sensed.length > 0, signal);
      if (signal.aborted) return;
      const records = sensed.shift();
      for (const record of records) record.offered = ++this.#tick;
      yield {
        records: records.map(({ n, topic, data, time }) => {
          return { topic, data, time, attrs: { n: String(n) } };
        }),
        acknowledge: () => {
          for (const record of records) record.acknowledged = ++this.#tick;
        },
      };
    }
  }

  sensor = defineSource({
    kind: "sensor",
    create: () => {
      const life = running;
      return { live: true, read: (signal) => this.#readSensor(life, signal) };
    },
  });

  feed(load) {
    const { count, kind, isAwaited } = load;
    const length = kind === "filtered" ? 0 : count;
    const records = Array.from({ length }, () => this.#add("feed", load, kind === "cdr"));
    for (const record of records) record.id = `feed-${record.n}`;
    this.batches.push({ records, isAwaited, filtered: count - length });
    this.world.robot.whenReady(() => this.#grown.notify());
  }

  #batchAt(index) {
    const { records, filtered, isAwaited } = this.batches[index];
    for (const record of records) record.offered ??= ++this.#tick;
    const acknowledge = () => {
      this.acknowledgedBatches = Math.max(this.acknowledgedBatches, index + 1);
      for (const record of records) record.acknowledged ??= ++this.#tick;
    };
    const raw = records.map(({ n, topic, schema, time, json, payload = Buffer.from(json) }) => {
      const encoding = schema ? "cdr" : "json";
      const channel = { topic, encoding, schema, idPrefix: "feed", attrNames: ["n"] };
      return { channel, time, payload, serial: n, attrValues: [String(n)] };
    });
    return {
      ...{ records: raw, positions: { next: index + 1 } },
      ...(filtered > 0 && { filtered: { skipped: filtered } }),
      ...(isAwaited && { acknowledge }),
    };
  }

  async *#read(context, signal) {
    const grown = new Notifier();
    this.#grown = grown;
    let { next = 0 } = context.positions();
    if (next < this.acknowledgedBatches) {
      this.world.fail(`the position is ${next}, and ${this.acknowledgedBatches} was acknowledged`);
    }
    for (;;) {
      await grown.until(() => next < this.batches.length, signal);
      if (signal.aborted) return;
      yield this.#batchAt(next++);
    }
  }

  plugin = defineSource({
    kind: "feed",
    create: (_, context) => ({ resumes: true, read: (signal) => this.#read(context, signal) }),
  });
}
