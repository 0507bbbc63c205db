import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { Subject } from "rxjs";
import { afterEach, describe, expect, test, vi } from "vitest";
import { installedMsgDirs, openDefinitions } from "../../src/formats/msg/definitions.js";
import { settingsOfNode, settingsOfThisComputer } from "../../src/protocols/ros/dds/environment.js";
import { TwinFinder } from "../../src/protocols/ros/local.js";
import { defaultDomainOf } from "../../src/protocols/ros/open-transport.js";
import { definitionIn } from "../../src/protocols/ros/type-description.js";
import { GlobCover } from "../../src/protocols/ros/zenoh/glob-cover.js";
import { intersects } from "../../src/protocols/zenoh/tcp-session.js";
import { holdUntil } from "../../src/streams/samples.js";
import { scratch } from "../support/files.js";

afterEach(() => vi.unstubAllEnvs());

describe("a glob's cover on Zenoh", () => {
  const name = fc
    .array(fc.stringMatching(/^[ab_+]{1,3}$/), { minLength: 1, maxLength: 3 })
    .map((parts) => `/${parts.join("/")}`);
  const matchesIn = (keyExprs, topic) =>
    keyExprs.filter((keyExpr) => intersects(keyExpr, `0${topic}/p::msg::dds_::T_/hash`)).length;

  test("has no excluded topic, each wanted one once, and any unseen one with ROS's characters", () => {
    fc.assert(
      fc.property(
        fc.uniqueArray(name, { minLength: 3, maxLength: 7 }),
        ([unseen, wanted, ...heavy]) => {
          const cover = new GlobCover(0, { name: "/**" });
          cover.include(wanted);
          for (const topic of heavy) cover.exclude(topic, true);
          const keyExprs = cover.keyExprs();
          expect([wanted, ...heavy].map((topic) => matchesIn(keyExprs, topic))).toEqual([
            1,
            ...heavy.map(() => 0),
          ]);
          if (!unseen.includes("+")) expect(matchesIn(keyExprs, unseen)).toBe(1);
        },
      ),
      { numRuns: 60 },
    );
  });

  test("stays bounded under many heavy topics, and still has the wanted ones beside them", () => {
    const cover = new GlobCover(0, { name: "/**" });
    const cameras = Array.from({ length: 30 }, (_, index) => `/camera_${index}/color`);
    for (const camera of cameras) cover.exclude(`${camera}/image_raw`, true);
    for (const camera of cameras) cover.include(`${camera}/camera_info`);
    const keyExprs = cover.keyExprs();
    expect(keyExprs.length).toBeLessThan(4500);
    for (const camera of cameras) {
      expect([
        matchesIn(keyExprs, `${camera}/image_raw`),
        matchesIn(keyExprs, `${camera}/camera_info`),
      ]).toEqual([0, 1]);
    }
  });
});

test("a message on both transports is a twin once, and other publishers' messages are not", () => {
  const twins = new TwinFinder();
  const isTwin = (side, text, time = 0n) =>
    twins.isTwin({ topic: "/a", payload: Buffer.from(`head${text}`), time }, side);
  const found = [
    isTwin(0, "a\0\0"),
    isTwin(0, "a"),
    isTwin(1, "b"),
    isTwin(1, "a"),
    isTwin(1, "a"),
    isTwin(1, "a"),
  ];
  expect([...found, isTwin(0, "b", 11n * 10n ** 9n)]).toEqual([
    false,
    false,
    false,
    true,
    true,
    false,
    false,
  ]);
});

test("holdUntil passes every sample once, and keeps each topic's order", async () => {
  const steps = fc.array(fc.record({ topic: fc.nat(2), releases: fc.boolean() }), {
    maxLength: 40,
  });
  await fc.assert(
    fc.asyncProperty(steps, fc.integer({ min: 1, max: 8 }), async (script, items) => {
      const [samples, passed, releases] = [new Subject(), [], []];
      const waits = [0, 1].map(() => new Promise((resolve) => releases.push(resolve)));
      for (const [topic, wait] of waits.entries())
        void wait.then(() => waits.fill(undefined, topic, topic + 1));
      samples
        .pipe(holdUntil(({ topic }) => waits[topic], { items, bytes: 99 }))
        .subscribe(({ topic, payload }) => passed.push([topic, payload[0]]));
      const borrowed = Buffer.alloc(1);
      for (const [index, { topic, releases: isReleased }] of script.entries()) {
        samples.next({ topic, payload: borrowed.fill(index) });
        expect(index + 1 - passed.length).toBeLessThan(items);
        if (isReleased) await releases[topic]?.();
      }
      samples.complete();
      const byTopic = (pairs) => pairs.toSorted(([a], [b]) => a - b);
      expect(byTopic(passed)).toEqual(byTopic(script.map(({ topic }, index) => [topic, index])));
    }),
  );
});

describe("the environment", () => {
  test("gives the domain, unless a router is named", () => {
    vi.stubEnv("ROS_DOMAIN_ID", " 12 ");
    expect(["local", "dds", "tcp/a:1"].map(defaultDomainOf)).toEqual([12, 12, 0]);
    vi.stubEnv("ROS_DOMAIN_ID", "twelve");
    expect(() => defaultDomainOf("dds")).toThrow('ROS_DOMAIN_ID is "twelve"');
  });

  test("gives Discovery Servers as robots write them", () => {
    vi.stubEnv("ROS_DISCOVERY_SERVER", ";192.168.1.9:11888; UDPv4:[10.0.0.1]:11811;robot.local;");
    const servers = [
      { host: "192.168.1.9", port: 11888 },
      { host: "10.0.0.1", port: 11811 },
      { host: "robot.local", port: 11811 },
    ];
    expect(settingsOfNode(0)).toMatchObject({ reach: "unicast", servers });
    expect(settingsOfThisComputer(0).reach).toBe("loopback");
    vi.stubEnv("ROS_DISCOVERY_SERVER", "TCPv4:[10.0.0.1]:42100");
    expect(() => settingsOfNode(0)).toThrow(/ROS_DISCOVERY_SERVER has "TCPv4.*UDP/);
  });

  test("gives the installed definitions, with those of actions", () => {
    const prefix = scratch();
    mkdirSync(join(prefix, "share/test_msgs/action"), { recursive: true });
    const action = "#goal\r\nint32 order\r\n---\r\nint32[] sequence\r\n---\r\nint32[] sequence\r\n";
    writeFileSync(join(prefix, "share/test_msgs/action/Fibonacci.action"), action);
    vi.stubEnv("AMENT_PREFIX_PATH", `${join(prefix, "absent")}:${prefix}`);
    const schema = openDefinitions(installedMsgDirs()).schemaFor(
      "test_msgs/action/Fibonacci_FeedbackMessage",
    );
    // As Jazzy's own Fibonacci.json has it.
    expect(schema.typeHash).toBe(
      "RIHS01_37487bae8cea358366b97003c1ef1ca7ce7c08df36f9e8cca496624226aee64e",
    );
  });
});

test("a node's answer is used only if it has the hash, and its description replaces a text that does not", () => {
  const type = "std_msgs/msg/String";
  const { typeHash } = openDefinitions([]).schemaFor(type);
  const answer = (type_id, raw_file_contents) => {
    const fields = [
      { name: "data", type: { type_id, capacity: 0n, string_capacity: 0n, nested_type_name: "" } },
    ];
    const type_description = {
      type_description: { type_name: type, fields },
      referenced_type_descriptions: [],
    };
    const type_sources = [{ type_name: type, encoding: "msg", raw_file_contents }];
    return definitionIn({ successful: true, type_description, type_sources }, { type, typeHash });
  };
  expect([
    answer(17, "string data # why").text,
    answer(17, "int8 data").text,
    answer(17, "?").text,
  ]).toEqual(["string data # why", "string data", "string data"]);
  expect(() => answer(2, "int8 data")).toThrow("its answer has the hash");
  expect(() => answer(12, "?")).toThrow("no .msg file can have");
});
