/** What the commands know of the systemd service, `config/dc-engine.service`. */
import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "../support/errors.js";
import { warn } from "./output.js";

const USER = "dc-engine";

/** The unit's `WorkingDirectory`. */
export const SERVICE_HOME = "/var/lib/dc-engine";

/** The file that `DC_CONFIG` names, if this user can read it. The package's launcher sets that. */
export function serviceConfig(): string | undefined {
  const file = process.env.DC_CONFIG;
  if (!file) return undefined;
  try {
    accessSync(file, constants.R_OK);
    return file;
  } catch (error) {
    if (codeOf(error) === "EACCES")
      warn(`for the service's data, use sudo or join the group ${USER}`);
    return undefined;
  }
}

/** Of the folder, or of the one in which it would be made. */
function ownerOf(dir: string): number {
  return existsSync(dir) ? statSync(dir).uid : ownerOf(dirname(dir));
}

/**
 * Root becomes the service's user, for good, if the data folder is that user's. The service could
 * not open the files that root would make there.
 */
export async function writeAsService(dataDir: string): Promise<void> {
  if (process.getuid?.() !== 0) return;
  const owner = ownerOf(resolve(dataDir));
  if (owner === 0) return;
  const idsOf = async (flag: string): Promise<number[]> => {
    const { stdout } = await promisify(execFile)("id", [flag, USER]);
    return stdout.trim().split(" ").map(Number);
  };
  // Most computers have no such user.
  const [uid] = await idsOf("-u").catch(() => []);
  if (uid !== owner) return;
  const groups = await idsOf("-G");
  process.setgroups?.(groups);
  // `id` lists the user's own group first.
  process.setgid?.(groups[0] as number);
  process.setuid?.(owner);
}

/**
 * Tells systemd that the start has succeeded, if it waits for that. Unlike the answer of `ready`,
 * this is not taken back when a backlog fills. Node cannot send to a Unix datagram socket itself.
 */
export async function notifyReady(): Promise<void> {
  if (process.env.NOTIFY_SOCKET) await promisify(execFile)("systemd-notify", ["--ready"]);
}
