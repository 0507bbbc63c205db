import fc from "fast-check";
import { expect, test } from "vitest";
import { UsualPublishers } from "../../src/plugins/sources/ros2-live/topics.js";
import { attributesJson } from "../../src/record/record.js";

const general = {
  topic: "/t",
  encoding: "cdr",
  attrs: { topic: "/t" },
  attrNames: ["ros2.seq", "ros2.gid", "ros2.source_time"],
};

test("attributes are the same text, whether the channel or the Record has the publisher's id", () => {
  const turns = fc.array(fc.tuple(fc.constantFrom("aa", "bb"), fc.integer({ min: 1, max: 150 })));
  const property = fc.property(turns, (list) => {
    const usual = new UsualPublishers();
    for (const gid of list.flatMap(([gid, count]) => Array(count).fill(gid))) {
      const own = usual.channelFor(general, gid);
      const record = { channel: own ?? general, attrValues: ["1", own ? null : gid, "2"] };
      const json = `{"topic":"/t","ros2.seq":"1","ros2.gid":"${gid}","ros2.source_time":"2"}`;
      if (attributesJson(record) !== json) return false;
    }
    return true;
  });
  fc.assert(property);
});

test("a steady publisher keeps its channel when another speaks now and then", () => {
  const usual = new UsualPublishers();
  const channels = new Set();
  for (let n = 1; n < 1000; n++) channels.add(usual.channelFor(general, n % 200 ? "aa" : "bb"));
  expect([...channels].map((channel) => channel?.attrs["ros2.gid"])).toEqual([undefined, "aa"]);
});
