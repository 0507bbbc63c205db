/** What comes before Vector runs: its file, and its own verdict on that. */
import { execFile } from "node:child_process";
import { open, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify, stripVTControlCharacters } from "node:util";
import { describeFault } from "../../../config/faults.js";
import type { Config } from "../../../config/model.js";
import type { Rendering } from "../../../config/vector/render.js";
import { systemDisk } from "../../../storage/disk.js";
import { ConfigError, messageOf } from "../../../support/errors.js";
import { redact } from "../../../support/redact.js";

const VALIDATE_MS = 60_000;
const VERDICT_LENGTH_MAX = 4000;

export function configPathOf({ shipper, resolvePath }: Config): string {
  return resolvePath(shipper.vector.config_path ?? join(shipper.data_dir, "vector.toml"));
}

export function binaryOf({ shipper: { vector }, resolvePath }: Config): string {
  return vector.binary.includes("/") ? resolvePath(vector.binary) : vector.binary;
}

function aboutKey(config: Config, key: string, message: string): string {
  return describeFault(config, { path: ["shipper", "vector", key], message });
}

/** A Vector that watches the file never sees a part of it, and no other user sees its secrets. */
export async function writeConfigFile(config: Config, { toml }: Rendering): Promise<void> {
  const path = configPathOf(config);
  const draft = `${path}.new`;
  try {
    await systemDisk.makeDir(dirname(path));
    // One that was left there would keep its permissions.
    await rm(draft, { force: true });
    const file = await open(draft, "wx", 0o600);
    await file
      .writeFile(toml)
      .then(() => file.sync())
      .finally(() => file.close());
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => undefined);
    throw new Error(aboutKey(config, "config_path", `cannot write it: ${messageOf(error)}`));
  }
}

interface RunFailure {
  readonly code?: string | number;
  readonly signal?: string;
  readonly stdout?: string;
  readonly stderr?: string;
}

function failureOf(config: Config, { secrets }: Rendering, failure: RunFailure): Error {
  const { code, signal, stdout = "", stderr = "" } = failure;
  const binary = binaryOf(config);
  if (typeof code === "string") {
    const cause = code === "ENOENT" ? "there is no such program" : code;
    const remedy = "install Vector 0.57 or later (https://vector.dev), or give its path here";
    return new Error(aboutKey(config, "binary", `cannot run ${binary}: ${cause}; ${remedy}`));
  }
  if (signal) return new Error(`${binary} validate did not finish (${signal})`);
  const verdict = redact(`${stdout}\n${stderr}`, secrets);
  const text = stripVTControlCharacters(verdict).trim().slice(0, VERDICT_LENGTH_MAX);
  return new ConfigError(`Vector refuses ${configPathOf(config)}:\n${text}`);
}

/** Runs `vector validate`, which connects to nothing with this flag. */
export async function validateWithVector(
  config: Config,
  rendering: Rendering,
  signal?: AbortSignal,
): Promise<void> {
  const args = ["validate", "--no-environment", configPathOf(config)];
  await systemDisk.makeDir(rendering.dataDir);
  await promisify(execFile)(binaryOf(config), args, {
    timeout: VALIDATE_MS,
    killSignal: "SIGKILL",
    signal,
  }).catch((failure) => {
    signal?.throwIfAborted();
    throw failureOf(config, rendering, failure);
  });
}
