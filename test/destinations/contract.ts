import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test, vi } from "vitest";
import { builtInDestinations } from "../../src/plugins/built-in.js";
import { range } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { deadReasons, rawSource, settled, startEngine } from "./engine.js";
import { writeTo } from "./support.js";

/** A Record as it was read back, with integers past 2^53 as bigints. */
export interface Stored {
  id: string;
  origin: string;
  topic: string;
  time: bigint;
  attrs?: Record<string, string>;
  data: unknown;
}

/** One empty store. It cleans up after itself with `onTestFinished`. */
export interface Subject {
  config?: object;
  /** The plain Records, or a Dataset's rows, in the order in which they were stored. */
  read(dataset?: string): Promise<Stored[]> | Stored[];
  /** Makes writes fail, and returns what ends that. */
  outage(): Promise<() => unknown> | (() => unknown);
  /** Takes the standard output of an engine in another process. */
  printed?(text: string): void;
}

export interface Contract {
  kind: keyof typeof builtInDestinations;
  /** False for a store that may get a Record again after a crash. */
  exactlyOnce: boolean;
  /** False for a format that has no place for a Record's id and attributes. */
  keepsIds?: boolean;
  /** Text that the store itself refuses in a Dataset's `str` field, if there is any. */
  refusedText?: string;
  setUp(dir: string): Promise<Subject> | Subject;
}

const crashing = fileURLToPath(new URL("crashing.mjs", import.meta.url));
const emitAll = (engine, values) => Promise.all(values.map((n) => engine.emit("/n", { n })));
const openFiles = () => (existsSync("/proc/self/fd") ? readdirSync("/proc/self/fd").length : 0);

export const poses = {
  id: "poses",
  match: { topic: "/pose" },
  time: { field: "/stamp" },
  fields: [
    { id: 1000, name: "at.x", type: "f64", required: true },
    { id: 1001, name: "ticks", type: "i64" },
    { id: 1002, name: "frame", type: "str" },
  ],
};

/** What every Destination does, seen through the real engine. */
export function destinationContract({
  kind,
  exactlyOnce,
  keepsIds = true,
  refusedText,
  setUp,
}: Contract) {
  async function prepare(entry = {}, rest = {}) {
    const dir = scratch();
    const subject = await setUp(dir);
    const config = {
      origin: "r17",
      shipper: { data_dir: join(dir, "data") },
      destinations: [{ id: "out", kind, inputs: ["/**"], config: subject.config ?? {}, ...entry }],
      ...rest,
    };
    const storedNumbers = async () => (await subject.read()).map(({ data }) => data.n);
    const expectEach = async (count) => {
      const stored = await storedNumbers();
      expect(exactlyOnce ? stored : [...new Set(stored)]).toEqual(range(count));
    };
    return { subject, config, storedNumbers, expectEach };
  }

  describe(`the ${kind} Destination`, () => {
    test("stores Records in order, across a restart", async () => {
      const { config, storedNumbers } = await prepare();
      for (const part of [range(3000).slice(0, 2000), range(3000).slice(2000)]) {
        const engine = await startEngine(config);
        await emitAll(engine, part);
        await engine.stop();
      }
      expect(await storedNumbers()).toEqual(range(3000));
    });

    test("keeps every digit, odd text and non-finite floats", async () => {
      const { subject, config } = await prepare();
      const engine = await startEngine(config);
      const [topic, time, attrs] = ['/o\'dd/"ü"', 1_700_000_000_123_456_789n, { "a'b": "c\nd" }];
      const kept = {
        integers: [2n ** 64n - 1n, -(2n ** 63n), 2n ** 53n + 1n],
        text: "'); --\\ \"\r\n\u2028 🤖 %s $1",
        topic: "/elsewhere",
        time: 0.1,
      };
      const data = {
        ...kept,
        floats: [Number.NaN, Infinity, -Infinity],
        bytes: Uint8Array.of(1, 2),
      };
      await engine.emit(topic, data, { time, attrs });
      await engine.stop();
      const expected = { ...kept, floats: ["NaN", "Infinity", "-Infinity"], bytes: "AQI=" };
      expect(await subject.read()).toEqual([
        {
          ...(keepsIds && { id: expect.any(String), attrs }),
          origin: "r17",
          topic,
          time,
          data: expected,
        },
      ]);
    });

    test("stores a Dataset's rows beside the plain Records", async () => {
      const { subject, config } = await prepare(
        { inputs: ["poses", "/pose"] },
        { datasets: [poses] },
      );
      const engine = await startEngine(config);
      await engine.emit("/pose", {
        stamp: 2n ** 60n + 1n,
        at: { x: 1.5, y: 2 },
        ticks: 2n ** 63n - 1n,
      });
      await engine.stop();
      const [plain, ...others] = await subject.read();
      expect([plain.data.at, others]).toEqual([{ x: 1.5, y: 2 }, []]);
      const [row, ...otherRows] = await subject.read("poses");
      expect(row).toMatchObject({
        ...(keepsIds && { id: plain.id }),
        origin: "r17",
        topic: "/pose",
        time: 2n ** 60n + 1n,
      });
      expect([row.data, otherRows]).toEqual([
        { "at.x": 1.5, ticks: 2n ** 63n - 1n, frame: null },
        [],
      ]);
    });

    test("parks a bad Record alone", async () => {
      const pose = (x, frame = "map") => JSON.stringify({ stamp: 1, at: { x }, frame });
      const bad = ["{torn", pose("far"), ...(refusedText ? [pose(9, refusedText)] : [])];
      const payloads = [pose(0), ...bad.flatMap((payload, at) => [payload, pose(at + 1)])];
      const channel = { topic: "/pose", encoding: "json" };
      const { subject, config } = await prepare(
        { inputs: ["poses"] },
        {
          datasets: [poses],
          ...rawSource(payloads.map((text) => ({ channel, time: 1n, payload: Buffer.from(text) }))),
        },
      );
      const engine = await startEngine(config);
      await engine.finished();
      expect(await settled(engine)).toMatchObject({ delivered: bad.length + 1, dead: bad.length });
      await engine.stop();
      expect((await subject.read("poses")).map(({ data }) => data["at.x"])).toEqual(
        range(bad.length + 1),
      );
      expect(await deadReasons(config)).toContain('the field \\"at.x\\"');
    });

    test("takes a batch again whose success the engine never learned of", async () => {
      const definition = await builtInDestinations[kind]();
      let writes = 0;
      const create = async (...settings) => {
        const inner = await definition.create(...settings);
        const write = async (batch) => {
          await writeTo(inner, batch);
          if (writes++ % 2 === 0) throw new Error("the answer was lost");
        };
        return {
          write,
          connect: (signal) => inner.connect?.(signal),
          close: () => inner.close?.(),
        };
      };
      const plugins = [{ ...definition, kind: "forgetful", create }];
      const { config, expectEach } = await prepare({ kind: "forgetful" }, { plugins });
      const engine = await startEngine(config);
      await emitAll(engine, range(50));
      expect(await settled(engine)).toMatchObject({ delivered: 50, dead: 0 });
      await engine.stop();
      expect(writes).toBeGreaterThan(1);
      await expectEach(50);
    });

    test("has every Record after the process is killed just past a write", async () => {
      const { subject, config, expectEach } = await prepare();
      const [signal, stdout, stderr] = await new Promise((resolve) => {
        execFile(process.execPath, [crashing, JSON.stringify(config), "50"], (error, ...output) =>
          resolve([error?.signal, ...output]),
        );
      });
      expect(signal, stderr).toBe("SIGKILL");
      subject.printed?.(stdout);
      expect((await subject.read()).length).toBeGreaterThan(0);
      const engine = await startEngine(config);
      await engine.emit("/n", { n: 50 });
      expect(await settled(engine)).toMatchObject({ routed: 51, delivered: 51 });
      await engine.stop();
      await expectEach(51);
    });

    test("holds Records through an outage, and parks none", async () => {
      const { subject, config, expectEach } = await prepare();
      const warn = vi.fn();
      const engine = await startEngine(config, warn);
      await emitAll(engine, [0]);
      await settled(engine);
      const recover = await subject.outage();
      warn.mockClear();
      await emitAll(engine, range(20).slice(1));
      await vi.waitFor(() => expect(warn).toHaveBeenCalled(), 30_000);
      expect((await engine.status()).destinations.out).toMatchObject({
        delivered: 1,
        pending: 19,
        dead: 0,
      });
      await recover();
      expect(await settled(engine)).toMatchObject({ delivered: 20, dead: 0 });
      await engine.stop();
      await expectEach(20);
    });

    test("leaves nothing open once it has stopped", async () => {
      const { config } = await prepare();
      const cycle = async () => {
        const engine = await startEngine(config);
        await emitAll(engine, [0]);
        await engine.stop();
      };
      const open = () => ({
        files: openFiles(),
        resources: process.getActiveResourcesInfo().length,
        listeners: process.stdout.listenerCount("error"),
      });
      // Node itself keeps a few things from their first use on.
      await cycle();
      const before = open();
      await cycle();
      for (const [name, count] of Object.entries(open()))
        expect(count, name).toBeLessThanOrEqual(before[name]);
    });
  });
}
