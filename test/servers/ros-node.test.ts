import { describe, expect, it, onTestFinished } from "vitest";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { openTransport } from "../../src/protocols/ros/open-transport.js";
import { serveTrigger } from "../../src/protocols/ros/services.js";
import { USUAL_QOS } from "../../src/record/qos.js";
import { until } from "../support/basics.js";
import { newDomain, shared, startPeer } from "./zenoh-rig.js";

const schema = openDefinitions([]).schemaFor("std_msgs/msg/String");
const encode = encoderFor(schema);
const advertise = (node, name, qos) =>
  node.advertise({ name, type: schema.name, typeHash: schema.typeHash }, { ...USUAL_QOS, ...qos });
const TRIGGER_HASH = "RIHS01_eeff2cd6fa5ad9d27cdf4dec64818317839b62f212a91e6b5304b634b2062c5f";

describe.each(["tcp", "ws"])("a ROS node over %s", (transport) => {
  async function setUp() {
    const [domain, peer] = [newDomain(), startPeer()];
    const node = await openTransport(shared[transport], { node: "/fleet/dc", domain });
    onTestFinished(() => node.close());
    return { domain, peer, node };
  }

  it("publishes what the SDK lists and decodes, until the publisher is closed", async () => {
    const { domain, peer, node } = await setUp();
    const topic = "/dc/chatter";
    const publisher = advertise(node, topic, { reliability: "best_effort", depth: 5 });
    const publishers = [
      { node_name: "dc", node_namespace: "/fleet", topic_type: schema.name, qos: "2::,5:,:,:,," },
    ];
    await until(async () =>
      expect(await peer("sdk_topic", { domain, topic })).toMatchObject({ publishers }),
    );
    await peer("sdk_subscribe", { domain, topic });
    await until(async () => {
      await publisher.publish(encode({ data: "grüß" }));
      expect(await peer("received")).toContain("grüß");
    });
    publisher.close();
    await until(async () =>
      expect(await peer("sdk_topic", { domain, topic })).toMatchObject({ publishers: [] }),
    );
  });

  it("gives a late subscriber the last samples of a latched topic, each once", async () => {
    const { domain, peer, node } = await setUp();
    const qos = { durability: "transient_local", depth: 2 };
    const publisher = advertise(node, "/map", qos);
    for (const data of ["a", "b", "c"]) await publisher.publish(encode({ data }));
    await node.flush();
    await peer("subscribe", {
      key: `${domain}/map/std_msgs::msg::dds_::String_/${schema.typeHash}`,
      history: true,
    });
    const sequences = async () =>
      (await peer("received")).map(({ attachment }) =>
        Buffer.from(attachment, "hex").readInt32LE(),
      );
    await until(async () => expect(await sequences()).toEqual([2, 3]));
    await publisher.publish(encode({ data: "d" }));
    await until(async () => expect(await sequences()).toEqual([2, 3, 4]));
  });

  it("serves a Trigger to the SDK's client, and answers a thrown error as a failure", async () => {
    const { domain, peer, node } = await setUp();
    serveTrigger(node, "/flush", async () => ({ success: true, message: "ok" }));
    const stop = serveTrigger(node, "/broken", () => {
      throw new Error("no disk");
    });
    const call = (name) => peer("sdk_trigger", { domain, name, hash: TRIGGER_HASH });
    expect(await call("/flush")).toEqual({ success: true, message: "ok" });
    expect(await call("/broken")).toEqual({ success: false, message: "no disk" });
    expect(await peer("sdk_services", { domain })).toContainEqual([
      "/flush",
      ["std_srvs/srv/Trigger"],
    ]);
    stop();
    await until(async () =>
      expect(await peer("tokens", { key: `@ros2_lv/${domain}/*/*/*/SS/**` })).toHaveLength(1),
    );
  });

  it("is heard by Humble nodes, whose keys have no hash, and answers them", async () => {
    const { domain, peer, node } = await setUp();
    const hash = "TypeHashNotSupported";
    const publisher = advertise(node, "/map", { durability: "transient_local", depth: 1 });
    await publisher.publish(encode({ data: "cached" }));
    serveTrigger(node, "/flush", () => ({ success: true, message: "ok" }));
    const typed = `std_msgs::msg::dds_::String_/${hash}`;
    await peer("subscribe", { key: `${domain}/map/${typed}`, history: true });
    await until(async () => expect(await peer("received")).toHaveLength(1));
    await peer("token", {
      key: `@ros2_lv/${domain}/ab/0/1/MS/%/%/humble/%map/${typed}/:1:,1:,:,:,,`,
    });
    await until(() => expect(node.graph()).toHaveLength(1));
    await publisher.publish(encode({ data: "live" }));
    await until(async () => expect(await peer("received")).toHaveLength(2));
    expect(await peer("sdk_trigger", { domain, name: "/flush", hash })).toEqual({
      success: true,
      message: "ok",
    });
  });

  it("repeats a request's number and GID, and is not set off by a plain query", async () => {
    const { domain, peer, node } = await setUp();
    let calls = 0;
    serveTrigger(node, "/flush", () => ({ success: ++calls > 0, message: "ok" }));
    const selector = `${domain}/flush/std_srvs::srv::dds_::Trigger_/${TRIGGER_HASH}`;
    await until(async () =>
      expect(await peer("query", { selector })).toEqual([expect.stringContaining("attachment")]),
    );
    const [number, gid] = ["0700000000000000", `10${"5a".repeat(16)}`];
    const replies = await peer("query", {
      selector,
      payload: "0001000000",
      attachment: `${number}${"00".repeat(8)}${gid}`,
    });
    const attachment = expect.stringMatching(`^${number}(?!0{16}).{16}${gid}$`);
    expect(replies).toEqual([
      { key: selector, payload: "0001000001000000030000006f6b00", attachment },
    ]);
    expect(calls).toBe(1);
  });
});
