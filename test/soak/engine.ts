/** One engine of the soak, in its host. */
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect } from "vitest";
import { usageOf } from "../chaos/processes.js";
import { cliIn, startCliIn, startIn } from "../servers/dds-rig.js";
import { jsonLines } from "../support/cli.js";
import { CONSOLE } from "./configs.js";

/** A file can be removed between the listing and the look at it. */
function diskOf(dir) {
  const entries = readdirSync(dir, { recursive: true }).map((name) =>
    statSync(join(dir, name), { throwIfNoEntry: false }),
  );
  const files = entries.filter((entry) => entry?.isFile());
  return { files: files.length, diskKiB: files.reduce((sum, { size }) => sum + size, 0) >> 10 };
}

export async function commandIn(host, dir, ...args) {
  const { code, stdout, stderr } = await cliIn(host, [...args, "--json", "--data-dir", "data"], {
    cwd: dir,
  });
  expect(code, `${args.join(" ")}: ${stderr}`).toBe(0);
  return jsonLines(stdout);
}

export function startEngine(host, dir, config, onLine) {
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  const { child, ended } = startCliIn(host, ["run", "config.yaml"], { cwd: dir });
  createInterface({ input: child.stderr }).on("line", onLine);
  const curl = (path, options) =>
    startIn(host, "curl", ["--noproxy", "*", "-sS", "--fail-with-body", ...options, CONSOLE + path])
      .ended;
  return {
    isRunning: () => child.exitCode === null && !child.signalCode,
    usage: () => ({ ...usageOf(child.pid), ...diskOf(join(dir, "data")) }),
    command: (...args) => commandIn(host, dir, ...args),
    /** A GET of the console, or with a body, a POST. */
    async ask(path, body = undefined) {
      const post = body ? ["--json", JSON.stringify(body)] : [];
      const { code, stdout, stderr } = await curl(path, ["--max-time", "60", ...post]);
      expect(code, `${path}: ${stderr} ${stdout}`).toBe(0);
      return path.startsWith("/api/") ? JSON.parse(stdout) : stdout;
    },
    /** Follows the console's events for that long, and then drops the connection. */
    async follow(query, seconds) {
      const { stdout } = await curl(`/api/events?${query}`, ["--max-time", String(seconds)]);
      expect(stdout).toContain("event: about");
    },
    async stop() {
      child.kill("SIGTERM");
      return (await ended).code;
    },
  };
}
