/** The status Records of one intent. */

import type { FileOutcome, FileStatus, GroupComplete } from "../../../record/files.js";
import { hashOf, type IntendedFile, type Intent } from "../../../storage/intents/intent.js";
import type { TargetState } from "../../../storage/intents/progress.js";
import type { Clock } from "../../../support/clock.js";
import { contentTypeOf } from "./content-type.js";

export interface Report {
  /** The same whenever the same thing is said again. */
  readonly id: string;
  readonly origin: string;
  readonly time: bigint;
  readonly data: object;
}

type Shared = "group_name" | "robot_name" | "robot_id" | "updated_at" | "record_id";

export class UploadReports {
  readonly #name: string;
  readonly #intent: Intent;
  readonly #clock: Clock;

  constructor(name: string, intent: Intent, clock: Clock) {
    this.#name = name;
    this.#intent = intent;
    this.#clock = clock;
  }

  ofFile({ path }: IntendedFile, destination: string, state: TargetState): Report {
    const { remote_path, size, cause, error, fingerprint, changed } = state;
    const outcome = state.outcome as FileOutcome;
    const uploaded = fingerprint !== undefined;
    const isGone = outcome === "deleted" || outcome === "missing" || outcome === "shed";
    const on_filesystem = state.kept ?? !isGone;
    const status: Omit<FileStatus, Shared> = {
      kind: "file_status",
      local_path: path,
      remote_path,
      storage_type: destination,
      uploaded,
      on_filesystem,
      deleted: isGone && outcome !== "missing" && !on_filesystem,
      content_type: uploaded ? contentTypeOf(remote_path ?? path) : undefined,
      size,
      changed,
      outcome,
      cause,
      error,
    };
    return this.#report([path, destination, remote_path, outcome, cause, fingerprint], status);
  }

  ofGroup(files: readonly IntendedFile[], states: readonly TargetState[]): Report {
    const status: Omit<GroupComplete, Shared> = {
      kind: "group_complete",
      complete: true,
      file_count: files.length,
      files: files.map(({ label, path }) => ({ key: label, local_path: path })),
    };
    return this.#report(
      states.map(({ fingerprint }) => fingerprint),
      status,
    );
  }

  #report(identity: readonly unknown[], status: object): Report {
    const { about, record } = this.#intent;
    const time = this.#clock.wallNs();
    const own = { ...status, updated_at: Number(time / 1000n) / 1e6, record_id: record.id };
    // Ours come last, so that no custom key can pass for one of them.
    const entries = [...about, ...Object.entries(own)];
    const data = Object.fromEntries(
      [...new Map(entries)].filter(([, value]) => value !== undefined),
    );
    const id = hashOf(JSON.stringify([this.#name, identity]), 20);
    return { id, origin: record.origin, time, data };
  }
}
