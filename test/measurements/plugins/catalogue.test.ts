import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { z } from "zod";
import { builtInConditions } from "../../../src/plugins/conditions/built-in.js";
import { builtInMeasurements } from "../../../src/plugins/measurements/built-in.js";
import { PARAMS_FILES } from "../../dc/support.js";
import { refusal } from "./support.js";

const catalogue = { ...builtInMeasurements, ...builtInConditions };

test.each(Object.keys(catalogue))("%s describes its keys and refuses others", async (kind) => {
  const definition = await catalogue[kind]();
  expect(definition).toMatchObject({ kind, description: expect.any(String) });
  const { properties } = z.toJSONSchema(definition.config, { io: "input" });
  for (const [name, key] of Object.entries(properties)) expect(key.description, name).toBeTruthy();
  expect(await refusal(kind, { no_such_key: 1 })).toContain("no_such_key");
});

test("the plugins take their keys from whole params files", async () => {
  const kinds = new Map(Object.keys(catalogue).map((kind) => [kind.replaceAll("_", ""), kind]));
  const seen = new Set();
  for (const file of PARAMS_FILES.values()) {
    const { measurement_server } = parse(readFileSync(file, "utf8"));
    for (const block of Object.values(measurement_server?.ros__parameters ?? {})) {
      const kind = kinds.get(block.plugin?.split("/")[1].toLowerCase());
      if (!kind) continue;
      const { shape } = (await catalogue[kind]()).config;
      const own = Object.fromEntries(Object.entries(block).filter(([name]) => name in shape));
      expect(await refusal(kind, own), `${file} ${kind}`).toBeUndefined();
      seen.add(kind);
    }
  }
  expect([...seen]).toEqual(expect.arrayContaining(["cpu", "position", "tcp_health", "compare"]));
});
