import fc from "fast-check";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { Fuzzer } from "./fuzzer.js";
import { TARGETS } from "./targets.js";

const { seed } = fc.readConfigureGlobal();
const fuzzer = new Fuzzer();
afterAll(() => fuzzer.close());

test.each(Object.keys(TARGETS))("%s gives a result or its own clear error", async (target) => {
  const inputs = Math.max(Math.ceil(TARGETS[target].inputs / 20), 20);
  const { accepted, findings } = await fuzzer.run({ target, seed, from: 0, to: inputs });
  const again = `npm run test:fuzz -- --seed ${seed} --input ${findings[0]?.input} ${target}`;
  expect(findings.slice(0, 3), again).toEqual([]);
  // Inputs that all fail the first check, or all pass, would show nothing.
  expect(accepted / inputs).toBeGreaterThan(0.02);
  expect(accepted / inputs).toBeLessThan(0.98);
});

test.each([
  ["spins", { cpuMs: 300 }, /over the cap on time/],
  ["waits", { waitMs: 1000 }, /over the cap on waiting/],
  ["hoards", { residentMib: 300 }, /over the cap on resident memory/],
  ["reserves", {}, /over the cap on external memory/],
  ["stumbles", {}, /unclear: Cannot read/],
])("a parser that %s is a finding, and the run goes on", async (target, caps, error) => {
  const own = new Fuzzer(caps);
  onTestFinished(() => own.close());
  const module = new URL("./targets/faulty.ts", import.meta.url).href;
  const { findings, accepted } = await own.run({ target, module, seed, from: 0, to: 3 });
  expect(findings).toEqual([{ input: 1, error: expect.stringMatching(error) }]);
  expect(accepted).toBeGreaterThan(0);
});
