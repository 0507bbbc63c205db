import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const cliPath =
  process.env.DC_TEST_CLI ?? fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Starts the built CLI. It is killed when the calling test ends. */
export function startCli(args, { program = cliPath, ...options } = {}) {
  const child = spawn(process.execPath, [program, ...args], {
    ...options,
    env: { ...process.env, ...options.env },
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, "close").then(([code, signal]) => ({ code, signal, ...output }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await ended;
  });
  return { child, output, ended };
}

/** Runs the built CLI to its end: `{ code, stdout, stderr }`. */
export function cli(args, options = {}) {
  return startCli(args, options).ended;
}

export function jsonLines(text) {
  return text
    .split("\n")
    .filter((line) => line !== "")
    .map((line) => JSON.parse(line));
}
