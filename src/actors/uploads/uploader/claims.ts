/** An Uploader's lease on an intent. A lost claim costs only a repeated upload. */
import { lstat, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import lockfile from "proper-lockfile";
import { systemDisk } from "../../../storage/disk.js";
import type { IntentQueue } from "../../../storage/intents/queue.js";
import { codeOf } from "../../../support/errors.js";

/** How long a killed Uploader's intents wait. A shorter time would not survive a missed renewal. */
const STALE_MS = 4000;
const RENEWAL_MS = 1000;

export class Claims {
  readonly #queue: IntentQueue;
  readonly #dir: string;

  constructor(queue: IntentQueue) {
    this.#queue = queue;
    this.#dir = join(queue.dir, "claims");
  }

  /** Also removes the claims whose intent has gone. */
  async open(): Promise<void> {
    await systemDisk.makeDir(this.#dir);
    for (const name of await readdir(this.#dir)) {
      if (!(await this.#queue.has(name))) await this.#remove(name);
    }
  }

  /**
   * Resolves to the function that releases the claim. Throws while another Uploader has the claim.
   */
  async take(name: string, lost: (error: Error) => void): Promise<() => Promise<void>> {
    const lockfilePath = join(this.#dir, name);
    const options = { lockfilePath, realpath: false, stale: STALE_MS, update: RENEWAL_MS };
    try {
      const release = await lockfile.lock(lockfilePath, { ...options, onCompromised: lost });
      return () => release().catch(() => undefined);
    } catch (error) {
      // A claim is a folder, which takes a block. Retention has to shed Files on a full disk too.
      if (codeOf(error) === "ENOSPC") return async () => undefined;
      if (codeOf(error) !== "ELOCKED") throw error;
      // After a boot in 1970, a claim from before the boot would never look stale.
      const renewedMs = (await lstat(lockfilePath).catch(() => undefined))?.mtimeMs ?? 0;
      if (renewedMs > Date.now() + STALE_MS) await this.#remove(name);
      throw new Error("another Uploader has claimed it");
    }
  }

  #remove(name: string): Promise<void> {
    return rm(join(this.#dir, name), { recursive: true, force: true });
  }
}
