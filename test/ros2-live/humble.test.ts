import { expect, test } from "vitest";
import { codecFor } from "../../src/formats/payload.js";
import { ros2LiveConfig } from "../../src/plugins/sources/ros2-live/config.js";
import { TypedTopics } from "../../src/plugins/sources/ros2-live/topics.js";
import { RosTypes } from "../../src/plugins/sources/ros2-live/types.js";
import { NO_TYPE_HASH } from "../../src/protocols/ros/names.js";
import { systemClock } from "../../src/support/clock.js";
import { scratch } from "../support/files.js";
import { sourceContext, writeMsg } from "./support.js";

const TYPE = "acme/msg/Level";

/** A topic without a type hash, whose `.msg` file can be rebuilt a minute later. */
function humbleTopic(text) {
  const dir = scratch();
  let nowMs = 0;
  const context = sourceContext({ clock: { ...systemClock, monotonicMs: () => nowMs } });
  const config = ros2LiveConfig.parse({ msg_dirs: [dir], topics: [{ name: "/level" }] });
  const types = new RosTypes(config, context);
  const rebuild = (changed) => {
    writeMsg(dir, TYPE, changed);
    nowMs += 60_000;
  };
  rebuild(text);
  const typed = { name: "/level", type: TYPE, typeHash: NO_TYPE_HASH };
  const topic = new TypedTopics({ config, context, types }).topicOf(typed);
  const read = (gid, ...bytes) => {
    const payload = Buffer.from([0, 1, 0, 0, ...bytes]);
    const { channel, fault } = topic.resolution({ payload, stamp: { gid } });
    return fault ? "parked" : codecFor(channel).decode(payload);
  };
  return { types, rebuild, read };
}

test("a rebuilt Humble node is read with its new definition, and one that still runs with the old", () => {
  const { rebuild, read } = humbleTopic("uint8 left\nuint8 right");
  expect(read("old", 1, 2)).toEqual({ left: 1, right: 2 });
  rebuild("uint8 right\nuint8 left");
  expect(read("new", 2, 1)).toEqual({ left: 1, right: 2 });
  expect(read("old", 1, 2)).toEqual({ left: 1, right: 2 });
});

test("Humble messages that fitted no definition are retried once the files have a new one", () => {
  const { types, rebuild, read } = humbleTopic("float64 level");
  expect(read("node", 7)).toBe("parked");
  rebuild("uint8 level");
  types.searchAgain();
  expect(types.foundLate.map(({ text }) => text.trim())).toEqual(["uint8 level"]);
  expect(read("node", 7)).toEqual({ level: 7 });
});
