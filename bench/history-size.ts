/** What the history takes on disk of each shared recording, played live, beside a zstd MCAP. Linux only. */
import { execFile } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { Rig, stop } from "./live-rig.js";
import { report, side } from "./measure.js";
import { CLI, pathOf, peerPython } from "./processes.js";

const RECORDINGS: string = pathOf("../../shared/recordings");

/** Of each recording, at its own pace. They all play at once, each in a domain of its own. */
const SECONDS = 60;

const execute = promisify(execFile);

/** The size of the MCAP file that Python makes of the folder's history, and how many messages it has. */
async function mcapOf(dir: string): Promise<{ bytes: number; messages: number }> {
  const path = `${dir}.mcap`;
  const exported = await execute(process.execPath, [
    CLI,
    "export",
    path,
    "--data-dir",
    dir,
    "--json",
  ]);
  const rewritten = await execute(peerPython(), [pathOf("history-size.py"), path]);
  return { bytes: Number(rewritten.stdout), messages: JSON.parse(exported.stdout).messages };
}

/** Without the checkpoint and the dead letters, which have one size whatever is recorded. */
function historyBytesIn(dir: string): number {
  const names = readdirSync(dir, { recursive: true, encoding: "utf8" });
  const own = names.filter((name) => /\.log$|^index$|^schemas\//.test(name));
  return own.reduce((bytes, name) => bytes + statSync(join(dir, name)).size, 0);
}

export async function run(): Promise<void> {
  if (!existsSync(RECORDINGS)) return console.log(`skipped: there is no ${RECORDINGS}`);
  const names = readdirSync(RECORDINGS).filter((name) => /^(?!rosbag2-).*\.(mcap|db3)$/.test(name));
  await Rig.use(async (rig) => {
    const dirOf = (domain: number): string => join(rig.dir, `${domain}`);
    const recorders = [];
    for (const domain of names.keys()) {
      const args = ["record", "--data-dir", dirOf(domain), "--log-level", "info"];
      recorders.push(await rig.command([...args, "--domain", `${domain}`], "subscribed"));
    }
    const players = names.map((name, domain) =>
      rig.command(["play", join(RECORDINGS, name), "--domain", `${domain}`]),
    );
    await delay(SECONDS * 1000);
    await Promise.all(players.map(async (player) => stop(await player)));
    await Promise.all(recorders.map((recorder) => stop(recorder)));
    for (const [domain, name] of names.entries()) {
      const { bytes, messages } = await mcapOf(dirOf(domain));
      report({
        job: `The history of ${name}, played live`,
        unit: "bytes",
        ours: side("dc-engine", [historyBytesIn(dirOf(domain))]),
        peer: side("zstd MCAP", [bytes]),
        ratio: "ours/peer",
        target: { atMost: 1.1 },
        note: `${messages} messages`,
      });
    }
  });
}
