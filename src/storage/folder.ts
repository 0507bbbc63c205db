import { execFile } from "node:child_process";
import { chmod, lchown, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "../support/errors.js";
import {
  closedModeOf,
  type Disk,
  makeDirDurably,
  PRIVATE_MODE,
  readIfPresent,
  replaceDurably,
  SHARED_MODE,
  unlessMissing,
} from "./disk.js";

/** Of the data folder and of each file that the Shipper keeps in it. */
export const FORMAT_VERSION = 2;

const FORMAT_FILE = "format";

/** It holds secrets, so it stays closed to the folder's group. */
export const TOKENS_FOLDER = "tokens";

/** Undefined unless it is a data folder. One of a newer format is refused before it is touched. */
export async function formatOf(disk: Disk, dir: string): Promise<number | undefined> {
  const path = join(dir, FORMAT_FILE);
  const text = (await readIfPresent(disk, path))?.toString();
  if (text === undefined) return undefined;
  const version = Number(/^dc-engine data folder, format (\d+)\s*$/.exec(text)?.[1]);
  if (Number.isNaN(version)) {
    throw new Error(`${path} was not written by dc-engine; choose another data folder`);
  }
  if (version > FORMAT_VERSION) {
    const known = `this dc-engine reads up to format ${FORMAT_VERSION}`;
    throw new Error(`the data folder ${dir} has format ${version}, and ${known}; upgrade it`);
  }
  return version;
}

export async function isDataFolder(disk: Disk, dir: string): Promise<boolean> {
  return (await formatOf(disk, dir)) !== undefined;
}

export async function checkDataFolder(disk: Disk, dir: string): Promise<void> {
  if (await isDataFolder(disk, dir)) return;
  throw new Error(`${dir} is not a data folder; name one with --data-dir or --config`);
}

/** A new one is closed to other users. One that exists keeps its mode. */
export function makeDataFolder(disk: Disk, dir: string): Promise<void> {
  return makeDirDurably(disk, dir, PRIVATE_MODE);
}

export function markDataFolder(disk: Disk, dir: string): Promise<void> {
  const text = `dc-engine data folder, format ${FORMAT_VERSION}\n`;
  return replaceDurably(disk, join(dir, FORMAT_FILE), text);
}

/** `getent` also knows the groups of a directory service. */
async function groupIdOf(group: string): Promise<number> {
  if (/^\d+$/.test(group)) return Number(group);
  const { stdout } = await promisify(execFile)("getent", ["group", group]).catch((error) => {
    const lacksGetent = codeOf(error) === "ENOENT";
    throw new Error(lacksGetent ? "without getent, give its number" : "there is no such group");
  });
  return Number(stdout.split(":")[2]);
}

async function shareContents(dir: string, gid: number): Promise<void> {
  for (const entry of await readdir(dir, { withFileTypes: true })) {
    const path = join(dir, entry.name);
    const isDir = entry.isDirectory();
    // Vector's configuration holds secrets.
    if (!isDir && (!entry.isFile() || entry.name.endsWith(".toml"))) continue;
    if (isDir && entry.name === TOKENS_FOLDER) continue;
    const share = async (): Promise<void> => {
      await lchown(path, -1, gid);
      await chmod(path, isDir ? SHARED_MODE : SHARED_MODE & 0o666);
      if (isDir) await shareContents(path, gid);
    };
    // An Uploader may be at work.
    await unlessMissing(share());
  }
}

/** Lets a group read a closed folder. False for one that is open to others, which keeps its mode. */
export async function shareDataFolder(dir: string, group: string): Promise<boolean> {
  const gid = await groupIdOf(group);
  const mode = closedModeOf(dir);
  if (mode === undefined) return false;
  if (mode === SHARED_MODE && (await stat(dir)).gid === gid) return true;
  // The folder itself comes last, so that the next start finishes what a crash has left.
  await shareContents(dir, gid);
  await lchown(dir, -1, gid);
  await chmod(dir, SHARED_MODE);
  return true;
}
