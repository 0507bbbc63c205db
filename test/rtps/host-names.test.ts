import { expect, test } from "vitest";
import { HostNames } from "../../src/protocols/rtps/addresses.js";

test("a Discovery Server keeps its address through a failed look-up, and follows a changed one", async () => {
  const answers = [undefined, "192.0.2.1", undefined, "192.0.2.2"];
  const names = new HostNames(
    async () => answers.shift() ?? Promise.reject(new Error("EAI_AGAIN")),
  );
  const found = [];
  while (answers.length > 0) found.push((await names.resolve([{ host: "base" }]))[0]?.address);
  expect(found).toEqual([undefined, "192.0.2.1", "192.0.2.1", "192.0.2.2"]);
});

test("without look-ups, only addresses and localhost resolve", async () => {
  const hosts = ["base", "localhost", "192.0.2.1"].map((host) => ({ host }));
  const found = await new HostNames(undefined).resolve(hosts);
  expect(found.map(({ address }) => address)).toEqual(["127.0.0.1", "192.0.2.1"]);
});
