import { describe, expect, it } from "vitest";
import { latchingOf } from "../../src/protocols/ros/player.js";
import { parseAttachment } from "../../src/protocols/ros/zenoh/attachment.js";
import { parseDataKey, topicKeyExpr } from "../../src/protocols/ros/zenoh/keys.js";
import { parseToken } from "../../src/protocols/ros/zenoh/tokens.js";
import { cli } from "../support/cli.js";
import { freePort } from "../support/network.js";

describe("rmw_zenoh's names", () => {
  it.each([
    ["/imu", "3/imu/*/*"],
    ["/*/cam*", "3/*/cam$*/*/*"],
    ["/**", "3/*/*/**"],
    ["/robot/**/imu", "3/robot/*/*/**"],
  ])("subscribe to %s as %s", (pattern, keyExpr) => {
    expect(topicKeyExpr(3, pattern)).toBe(keyExpr);
  });

  it("give the topic, type and hash of a data key, and nothing for other keys", () => {
    const key = "0/a/b/pkg::msg::dds_::My_Type_/RIHS01_00";
    expect(parseDataKey(key)).toEqual({
      name: "/a/b",
      type: "pkg/msg/My_Type",
      typeHash: "RIHS01_00",
    });
    const others = [`${key}/_buf_cpu`, "0/a/b/c", "0/pkg::msg::dds_::T_/h", ""];
    expect(others.map(parseDataKey)).toEqual(others.map(() => undefined));
  });

  it("read a token with default QoS values and a further chunk", () => {
    const token =
      "@ros2_lv/7/ab/0/4/MP/%/%ns/node/%a%b/p::msg::dds_::T_/RIHS01_00/2:1:,:,:,:,,/backends:cpu";
    const qos = {
      reliability: "best_effort",
      durability: "transient_local",
      history: "keep_last",
      depth: 42,
    };
    const endpoint = {
      kind: "publisher",
      name: "/a/b",
      type: "p/msg/T",
      typeHash: "RIHS01_00",
      qos,
    };
    expect(parseToken(token)).toMatchObject({ domain: 7, nodeName: "/ns/node", endpoint });
    expect(parseToken(token.replace("%a%b", "%a%%b"))).toBeUndefined();
    expect(parseToken("@ros2_lv/7/ab/0/4/MP/%/%/node")).toBeUndefined();
  });

  it("take an attachment with a negative number for no attachment", () => {
    const attachment = (number) =>
      Buffer.from(`${number}${"00".repeat(8)}10${"ab".repeat(16)}`, "hex");
    expect(parseAttachment(attachment("0100000001000000")).sequence).toBe(2 ** 32 + 1);
    expect(parseAttachment(attachment("ff".repeat(8)))).toBeUndefined();
  });
});

describe("a played topic", () => {
  const profile = (durability, depth = 0) => `- depth: ${depth}\n  durability: ${durability}\n`;

  it.each([
    [
      "/map",
      profile(1) + profile("transient_local", 5),
      { durability: "transient_local", depth: 6 },
    ],
    ["/map", profile(1) + profile(2), {}],
    ["/map", "[]", {}],
    ["/tf_static", undefined, { durability: "transient_local", depth: 1000 }],
  ])("%s with the profiles %j is %j", (topic, qosProfiles, qos) => {
    expect(latchingOf({ topic, qosProfiles })).toEqual(qos);
  });
});

describe("topics without a router", () => {
  it("names the endpoint and the likely causes", async () => {
    const endpoint = `tcp/127.0.0.1:${await freePort()}`;
    const { code, stdout, stderr } = await cli(["topics", "--endpoint", endpoint]);
    expect([code, stdout]).toEqual([1, ""]);
    expect(stderr).toMatch(new RegExp(`no Zenoh router at ${endpoint}.*rmw_zenohd.*DDS`, "s"));
  });

  it("refuses a faulty endpoint or domain", async () => {
    const endpoint = `tcp/127.0.0.1:${await freePort()}`;
    for (const args of [
      ["--endpoint", "udp/x"],
      ["--endpoint", endpoint, "--domain", "-1"],
    ]) {
      expect(await cli(["topics", ...args])).toMatchObject({
        code: 2,
        stderr: expect.stringContaining(args.at(-2)),
      });
    }
  });
});
