import { join } from "node:path";
import { type Disk, readIfPresent, replaceDurably } from "./disk.js";

/** Of the data folder and of each file that the Shipper keeps in it. */
export const FORMAT_VERSION = 1;

const FORMAT_FILE = "format";

/** Whether the folder is a data folder. One of a newer format is refused before it is touched. */
export async function isDataFolder(disk: Disk, dir: string): Promise<boolean> {
  const path = join(dir, FORMAT_FILE);
  const text = (await readIfPresent(disk, path))?.toString();
  if (text === undefined) return false;
  const version = Number(/^dc-engine data folder, format (\d+)\s*$/.exec(text)?.[1]);
  if (Number.isNaN(version)) {
    throw new Error(`${path} was not written by dc-engine; choose another data folder`);
  }
  if (version > FORMAT_VERSION) {
    const known = `this dc-engine reads up to format ${FORMAT_VERSION}`;
    throw new Error(`the data folder ${dir} has format ${version}, and ${known}; upgrade it`);
  }
  return true;
}

export async function checkDataFolder(disk: Disk, dir: string): Promise<void> {
  if (await isDataFolder(disk, dir)) return;
  throw new Error(`${dir} is not a data folder; name one with --data-dir or --config`);
}

export function markDataFolder(disk: Disk, dir: string): Promise<void> {
  const text = `dc-engine data folder, format ${FORMAT_VERSION}\n`;
  return replaceDurably(disk, join(dir, FORMAT_FILE), text);
}
