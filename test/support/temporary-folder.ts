import { readFileSync, statfsSync } from "node:fs";

const MEMORY_FOLDER = "/dev/shm";
const FREE_BYTES_MIN = 4 * 2 ** 30;

/**
 * A `TMPDIR` in memory, where there is room and programs may run. No test can see what an fsync does on
 * a real disk, but each would wait for it. A `TMPDIR` that is set is kept.
 */
export function temporaryFolder(): { TMPDIR?: string } {
  if (process.env.TMPDIR || process.platform !== "linux") return {};
  const mount = readFileSync("/proc/mounts", "utf8")
    .split("\n")
    .findLast((line) => line.includes(` ${MEMORY_FOLDER} tmpfs rw`));
  if (!mount || mount.includes("noexec")) return {};
  const { bavail, bsize } = statfsSync(MEMORY_FOLDER);
  return bavail * bsize >= FREE_BYTES_MIN ? { TMPDIR: MEMORY_FOLDER } : {};
}
