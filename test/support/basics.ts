import { createHash } from "node:crypto";
import { vi } from "vitest";
import { reused } from "./cli.js";

/** A check that runs a command is repeated only this often, since it would take a core. */
const COMMAND_INTERVAL_MS = 200;

export function until(check) {
  let failed: { error: unknown; atMs: number } | undefined;
  const paced = async () => {
    if (failed && performance.now() - failed.atMs < COMMAND_INTERVAL_MS) throw failed.error;
    const [commands, atMs] = [reused.commands, performance.now()];
    try {
      return await check();
    } catch (error) {
      failed = reused.commands > commands ? { error, atMs } : undefined;
      throw error;
    }
  };
  return vi.waitFor(paced, { timeout: 40_000, interval: 10 });
}

export const range = (count, from = 0) => Array.from({ length: count }, (_, n) => from + n);

let noises = 0;

export function restartNoise() {
  noises = 0;
}

/** Bytes that do not compress. Each call gives others, and each run the same. */
export const noise = (bytes) =>
  createHash("shake128", { outputLength: bytes }).update(String(noises++)).digest();

const LETTERS = Buffer.from(range(93, 35).filter((code) => code !== 92));

/** Text that takes about its length in the log. */
export const padding = (length) =>
  noise(length)
    .map((byte) => LETTERS[byte % LETTERS.length])
    .toString("latin1");
