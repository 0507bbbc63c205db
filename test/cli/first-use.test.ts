/** What a new user gets wrong first, and what they are told. */
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createEngine } from "../../src/index.js";
import { didYouMean } from "../../src/support/did-you-mean.js";
import { until } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";

test("validate finds the file that init wrote, and init makes a missing folder", async () => {
  const where = { cwd: scratch() };
  expect((await cli(["validate"], where)).stderr).toMatch(/dc-engine\.yaml.*dc-engine init/);
  await cli(["init", "new/dc-engine.yaml"], where);
  expect(await cli(["validate"], { cwd: join(where.cwd, "new") })).toMatchObject({ code: 0 });
});

test.each([
  [["run", "run.MCAP"], "dc-engine replay takes it"],
  [["ready", "--timeout", "soon"], "--timeout-s: expected seconds"],
  [["validate", "plugin.yaml"], "this Node loads only JavaScript"],
])("%j is refused with the remedy", async (args, remedy) => {
  const cwd = scratch();
  writeFileSync(join(cwd, "plugin.yaml"), "plugins: [./load.tsx]");
  writeFileSync(join(cwd, "load.tsx"), "");
  expect(await cli(args, { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(remedy),
  });
});

test("a fleet command without a fleet file names the package's example", async () => {
  const { stderr } = await cli(["fleet", "generate"], { cwd: scratch() });
  expect(existsSync(stderr.match(/copy (.+) to start from/)[1])).toBe(true);
});

test("a topic without its namespace is answered with the whole one", () => {
  expect(didYouMean("/load", ["/dc/files", "/dc/measurement/load"])).toBe(
    '; did you mean "/dc/measurement/load"?',
  );
});

test("status explains a backlog while the engine runs, after it, and once it is removed", async () => {
  const plain = createServer().listen(0, "127.0.0.1");
  onTestFinished(() => void plain.close());
  await once(plain, "listening");
  const url = `https://127.0.0.1:${plain.address().port}`;
  const shipper = { data_dir: scratch() };
  const ask = async (...args) => (await cli([...args, "--data-dir", shipper.data_dir])).stdout;
  const engine = await createEngine({
    shipper,
    destinations: [{ id: "api", kind: "http", inputs: ["/**"], config: { url } }],
  });
  onTestFinished(() => engine.stop());
  await engine.start();
  await engine.emit("/a", {});
  await until(async () => expect((await engine.status()).destinations.api.last_error).toBeTruthy());
  expect(await ask("status")).toContain(
    `\napi: ${url}: the server does not speak TLS on this port\n`,
  );
  await engine.stop();
  expect(await ask("status")).toContain("api: 1 Record pending, and no engine is running");
  const without = await createEngine({ shipper });
  await without.start();
  await without.stop();
  expect(await ask("status")).toContain("or buffer forget api");
  expect(await ask("dead-letters", "list", "--from", "api")).toBe("No dead letter matches.\n");
});
