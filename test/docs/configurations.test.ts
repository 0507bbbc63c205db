/** The examples name servers and files that are not here, so they are loaded and never started. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { parse, stringify } from "yaml";
import { loadConfigFile } from "../../src/load-config.js";
import { scratch } from "../support/files.js";
import { examplesIn } from "./pages.js";

const VARIABLES = {
  ROBOT_TOKEN: `dc1_${"A".repeat(43)}`,
  DATABASE_URL: "postgres://dc@127.0.0.1/dc",
};

/** The Destinations' pages take the Dataset of this one for granted. */
const { sources, datasets } = parse(
  examplesIn("yaml").find(({ place }) => place.startsWith("docs/datasets.md")).code,
);

afterEach(() => vi.unstubAllEnvs());

test.each(examplesIn("yaml"))("the loader takes the YAML at $place", async (example) => {
  const { code, isFragment } = example;
  if (isFragment) return expect(parse(code)).toBeTypeOf("object");
  for (const [, name] of code.matchAll(/\$\{(\w+)\}/g)) vi.stubEnv(name, VARIABLES[name] ?? "x");
  const needsDataset = /inputs: \[imu\b/.test(code) && !("datasets" in parse(code));
  const file = join(scratch(), "example.yaml");
  writeFileSync(file, needsDataset ? code + stringify({ sources, datasets }) : code);
  await expect(loadConfigFile(file)).resolves.toHaveProperty("destinations");
});
