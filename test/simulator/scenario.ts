import fc from "fast-check";

/** Each list begins with the tamest choice, which is what a failure shrinks to. */
const one = (...choices) => fc.constantFrom(...choices);
const record = (fields) => fc.record(fields, { noNullPrototype: true });

const lane = record({
  max_size: one("1GiB", "64KiB", "16KiB", "4KiB"),
  when_full: one("block", "block", "drop_oldest"),
});

const trap = record({
  effect: one("kill", "kill", "kill", "cut", "cut", "cut", "cut", "EIO", "EIO", "ENOSPC", "stop"),
  // "work" is any call once the engine has started. The others also hit its recovery.
  at: one("work", "work", "any", "any", "any", "sync", "sync", "syncDir", "write", "entry", "read"),
  folder: one("", "", "log", "log", "state", "schemas", "queue"),
  skip: one(0, 0, 0, 1, 1, 2, 3, 4, 6, 9, 14, 22),
  calls: one(1, 1, 2, 3, 12),
});

const host = one("robot", "robot", "server");
const traps = fc.array(trap, { minLength: 1, maxLength: 8 });

const load = {
  count: one(1, 1, 2, 3, 6),
  // Spread takes each Record to another topic, so that one commit spans the lanes.
  topic: one("/a", "/b", "/dc/alerts", "/maps", "spread", "spread"),
  bytes: one(0, 0, 40, 700, 700, 3000),
};

const command = (weight, type, fields = {}) => ({
  weight,
  arbitrary: record({ type: fc.constant(type), ...fields, pauseMs: one(0, 2, 8, 30, 150, 1500) }),
});

/** Chance alone seldom ends a process right at a sync, and then cuts the power after its restart. */
const ambush = {
  aim: one(
    { folder: "log", at: "sync", kind: "json", topic: "spread" },
    { folder: "log", at: "syncDir", kind: "json", topic: "spread" },
    { folder: "state", at: "sync", kind: "filtered", topic: "/a" },
    { folder: "schemas", at: "syncDir", kind: "cdr", topic: "/a" },
    { folder: "queue", at: "syncDir", kind: "json", topic: "/maps" },
  ),
  effects: one(["kill"], ["kill"], ["EIO", "kill"], ["EIO", "stop"]),
  calls: one(1, 2, 12),
  cutAfterMs: one(10, 25, 60),
  // Records that are delivered before the cut cannot show what the cut has taken.
  storeDownMs: one(0, 300),
};

const commands = fc.oneof(
  command(3, "ambush", ambush),
  command(1, "giveUp"),
  command(6, "emit", load),
  command(4, "sense", load),
  command(6, "feed", {
    ...load,
    kind: one("json", "cdr", "cdr", "filtered"),
    isAwaited: one(true, true, false),
  }),
  command(10, "trap", { host, traps }),
  command(3, "end", { host, how: one("kill", "cut", "cut", "cut", "stop") }),
  command(1, "fill", { host, freeBytes: one(0, 3000, 20_000), forMs: one(50, 3000) }),
  command(1, "jump", { host, to: one("1970", "back", "today") }),
  command(2, "outage", { store: one(0, 1, 2), forMs: one(5, 300, 20_000) }),
  command(2, "mishap", {
    effect: one("cut", "drop", "delay"),
    skip: fc.nat(6),
    delayMs: one(300, 1500, 9000),
  }),
  command(1, "hold", { moves: fc.boolean() }),
  command(1, "upload"),
);

/** `seed` decides all that the commands leave open: latencies, torn sectors, split packets. */
export const scenarios = record({
  seed: fc.noShrink(fc.noBias(fc.integer())),
  hasServer: fc.boolean(),
  hasSecondStore: fc.boolean(),
  hasFiles: one(false, false, true),
  hasRejects: one(false, false, false, true),
  /** Which store is unavailable at the end, while live Records fill its backlog. */
  unavailable: one(undefined, undefined, "file", "table"),
  lanes: record({ default: lane, alerts: lane, bulk: lane, server: lane }),
  /** The robot's. The smallest turns over, and so does any on a disk that fills. */
  history: one(undefined, undefined, { max_size: "1GiB" }, { max_size: "64KiB", max_age: "20s" }),
  compression: one("auto", "auto", "none", "gzip"),
  /** The robot speaks only version 1 of the extension, as a released one does. */
  isOlderRobot: one(false, false, false, true),
  window: one(32, 1),
  commands: fc.array(commands, { maxLength: 60, size: "max" }),
});
