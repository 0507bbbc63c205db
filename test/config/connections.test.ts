import { join } from "node:path";
import { expect, test } from "vitest";
import { createEngine } from "../../src/index.js";
import { address } from "../../src/plugins/api/endpoint.js";
import { messageOf } from "../../src/support/errors.js";
import { scratch } from "../support/files.js";
import { started } from "../support/rig.js";

test.each([
  [24225, "127.0.0.1", 24225],
  ["24225", "127.0.0.1", 24225],
  [":24225", "127.0.0.1", 24225],
  ["ingest.test", "ingest.test", 24224],
  [" TCP://10.0.0.1:5 ", "10.0.0.1", 5],
  ["[::1]", "::1", 24224],
  ["[fe80::1%eth0]:5", "fe80::1%eth0", 5],
])("the address %j is %s, port %i", (given, host, port) => {
  expect(address(24224).parse(given)).toEqual({ host, port });
});

test.each(["", ":", "a:", "a:0", "a:65536", 70_000, 1.5, -1, "1:2", "::1", "http://a:1", true])(
  "%j is not an address",
  (given) => expect(() => address(24224).parse(given)).toThrow("HOST:PORT"),
);

test("a host alone needs a usual port, and only a listener may ask for any port", () => {
  expect(() => address().parse("a")).toThrow("HOST:PORT");
  expect(address(8420, 0).parse(0)).toEqual({ host: "127.0.0.1", port: 0 });
});

const SERVERS = {
  forward: { address: "127.0.0.1:1" },
  kafka: { brokers: "127.0.0.1:1" },
  postgres: { user: "a", port: 1 },
  questdb: { url: "http://127.0.0.1:1" },
  http: { url: "http://127.0.0.1:1" },
  s3: { bucket: "b1", endpoint: "http://127.0.0.1:1", access_key_id: "a", secret_access_key: "b" },
};

const configOf = (kind, keys) => ({
  shipper: { data_dir: join(scratch(), "data") },
  destinations: [{ id: "out", kind, inputs: ["/**"], config: { ...SERVERS[kind], ...keys } }],
});

test.each(Object.keys(SERVERS))("the timeout of %s has the same bounds as all", async (kind) => {
  for (const timeout of [0, "30d"]) {
    await expect(createEngine(configOf(kind, { timeout }))).rejects.toThrow(
      "config.timeout: a timeout is above 0 and at most 1d",
    );
  }
});

test.each(["forward", "kafka"])("the tls of %s may be a switch from a variable", async (kind) => {
  for (const tls of ["true", "No"]) await createEngine(configOf(kind, { tls }));
  await expect(createEngine(configOf(kind, { tls: "ca.pem" }))).rejects.toThrow("config.tls");
});

test.each(["forward", "kafka"])("a key in place of a path of %s is not quoted", async (kind) => {
  for (const key of ["-----BEGIN PRIVATE KEY-----\nhunter2", "hunter2", "hunter2".repeat(99)]) {
    const tls = { cert_file: key, key_file: key };
    const { message } = await started(configOf(kind, { tls })).catch((error) => error);
    expect(message).toContain("config.tls.cert_file");
    expect(message).not.toContain("hunter2");
  }
});

test("a host whose addresses all fail is told with each cause", () => {
  const causes = ["connect ECONNREFUSED ::1:1", "connect ECONNREFUSED 127.0.0.1:1"];
  expect(messageOf(new AggregateError(causes.map(Error)))).toBe(causes.join(", "));
});
