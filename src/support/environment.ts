import { randomBytes, randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";

export interface Randomness {
  /** From 0 up to, but not including, 1. */
  fraction(): number;
  /** Text that no other start, on any machine, has had. */
  epoch(): string;
}

export const systemRandomness: Randomness = {
  fraction: Math.random,
  epoch: (): string => randomBytes(10).toString("hex"),
};

/** Tells which monotonic times can be compared. Only Linux shares it between processes. */
export async function readBootId(): Promise<string> {
  const path = "/proc/sys/kernel/random/boot_id";
  return (await readFile(path, "utf8").catch(() => randomUUID())).trim();
}
