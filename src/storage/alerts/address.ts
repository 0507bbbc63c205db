/** A data folder whose engine keeps its fleet in PostgreSQL says where, for the commands. */
import { join } from "node:path";
import { type Disk, readIfPresent, replaceDurably } from "../disk.js";
import { makeDataFolder } from "../folder.js";

const FILE_NAME = "fleet-store.json";
const FORMAT = 1;

interface StoreAddress {
  /** Holds no password. Undefined once the engine has gone back to SQLite. */
  readonly postgres?: string | undefined;
}

export async function readStoreAddress(disk: Disk, dataDir: string): Promise<StoreAddress> {
  const path = join(dataDir, FILE_NAME);
  const text = (await readIfPresent(disk, path))?.toString();
  if (text === undefined) return {};
  try {
    const { version, postgres } = JSON.parse(text);
    if (version === FORMAT) return { postgres: postgres && new URL(postgres).href };
  } catch {
    // Refused below, like one of another version.
  }
  throw new Error(`${path} is damaged, or from a newer dc-engine: name the store with --config`);
}

export async function noteStoreAddress(
  disk: Disk,
  dataDir: string,
  { postgres }: StoreAddress,
): Promise<void> {
  const path = join(dataDir, FILE_NAME);
  const before = (await readIfPresent(disk, path))?.toString();
  const text = `${JSON.stringify({ version: FORMAT, postgres })}\n`;
  if (before === text || (before === undefined && postgres === undefined)) return;
  await makeDataFolder(disk, dataDir);
  await replaceDurably(disk, path, text);
}
