/** Looks at and signals the descendants of a process that the run has started, and no others. */
import { readdirSync, readFileSync } from "node:fs";

/** A process can end between any two looks. */
function unlessGone(look, otherwise = undefined) {
  try {
    return look();
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return otherwise;
    throw error;
  }
}

const read = (pid, name) => unlessGone(() => readFileSync(`/proc/${pid}/${name}`, "utf8"), "");

export function familyOf(pid) {
  const children = read(pid, `task/${pid}/children`).split(" ").filter(Boolean);
  return [pid, ...children.map(Number).flatMap(familyOf)];
}

export const argumentsOf = (pid) => read(pid, "cmdline").split("\0");

export function signal(pids, name) {
  for (const pid of pids) unlessGone(() => process.kill(pid, name));
}

export function usageOf(pid) {
  const status = read(pid, "status");
  const [kibibytes, threads] = [/VmRSS:\s+(\d+)/, /Threads:\s+(\d+)/].map((line) =>
    Number(line.exec(status)?.[1]),
  );
  // After the program's name, the 12th and 13th fields are user and system time, in hundredths of a second.
  const [user, system] = read(pid, "stat").split(") ").at(-1).split(" ").slice(11, 13).map(Number);
  const handles = unlessGone(() => readdirSync(`/proc/${pid}/fd`).length);
  if (!kibibytes || !handles) return undefined;
  return { pid, mebibytes: kibibytes / 1024, handles, threads, cpuS: (user + system) / 100 };
}
