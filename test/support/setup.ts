/** Runs before each test file. A worker keeps its modules from one file to the next. */
import fc from "fast-check";
import { afterAll, vi } from "vitest";
import { restartNoise } from "./basics.js";

fc.configureGlobal({ seed: Number(process.env.DC_TEST_SEED ?? 20261225) });
restartNoise();

afterAll(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});
