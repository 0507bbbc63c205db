import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { oneAtATime } from "../../../src/plugins/measurements/computer/one-at-a-time.js";
import { ProcessWatch } from "../../../src/plugins/measurements/computer/process-watch.js";
import { scratch } from "../../support/files.js";
import { measurement, refusal } from "./support.js";

const run = (program, ...flags) => execFileSync(program, flags, { encoding: "utf8" }).trim();
const sampleOf = async (kind, keys?, options?) => (await measurement(kind, keys, options)).sample();
const kibOf = (name) => Number(readFileSync("/proc/meminfo", "utf8").match(`${name}: +(\\d+)`)[1]);

test("uptime is the kernel's, in whole seconds", async () => {
  const read = () => Number.parseInt(readFileSync("/proc/uptime", "utf8"), 10);
  const before = read();
  const { time } = await sampleOf("uptime");
  expect(time).toBeGreaterThanOrEqual(before);
  expect(time).toBeLessThanOrEqual(read());
});

test("memory counts what is not available", async () => {
  const memory = await measurement("memory");
  await vi.waitFor(async () => {
    const expected = 100 - (100 * kibOf("MemAvailable")) / kibOf("MemTotal");
    expect((await memory.sample()).used).toBeCloseTo(expected, 0);
  });
});

test("os agrees with the system's own tools", async () => {
  expect(await sampleOf("os")).toEqual({
    os: run("sh", "-c", '. /etc/os-release; echo "$PRETTY_NAME"'),
    kernel: run("uname", "-r"),
    cpus: readFileSync("/proc/stat", "utf8").match(/^cpu\d/gm).length,
    memory: expect.closeTo(kibOf("MemTotal") / 2 ** 20, 1),
  });
});

describe("cpu", () => {
  test("lists a busy process, whatever its name, and forgets it when it ends", async () => {
    const code = 'process.title = "a) 1 (b"; console.log(); for (;;);';
    const busy = spawn(process.execPath, ["-e", code]);
    onTestFinished(() => void busy.kill("SIGKILL"));
    await once(busy.stdout, "data");
    const cpu = await measurement("cpu", { max_processes: 1000, cpu_min: 0.1 });
    const isBusy = ({ pid }) => pid === busy.pid;
    const { sorted, average, processes } = await vi.waitUntil(
      async () => {
        const sample = await cpu.sample();
        return sample?.sorted.some(isBusy) && sample;
      },
      { timeout: 20_000, interval: 200 },
    );
    expect(sorted.find(isBusy)).toMatchObject({ user: run("id", "-un"), cmd: "a)" });
    expect(sorted.find(isBusy).ram).toBeGreaterThan(10_000);
    expect(sorted.find(isBusy).uptime).toBeLessThan(60);
    expect(sorted).toEqual(sorted.toSorted((left, right) => right.cpu - left.cpu));
    expect(average).toBeGreaterThan(0);
    expect(processes).toBeGreaterThan(1);
    busy.kill("SIGKILL");
    await once(busy, "exit");
    expect((await vi.waitUntil(() => cpu.sample())).sorted.some(isBusy)).toBe(false);
  });

  test("leaves out a process's arguments, unless it is asked for them", async () => {
    const script = join(scratch(), "driver.js");
    writeFileSync(script, "console.log(); for (;;);");
    const words = [script, "--password", "hunter2", "--ros-args", "-r", "__node:=driver"];
    const busy = spawn(process.execPath, words);
    onTestFinished(() => void busy.kill("SIGKILL"));
    await once(busy.stdout, "data");
    const commandWith = async (keys) => {
      const cpu = await measurement("cpu", { max_processes: 1000, cpu_min: 0.1, ...keys });
      const find = async () => (await cpu.sample())?.sorted.find(({ pid }) => pid === busy.pid);
      return (await vi.waitUntil(find, { timeout: 20_000, interval: 200 })).cmd;
    };
    expect(await commandWith({})).toBe(`${process.execPath} ${script} __node:=driver`);
    expect(await commandWith({ include_arguments: true })).toBe(busy.spawnargs.join(" "));
  });

  /** `work` gives each process's ticks in one round; the result is what the watch reports. */
  function watched(count, ticksMin) {
    const totals = Array(count).fill(500);
    const pids = Object.keys(totals);
    const read = vi.fn((pid) => ({ pid: Number(pid), started: 0, busyTicks: totals[pid] }));
    const watch = new ProcessWatch(pids, read);
    const round = (work) => {
      for (const [pid, ticks] of work.entries()) totals[pid] += ticks;
      const busy = work.reduce((sum, ticks) => sum + ticks);
      return watch.round(pids, busy, ticksMin);
    };
    return { read, round };
  }

  test("misses no process above the minimum, and overstates none by as much", () => {
    const work = fc.array(fc.constantFrom(0, 0, 0, 0, 1, 3, 10, 50), {
      minLength: 5,
      maxLength: 5,
    });
    const reportsAll = (rounds) => {
      const { round } = watched(5, 10);
      for (const spent of rounds) {
        const reported = new Map(round(spent).map(({ times, ticks }) => [times.pid, ticks]));
        for (const [pid, ticks] of spent.entries()) {
          if (ticks >= 10) expect(reported.get(pid)).toBeGreaterThanOrEqual(ticks);
          expect(reported.get(pid) ?? 0).toBeLessThan(ticks + 10);
        }
      }
    };
    fc.assert(fc.property(fc.array(work, { maxLength: 40, size: "max" }), reportsAll));
  });

  test("does not read the sleeping processes while the busy ones explain the load", () => {
    const { read, round } = watched(300, 10);
    round([80, 5]);
    read.mockClear();
    round([70, 6]);
    expect(read.mock.calls).toEqual([["0"], ["1"]]);
  });

  test("max_processes cuts the list, and -1 leaves it out", async () => {
    expect((await sampleOf("cpu", { max_processes: 1, cpu_min: -1 })).sorted.length).toBeLessThan(
      2,
    );
    expect((await sampleOf("cpu", { max_processes: 0 })).sorted).toEqual([]);
    const load = await sampleOf("cpu", { max_processes: -1 });
    expect(Object.keys(load)).toEqual(["average", "processes"]);
  });
});

describe("storage", () => {
  test("agrees with stat -f", async () => {
    const folder = scratch();
    const storage = await measurement("storage", { path: "." }, { folder });
    await vi.waitFor(async () => {
      const facts = run("stat", "-f", "-c", "%S %b %f %a", folder).split(" ").map(Number);
      const [block, blocks, free, available] = facts;
      expect(await storage.sample()).toEqual({
        capacity: block * blocks,
        free: expect.closeTo(block * free, -8),
        free_percent: expect.closeTo((100 * available) / blocks, 0),
      });
    });
  });

  test("names a path that is missing or has no size", async () => {
    await expect(sampleOf("storage", { path: "/no/such" })).rejects.toThrow("/no/such");
    await expect(sampleOf("storage", { path: "/proc" })).rejects.toThrow("has no size");
  });

  test("a file system that hangs is not asked again until it answers", async () => {
    const answers = [];
    const ask = oneAtATime("/mnt/nfs", () => new Promise((resolve) => answers.push(resolve)));
    const first = ask();
    await expect(ask()).rejects.toThrow("/mnt/nfs has not answered");
    answers[0]("late");
    expect(await first).toBe("late");
    void ask();
    expect(answers).toHaveLength(2);
  });
});

describe("permissions", () => {
  test.each([0o640, 0o007, 0o751])("agrees with stat on the mode %i", async (mode) => {
    const path = join(scratch(), "a file");
    writeFileSync(path, "");
    chmodSync(path, mode);
    const [user, group, uid, gid, int, rwx] = run("stat", "-c", "%U %G %u %g %03a %A", path).split(
      " ",
    );
    const owner = { user, group, uid: Number(uid), gid: Number(gid), exists: true };
    expect(await sampleOf("permissions", { path })).toEqual({ ...owner, permissions: int });
    expect((await sampleOf("permissions", { path, format: "RWX" })).permissions).toBe(rwx.slice(1));
  });

  test.each(["/no/such", "/etc/passwd/below"])("invents no owner for %s", async (path) => {
    expect(await sampleOf("permissions", { path })).toEqual({ exists: false });
  });
});

describe("thermal", () => {
  function zones(table) {
    const folder = scratch();
    for (const [name, [type, temp]] of Object.entries(table)) {
      mkdirSync(join(folder, name));
      writeFileSync(join(folder, name, "type"), `${type}\n`);
      writeFileSync(join(folder, name, "temp"), `${temp}\n`);
    }
    return folder;
  }

  test("names each zone by its type, and skips those that do not answer", async () => {
    const base_path = zones({
      thermal_zone2: ["acpitz", 41500],
      thermal_zone10: ["acpitz", -5000],
      thermal_zone3: ["off", -274000],
      thermal_zone4: ["blank", ""],
      cooling_device0: ["fan", 1],
    });
    const thermal = await measurement("thermal", { base_path });
    expect(await thermal.sample()).toEqual({ acpitz: 41.5, acpitz_2: -5 });
    rmSync(join(base_path, "thermal_zone2/temp"));
    expect(await thermal.sample()).toEqual({ acpitz_2: -5 });
    const chosen = { base_path, zones: ["thermal_zone10", "absent"] };
    expect(await sampleOf("thermal", chosen)).toEqual({ acpitz: -5 });
  });

  test("gives nothing, and warns once, on a computer without zones", async () => {
    const thermal = await measurement("thermal", { base_path: "/no/such" });
    expect([await thermal.sample(), await thermal.sample()]).toEqual([undefined, undefined]);
    expect(thermal.warnings).toEqual(["no thermal zone can be read in /no/such"]);
  });
});

describe("random", () => {
  const draw = async (keys, length = 100) => {
    const { plugin } = await measurement("random", keys);
    return Array.from({ length }, () => plugin.sample().value);
  };

  test("a seed repeats its values, and no seed does not", async () => {
    expect(await draw({ seed: 0 })).toEqual(await draw({ seed: 0 }));
    expect(await draw({ seed: 0 })).not.toEqual(await draw({ seed: 1 }));
    expect(await draw({})).not.toEqual(await draw({}));
  });

  test("integers reach both ends of the range", async () => {
    expect(new Set(await draw({ min: -1.5, max: 1, seed: 3 }))).toEqual(new Set([-1, 0, 1]));
  });

  test("doubles stay within the range", async () => {
    const within = async (min, span, seed) =>
      (await draw({ type: "double", min, max: min + span, seed }, 10)).every(
        (value) => value >= min && value < min + span,
      );
    await fc.assert(fc.asyncProperty(fc.integer(), fc.integer({ min: 1 }), fc.nat(), within));
  });

  test("refuses an empty range", async () => {
    expect(await refusal("random", { min: 100 })).toBe("max: max must be above min");
    expect(await refusal("random", { min: 0.1, max: 0.9 })).toContain("no whole number");
  });
});

test("dummy gives its JSON, and refuses other text", async () => {
  expect(await sampleOf("dummy")).toEqual({ message: "Hello from ROS 2 DC" });
  const record = '{"id": 9007199254740993}';
  expect(await sampleOf("dummy", { record })).toEqual({ id: 9007199254740993n });
  expect(await sampleOf("dummy", { record: "[1]" })).toEqual({ message: [1] });
  expect(await refusal("dummy", { record: "{a: 1}" })).toContain("record: cannot read the JSON");
});
