import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

/** A folder that is removed when the calling test ends. */
export function scratch() {
  const dir = mkdtempSync(join(tmpdir(), "dc-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** Public recordings kept beside the checkout. Without them, the tests have only `sample-recordings.ts`. */
export const recordings = fileURLToPath(new URL("../../../shared/recordings", import.meta.url));
export const hasRecordings = existsSync(join(recordings, "expected.json"));
