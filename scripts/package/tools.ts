/** What the steps of the package build share: the targets, other programs, files and the cache. */
import { execFile } from "node:child_process";
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  renameSync,
  rmSync,
} from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "../../src/support/errors.js";

/** By Debian's name of the architecture: Node's name, the compilers' prefix, and qemu's processor. */
export const TARGETS = {
  amd64: { node: "x64", triplet: "x86_64-linux-gnu", cpu: "max" },
  // qemu's default signs every return address, which it computes slowly. This is a Jetson Nano's.
  arm64: { node: "arm64", triplet: "aarch64-linux-gnu", cpu: "cortex-a57" },
} as const;

export type Architecture = keyof typeof TARGETS;

/** Undefined on a computer for which there is no package. */
export function hostArchitecture(): Architecture | undefined {
  const all = process.platform === "linux" ? (Object.keys(TARGETS) as Architecture[]) : [];
  return all.find((name) => TARGETS[name].node === process.arch);
}

/** The command that runs a program of that architecture here, through qemu if need be. */
export function commandOf(architecture: Architecture, program: string): [string, ...string[]] {
  if (architecture === hostArchitecture()) return [program];
  const { triplet, cpu } = TARGETS[architecture];
  return [`qemu-${triplet.split("-")[0]}-static`, "-L", `/usr/${triplet}`, "-cpu", cpu, program];
}

/** Returns what the program prints. */
export async function run(program: string, args: readonly string[]): Promise<string> {
  try {
    return (await promisify(execFile)(program, args, { maxBuffer: 2 ** 26 })).stdout;
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    throw new Error(`${program} is not installed; docs/install.md lists what the build needs`);
  }
}

/** The mode does not depend on the builder's umask, or on what an npm package has. */
export function install(from: string, to: string, mode = 0o644): void {
  mkdirSync(dirname(to), { recursive: true });
  copyFileSync(from, to);
  chmodSync(to, mode);
}

/** The paths of the files below a folder, from that folder. */
export function filesIn(dir: string): string[] {
  const entries = readdirSync(dir, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => join(parentPath, name).slice(dir.length + 1)).sort();
}

/** A folder that `fill` makes once. It appears whole or not at all, so a build can be interrupted. */
export async function cached(
  key: string,
  fill: (dir: string) => Promise<unknown>,
): Promise<string> {
  const home = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "dc-engine-package");
  const dir = join(home, key);
  if (existsSync(dir)) return dir;
  mkdirSync(home, { recursive: true });
  const unfinished = mkdtempSync(`${dir}.`);
  console.error(`Making ${dir}, once.`);
  try {
    await fill(unfinished);
    // Another build may have been faster.
    if (!existsSync(dir)) renameSync(unfinished, dir);
  } finally {
    rmSync(unfinished, { recursive: true, force: true });
  }
  return dir;
}
