/** The engine under `run --respawn`, with a small disk and a wall clock of its own. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { systemRuntime } from "../../src/actors/runtime.js";
import { withFiles } from "../../src/actors/shipper/commands.js";
import { askControl } from "../../src/protocols/local/control.js";
import { SILENT_LOG } from "../../src/support/logger.js";
import { run } from "../servers/delivery-rig.js";
import { cliPath } from "../support/cli.js";
import { argumentsOf, familyOf, signal } from "./processes.js";

export const ROLES = ["supervisor", "bridge", "shipper", "uploader"];

/** The loader fills in `$LIB`. */
const FAKETIME = "/usr/$LIB/faketime/libfaketimeMT.so.1";

/** libfaketime keeps files in /dev/shm, which a killed process would leave there. */
const OWN_SHM = [
  "unshare",
  "--mount",
  "sh",
  "-c",
  'mount -t tmpfs none /dev/shm && exec "$@"',
  "-",
];

/** Only processes that have its `env` see it. Their monotonic clock stays the machine's. */
function fakeClock(dir) {
  const file = join(dir, "clock");
  const clock = {
    offsetS: 0,
    env: {
      ...{ LD_PRELOAD: FAKETIME, FAKETIME_TIMESTAMP_FILE: file, FAKETIME_CACHE_DURATION: "1" },
      ...{ FAKETIME_DONT_FAKE_MONOTONIC: "1", FAKETIME_FORCE_MONOTONIC_FIX: "0" },
      ...{ NO_FAKE_STAT: "1", FAKE_UTIME: "0" },
    },
    now: () => new Date(Date.now() + clock.offsetS * 1000),
    set(timeMs) {
      clock.offsetS = Math.round((timeMs - Date.now()) / 1000);
      writeFileSync(`${file}.new`, `${clock.offsetS < 0 ? "" : "+"}${clock.offsetS}\n`);
      renameSync(`${file}.new`, file);
    },
  };
  return clock;
}

function roleOf(pid) {
  const [, , command, flag] = argumentsOf(pid);
  if (command !== "run") return command;
  return flag === "--respawn" ? "supervisor" : "bridge";
}

export function robotOn(disk, dir, config, onLine) {
  const [file, clock] = [join(dir, "robot.yaml"), fakeClock(dir)];
  const [nsenter, ...enter] = disk.enter;
  const cli = [process.execPath, cliPath];
  let running: { child; closed } | undefined;
  writeFileSync(file, JSON.stringify(config));
  const family = () => (running ? familyOf(running.child.pid) : []);
  const robot = {
    clock,
    /** How it ended, if that was not the run's doing. */
    gaveUp: undefined,
    pidsOf: (role) => family().filter((pid) => roleOf(pid) === role),
    start() {
      const variables = Object.entries(clock.env).map((pair) => pair.join("="));
      const args = [...enter, ...OWN_SHM, "env", ...variables, ...cli, "run", "--respawn", file];
      const child = spawn(nsenter, args, { stdio: ["ignore", "ignore", "pipe"] });
      createInterface({ input: child.stderr }).on("line", onLine);
      // Its children share the pipe, so this also shows that none outlives it.
      const closed = once(child, "close").then(([code]) => {
        running = undefined;
        if (!child.killed) robot.gaveUp = `the engine has ended by itself, with status ${code}`;
        return code;
      });
      running = { child, closed };
    },
    stop(name) {
      running?.child.kill(name);
      return running?.closed;
    },
    async status() {
      const asked = [{ command: "status" }, AbortSignal.timeout(5000)];
      const dataDir = join(disk.outside, "data");
      const answer = await askControl(dataDir, ...asked);
      return answer && withFiles(answer.result, dataDir, await systemRuntime(SILENT_LOG));
    },
    async command(...args) {
      const { stdout } = await run(
        nsenter,
        [...enter, ...cli, ...args, "--json", "--config", file],
        {
          maxBuffer: 2 ** 29,
        },
      );
      return stdout;
    },
  };
  onTestFinished(async () => {
    signal(family(), "SIGKILL");
    await running?.closed;
  });
  return robot;
}
