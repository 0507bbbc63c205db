import { copyFileSync, cpSync, existsSync, mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { unpackValue } from "../../src/formats/msgpack/index.js";
import { BadRecordError, defineSource } from "../../src/index.js";
import { range, until } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { textMessage } from "../support/recordings.js";
import { configFor, ledger, memoryStore, started } from "../support/rig.js";

function picky(bad) {
  const store = memoryStore();
  store.before = ({ records }) => {
    const refused = records.find(({ data }) => bad.has(data.n));
    if (refused) throw new BadRecordError(`${refused.data.n} is unwelcome`);
  };
  return store;
}

const letters = async (dir, ...args) =>
  jsonLines((await cli(["dead-letters", "list", "--json", "--data-dir", dir, ...args])).stdout);
const retry = async (dir, ...args) =>
  JSON.parse((await cli(["dead-letters", "retry", "--json", "--data-dir", dir, ...args])).stdout);

async function parked(bad, extras) {
  const [dir, store] = [scratch(), picky(bad)];
  const engine = await started(configFor(dir, [store], extras));
  await Promise.all(range(100).map((n) => engine.emit(n < 50 ? "/a" : "/b", { n })));
  await engine.finished();
  return { dir, store, engine };
}

test("a rejected Record is parked alone, with its bytes and the reason", async () => {
  const { dir, store, engine } = await parked(new Set([7, 99]));
  expect(store.values()).toEqual(range(99).filter((n) => n !== 7));
  expect((await ledger(engine)).memory).toMatchObject({
    delivered: 98,
    causes: { dead: { rejected: 2 } },
  });
  const [letter, ...others] = await letters(dir, "--topic", "/a");
  expect(letter).toMatchObject({
    destination: "memory",
    topic: "/a",
    cause: "rejected",
    reason: "7 is unwelcome",
  });
  expect([unpackValue(Buffer.from(letter.payload, "base64")), others]).toEqual([{ n: 7 }, []]);
  expect((await cli(["dead-letters", "list", "--data-dir", dir])).stdout).toMatch(
    /rejected +99 is unwelcome/,
  );
});

test("a retry keeps the id, and one that fails again is still one letter", async () => {
  const bad = new Set([7, 99]);
  const { dir, store, engine } = await parked(bad);
  const ids = (await letters(dir)).map(({ id }) => id);
  bad.delete(7);
  expect(await retry(dir)).toEqual({ requeued: 2, left: {} });
  await engine.finished();
  expect(store.records.at(-1)).toMatchObject({ id: ids[0], data: { n: 7 } });
  expect((await letters(dir)).map(({ id }) => id)).toEqual([ids[1]]);
  expect((await ledger(engine)).memory).toMatchObject({ routed: 100, delivered: 99, dead: 1 });
});

test("a retry while no engine runs is delivered by the next", async () => {
  const bad = new Set([7, 99]);
  const { dir, store, engine } = await parked(bad);
  await engine.stop();
  const [{ id }] = await letters(dir);
  expect((await cli(["dead-letters", "retry", "nonesuch", "--data-dir", dir])).code).toBe(2);
  expect((await retry(dir, id)).requeued).toBe(1);
  expect((await ledger(engine)).memory).toMatchObject({ routed: 100, pending: 1, dead: 1 });
  bad.clear();
  await (await started(configFor(dir, [store]))).finished();
  expect(store.values().at(-1)).toBe(7);
});

test.each([{ max_age: "1ms" }, { max_size: "1KiB" }])(
  "retention of %o removes letters, and counts them",
  async (retention) => {
    const { engine } = await parked(new Set([7, 99]), { shipper: { dead_letters: { retention } } });
    await until(async () =>
      expect((await engine.status()).dead_letters).toEqual({ kept: 0, expired: 2 }),
    );
    expect((await ledger(engine)).memory.dead).toBe(2);
  },
);

test("what a Source parks is retried once its definition is known", async () => {
  const schema = {
    name: "std_msgs/msg/String",
    encoding: "ros2msg",
    text: null,
    typeHash: "RIHS01_a",
  };
  const recordOf = (text, schema) => ({
    ...textMessage("/a", 1, text),
    channel: { topic: "/a", encoding: "cdr", schema },
  });
  const [dir, store] = [scratch(), memoryStore()];
  const running = async (batch) => {
    const create = () => ({
      async *read() {
        yield batch;
      },
    });
    const extras = {
      plugins: [defineSource({ kind: "live", create })],
      sources: [{ id: "live", kind: "live" }],
    };
    const engine = await started(configFor(dir, [store], extras));
    await engine.finished();
    return engine;
  };
  const dead = [{ record: recordOf("early", schema), cause: "type_hash", reason: "unknown hash" }];
  const first = await running({ records: [], dead });
  expect(await letters(dir)).toMatchObject([{ source: "live", cause: "type_hash" }]);
  expect(await retry(dir)).toEqual({
    requeued: 0,
    left: { "there is still no definition of std_msgs/msg/String": 1 },
  });
  await first.stop();

  const second = await running({ records: [recordOf("late", { ...schema, text: "string data" })] });
  expect((await retry(dir)).requeued).toBe(1);
  await second.finished();
  expect(store.records.map(({ data }) => data.data)).toEqual(["late", "early"]);
  expect((await ledger(second)).live).toMatchObject({ received: 2, accepted: 2, dead: 0 });
});

test("dead letters that cannot be opened, as on a full disk, hold up neither start nor status", async () => {
  const { dir, store, engine } = await parked(new Set([7]));
  await engine.stop();
  const inTheWay = join(dir, "dead-letters.sqlite-wal");
  mkdirSync(inTheWay);
  const again = await started(configFor(dir, [store]));
  await again.emit("/a", { n: 100 });
  await again.finished();
  expect(store.values().at(-1)).toBe(100);
  expect((await again.status()).dead_letters.last_error).toContain("dead-letters.sqlite");
  rmdirSync(inTheWay);
  expect((await again.status()).dead_letters).toEqual({ kept: 1, expired: 0 });
});

test("a damaged file of dead letters is set aside, and parking goes on", async () => {
  const { dir, store, engine } = await parked(new Set([7, 100]));
  await engine.stop();
  const path = join(dir, "dead-letters.sqlite");
  writeFileSync(path, "no database ".repeat(1000));
  expect((await engine.status()).destinations.memory.dead).toBe(1);
  const again = await started(configFor(dir, [store]));
  await Promise.all([100, 101].map((n) => again.emit("/a", { n })));
  await again.finished();
  expect((await ledger(again)).memory).toMatchObject({ delivered: 100, dead: 2 });
  expect(again.logged.join()).toContain(`set aside as ${path}.damaged`);
  expect(existsSync(`${path}.damaged`)).toBe(true);
  expect((await again.status()).dead_letters.kept).toBe(1);
});

test("a letter that a crash kept from being counted is gone once its Record arrives", async () => {
  const [dir, crashed, bad] = [scratch(), scratch(), new Set([1])];
  const store = picky(bad);
  store.down = true;
  const first = await started(configFor(dir, [store]));
  await Promise.all(range(3).map((n) => first.emit("/a", { n })));
  await first.stop();
  cpSync(dir, crashed, { recursive: true });
  store.down = false;
  const second = await started(configFor(dir, [store]));
  await second.finished();
  await second.stop();
  // The letter is on disk, and the checkpoint that counts it is not.
  copyFileSync(join(dir, "dead-letters.sqlite"), join(crashed, "dead-letters.sqlite"));
  bad.clear();
  const third = await started(configFor(crashed, [store]));
  await third.finished();
  expect(await retry(crashed)).toEqual({ requeued: 0, left: {} });
  expect((await ledger(third)).memory).toMatchObject({ routed: 3, delivered: 3, dead: 0 });
});
