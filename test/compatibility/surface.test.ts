/** A difference here is one that users can see. `npm run surface` renews the snapshots. */
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { z } from "zod";
import { fleetKeys } from "../../src/fleet/file/schema.js";
import { commands, configuration, keyLines, library, routes } from "./surface.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const fleetFile = () =>
  keyLines(z.toJSONSchema(fleetKeys, { io: "input", unrepresentable: "any" }), "").sort();

test.each([
  ["library", library],
  ["commands", commands],
  ["configuration", configuration],
  ["fleet-file", fleetFile],
  ["routes", routes],
])("the public surface is as in surface/%s.txt", async (name, linesOf) => {
  const lines = await linesOf(root);
  await expect(`${lines.join("\n").trim()}\n`).toMatchFileSnapshot(`surface/${name}.txt`);
});
