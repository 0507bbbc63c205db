import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../support/files.js";

/** Notes its call. A service runs until it is interrupted, but the launch fails once all are up. */
const STAND_IN = `#!/usr/bin/env bash
trap 'echo "stopped $1 $2" >> "$CALLS"; exit' INT
echo "$(basename "$0") $* $PG_HOST" >> "$CALLS"
case "$*" in
  *--silent* | *check*) ;;
  launch*) until [ "$(wc -l < "$CALLS")" -ge 6 ]; do sleep 0.05; done; exit 5 ;;
  *) while true; do sleep 0.05; done ;;
esac`;

test("start-fleet starts every part after the servers, and stops them when one ends", () => {
  const dir = scratch();
  for (const name of ["npm", "node", "ros2"]) {
    writeFileSync(join(dir, name), STAND_IN, { mode: 0o755 });
  }
  const env = { PATH: `${dir}:${process.env.PATH}`, CALLS: join(dir, "calls") };
  const script = join(import.meta.dirname, "../../scripts/start-fleet");
  const { status } = spawnSync(script, ["rviz:=false"], { env, timeout: 50_000 });
  const calls = readFileSync(env.CALLS, "utf8").trim().split("\n");
  expect([status, calls[2]]).toEqual([5, "npm run --silent stack:up 127.0.0.1"]);
  expect(calls).toContain("ros2 launch config/fleet.launch.py rviz:=false 127.0.0.1");
  expect(calls.slice(6).sort()).toEqual([
    "stopped dist/cli/main.js fleet",
    "stopped dist/cli/main.js run",
  ]);
});
