import { constants } from "node:fs";
import { lstat, readdir, readlink, realpath } from "node:fs/promises";
import { join } from "node:path";

/** A process may end at any time, and other users' processes cannot be read. */
const unseen = (): undefined => undefined;

/** Whether the link in `/proc/PID/fd` leads to the file, and was opened for writing. */
export async function writes(link: string, path: string): Promise<boolean> {
  if ((await readlink(link).catch(unseen)) !== path) return false;
  return (((await lstat(link).catch(unseen))?.mode ?? 0) & constants.S_IWUSR) !== 0;
}

export interface Writer {
  readonly link: string;
  readonly realPath: string;
}

/** The files below the folder that a visible process has open for writing, by their path in it. */
export async function writersIn(folder: string): Promise<Map<string, Writer>> {
  const prefix = join((await realpath(folder).catch(unseen)) ?? folder, "/");
  const writers = new Map<string, Writer>();
  const note = async (link: string): Promise<void> => {
    const realPath = await readlink(link).catch(unseen);
    if (!realPath?.startsWith(prefix) || !(await writes(link, realPath))) return;
    writers.set(realPath.slice(prefix.length), { link, realPath });
  };
  for (const id of (await readdir("/proc").catch(unseen)) ?? []) {
    if (!/^\d+$/.test(id)) continue;
    const descriptors = (await readdir(`/proc/${id}/fd`).catch(unseen)) ?? [];
    await Promise.all(descriptors.map((descriptor) => note(`/proc/${id}/fd/${descriptor}`)));
  }
  return writers;
}
