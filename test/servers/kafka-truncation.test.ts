/** A broker's restart is slow, so one test takes many topics through the same two. */
import { rmSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { kafkaReadings } from "../../src/fleet/sources/kafka-readings.js";
import { range } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, ledger, memoryStore, started } from "../support/rig.js";
import { run, services, setting } from "./delivery-rig.js";
import { committed, eventually, reading } from "./fleet-rig.js";
import { brokers, kafka, messagesOf, newTopic, unique, using } from "./kafka-rig.js";

const data = setting("DC_TEST_KAFKA_DATA");
const T0 = Date.UTC(2024, 4, 17);

/** A topic of readings that are numbered by their x, and a reader with a SQLite and a plain store. */
async function subject(config = {}, kind = "kafka") {
  const topic = await newTopic();
  const segment = join(data, `${topic}-0`, `${"0".repeat(20)}.log`);
  const [path, plain] = [join(scratch(), "store.sqlite"), memoryStore()];
  const sendAll = (messages) =>
    using(kafka.producer(), (producer) => producer.send({ topic, messages }));
  const column = (sql) => {
    const database = new Database(path, { readonly: true });
    const values = database.prepare(sql).pluck().all();
    database.close();
    return values;
  };
  const self = {
    ...{ topic, plain, sendAll, dir: scratch(), engine: undefined, cut: undefined },
    send: (numbers) => sendAll(numbers.map((x) => reading("tb1", T0 + x, { x }))),
    ids: () => column("SELECT id FROM records ORDER BY time"),
    markCut() {
      const { size } = statSync(segment);
      self.cut = () => truncateSync(segment, size);
    },
    async start(more = {}) {
      const keys = { brokers, topic, group: topic, ...config, ...more };
      const rest = { sources: [{ id: "in", kind, config: keys }], plugins: [kafkaReadings] };
      const pipeline = configFor(self.dir, [plain], rest);
      pipeline.destinations.push({ id: "db", kind: "sqlite", inputs: ["/**"], config: { path } });
      self.engine = await started(pipeline);
    },
    expectStored: (numbers) =>
      eventually(() => {
        expect(column("SELECT data ->> '$.position.x' FROM records ORDER BY 1")).toEqual(numbers);
      }),
    async readTo(offset) {
      await self.start();
      await eventually(async () => expect(await committed(topic, topic)).toBe(offset));
      await eventually(async () => expect((await ledger(self.engine)).db.pending).toBe(0));
      await self.engine.stop();
    },
    /** As an operator's tool does, and version 0.1: with no metadata. */
    setOffset: (offset) =>
      using(kafka.admin(), (admin) =>
        admin.setOffsets({ groupId: topic, topic, partitions: [{ partition: 0, offset }] }),
      ),
  };
  return self;
}

async function whileKilled(work) {
  await services("kill", "kafka");
  await work();
  await services("start", "kafka");
}

const each = (subjects, work) => Promise.all(subjects.map(work));

test("offsets that a broker reuses lose no new message, and double no old one", async () => {
  onTestFinished(() => services("start", "kafka"));
  const dead_letter_topic = unique();
  const [shorter, equal, longer, running, elsewhere, fleet, upgraded, malformed, intact, restored] =
    await Promise.all([
      ...range(4).map(() => subject()),
      subject({ commit: "delivered" }),
      subject({ commit: "delivered", keeps_records: true }, "kafka_readings"),
      subject(),
      subject({ dead_letter_topic }),
      ...range(2).map(() => subject()),
    ]);
  const cut = [shorter, equal, longer, running, elsewhere, fleet, upgraded];
  await each([...cut, intact, restored], async (one) => {
    await one.send(range(10));
    one.markCut();
    await one.send(range(40, 10));
    await one.readTo(50);
  });
  malformed.markCut();
  await malformed.sendAll([{ value: "old 0" }, { value: "old 1" }]);
  await malformed.readTo(2);
  await running.start();
  elsewhere.dir = scratch();
  upgraded.dir = scratch();
  await upgraded.setOffset("50");

  const backup = join(scratch(), "data");
  await whileKilled(async () => {
    for (const one of [...cut, malformed]) one.cut();
    await run("cp", ["-a", data, backup]);
  });

  await each([...cut, intact], async (one) => {
    const count = one === shorter || one === upgraded ? 20 : one === equal ? 40 : 50;
    await one.send(range(count, 100));
    if (one !== running) await one.start();
    const all = [...range(50), ...range(count, 100)];
    await one.expectStored(all);
    const { faults } = (await ledger(one.engine)).in.causes;
    expect(faults?.log_truncated).toBe(one === intact ? undefined : 1);
    await one.engine.stop();
    // An offset without its epoch does not say where the loss began, so all is read again.
    if (one !== upgraded) expect(one.plain.records.map(({ data }) => data.position.x)).toEqual(all);
  });

  await malformed.sendAll(range(3).map((n) => ({ value: `new ${n}` })));
  await malformed.readTo(3);
  const letters = (await messagesOf(dead_letter_topic)).map(({ value }) => JSON.parse(value).raw);
  expect(letters.sort()).toEqual(["new 0", "new 1", "new 2", "old 0", "old 1"]);

  // Another group, and one that an operator rewinds, give the messages the same ids.
  longer.dir = scratch();
  await longer.start({ group: unique() });
  await intact.setOffset("60");
  await intact.start();
  await eventually(async () => expect((await ledger(longer.engine)).db.delivered).toBe(60));
  await eventually(async () => expect((await ledger(intact.engine)).db.delivered).toBe(140));
  await each([longer, intact], async (one) => {
    await one.expectStored([...range(50), ...range(50, 100)]);
    await one.engine.stop();
  });

  // What version 0.1 read and did not commit comes again under the ids that it gave, with no epoch.
  const [prefix] = intact.ids()[0].split("-");
  expect(intact.ids()[99]).toMatch(/\.0\.e\d+-99$/);
  intact.dir = scratch();
  await intact.setOffset("98");
  await intact.readTo(100);
  expect(intact.plain.records.slice(-2).map(({ id }) => id)).toEqual(
    [98, 99].map((offset) => `${prefix}-${offset}`),
  );

  // A backup brings back the group's offset and the leader epoch too.
  await restored.send(range(10, 100));
  await restored.readTo(60);
  await whileKilled(async () => {
    rmSync(data, { recursive: true });
    await run("cp", ["-a", backup, data]);
  });
  await restored.send(range(20, 200));
  await restored.start();
  await restored.expectStored([...range(50), ...range(10, 100), ...range(20, 200)]);
}, 400_000);
