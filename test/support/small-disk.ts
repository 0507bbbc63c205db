import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { scratch } from "./files.js";

/**
 * A tmpfs that can really be filled, in a mount namespace of its own. A command that starts with
 * `enter` has it at `path`, and the test has it at `outside`. It goes when the calling test ends.
 */
export async function smallDisk(size) {
  const path = scratch();
  const script = 'mount -t tmpfs -o "size=$1" none "$0" && echo && exec cat';
  const holder = spawn("unshare", ["--map-root-user", "--mount", "sh", "-c", script, path, size]);
  const closed = once(holder, "close");
  onTestFinished(async () => {
    holder.kill("SIGKILL");
    await closed;
  });
  await new Promise((resolve, reject) => {
    holder.stdout.once("data", resolve);
    holder.stderr.once("data", (text) => reject(new Error(`cannot mount a tmpfs: ${text}`)));
  });
  const outside = `/proc/${holder.pid}/root${path}`;
  const filler = join(outside, "filler");
  const block = Buffer.alloc(2 ** 20);
  return {
    ...{ path, outside },
    enter: ["nsenter", `--target=${holder.pid}`, "--user", "--mount", "--preserve-credentials"],
    fill() {
      try {
        for (;;) appendFileSync(filler, block);
      } catch (error) {
        if (error.code !== "ENOSPC") throw error;
      }
    },
    free: () => rmSync(filler, { force: true }),
  };
}
