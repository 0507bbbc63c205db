/** One message of every kind of field in ROS 1 and in protobuf, written by other people's encoders. */
import { parse } from "@foxglove/rosmsg";
import { MessageWriter } from "@foxglove/rosmsg-serialization";
import protobuf from "protobufjs";
import descriptor from "protobufjs/ext/descriptor.js";

const ROS1_DEFINITION = [
  "Header header\nbyte trim\nstring NOTE=a # b\nfloat64[] none\nCell[] cells\nduration lag\nEmpty[2] gaps\nuint8[] raw\nint64 big",
  "MSG: std_msgs/Header\nuint32 seq\ntime stamp\nstring frame_id",
  "MSG: acme/Cell\nfloat64 volts\nbool ok",
  "MSG: acme/Empty\n",
].join(`\n${"=".repeat(80)}\n`);

const cells = [
  { volts: 3.5, ok: true },
  { volts: -1, ok: false },
];

export const ROS1 = {
  topic: "/pack",
  time: 9n,
  encoding: "ros1",
  language: "ros1msg",
  type: "acme/Pack",
  definition: ROS1_DEFINITION,
  payload: new MessageWriter(parse(ROS1_DEFINITION)).writeMessage({
    header: { seq: 77, stamp: { sec: 5, nsec: 6 }, frame_id: "mapa" },
    ...{ trim: -3, none: [], cells, lag: { sec: 0, nsec: -250_000_000 }, gaps: [{}, {}] },
    ...{ raw: [1, 2, 3], big: -5n },
  }),
  data: {
    header: { stamp: { sec: 5, nanosec: 6 }, frame_id: "mapa" },
    ...{ trim: -3, none: [], cells, lag: { sec: -1, nanosec: 750_000_000 }, gaps: [{}, {}] },
    ...{ raw: "AQID", big: -5 },
  },
};

const { root } = protobuf.parse(
  `syntax = "proto3"; package acme;
  enum Mode { IDLE = 0; BUSY = 1; }
  message Node { sint64 big_id = 1; repeated float values = 2; repeated Node children = 3; Mode mode = 4;
    bytes raw = 5; string name = 6; Node next = 7; oneof either { int32 left = 8; bool right = 9; }
    map<string, int32> tags = 10; google.protobuf.Timestamp at = 11; }`,
  { keepCase: true },
);

root.addJSON(protobuf.common.get("google/protobuf/timestamp.proto").nested);

const blank = {
  big_id: 0,
  values: [],
  children: [],
  mode: 0,
  raw: "",
  name: "",
  next: null,
  left: null,
  right: null,
  tags: {},
  at: null,
};
const set = { big_id: -300, values: [0.5, 2], mode: 1, raw: "AQID", left: 0, tags: { a: 1 } };
const node = root.lookupType("acme.Node");

export const PROTOBUF = {
  topic: "/node",
  time: 9n,
  encoding: "protobuf",
  language: "protobuf",
  type: "acme.Node",
  definition: Buffer.from(
    descriptor.FileDescriptorSet.encode(root.resolveAll().toDescriptor("proto3")).finish(),
  ).toString("base64"),
  payload: node
    .encode(node.fromObject({ ...set, at: { seconds: 5, nanos: 6 }, children: [{ name: "ü" }] }))
    .finish(),
  data: { ...blank, ...set, at: { sec: 5, nanosec: 6 }, children: [{ ...blank, name: "ü" }] },
};
