import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { onTestFinished, vi } from "vitest";
import { scratch } from "../support/files.js";
import { filesOf, fixtureServer } from "./contents.js";

export const FIXTURES = fileURLToPath(new URL("../fixtures", import.meta.url));

export const expectedOf = (name: string) =>
  JSON.parse(readFileSync(join(FIXTURES, name, "expected.json"), "utf8"));

/** The fixtures that are data folders. */
export const NAMES = readdirSync(FIXTURES).filter((name) =>
  existsSync(join(FIXTURES, name, "data")),
);

/** A copy of a fixture, and the server that its configuration sends to. */
export async function copyOf(name: string) {
  const dir = scratch();
  for (const [stored, bytes] of filesOf(join(FIXTURES, name))) {
    const path = join(dir, stored.replace(/\.gz$/, ""));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, stored.endsWith(".gz") ? gunzipSync(bytes) : bytes);
  }
  const server = await fixtureServer(["/in"]);
  vi.stubEnv("SERVER", server.url);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close();
  });
  return { dir, data: join(dir, "data"), config: join(dir, "config.yaml"), server };
}
