import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { endpointIn, participantPayload } from "../../src/protocols/rtps/announcements.js";
import { LEASE_MS, PEERS_MAX } from "../../src/protocols/rtps/discovery.js";
import * as wire from "../../src/protocols/rtps/wire.js";
import { HELD_BYTES_MAX } from "../../src/protocols/rtps/writer-proxy.js";
import { USUAL_QOS } from "../../src/record/qos.js";
import { Random } from "../fuzz/mutate.js";
import { range } from "../support/basics.js";
import { payloadOf, TOPIC, World } from "./world.js";

const hex = (text) => Buffer.from(text.replaceAll(/\s/g, ""), "hex");
const sequencesOf = ({ samples }) => samples.map(({ sequence }) => sequence);
const sizes = fc.array(
  fc.oneof(fc.integer({ min: 1, max: 30 }), fc.integer({ min: 300, max: 9000 })),
  { minLength: 1, maxLength: 25 },
);
const WRITER = { reader: 0, writer: 0x103 };

function badNetwork(seed) {
  const random = new Random(seed);
  return () => range(random.oneIn(8) ? 0 : random.oneIn(8) ? 2 : 1).map(() => 1 + random.below(12));
}

/** Sends submessages as if they were the writer's. */
function inject({ writer, reader }, ...submessages) {
  reader.participant.receive(
    Buffer.concat([wire.headerOf(writer.participant.prefix, 0), ...submessages]),
    writer.address,
  );
}

const sample = (sequence, payload = payloadOf(1, 0)) =>
  wire.data(WRITER, { sequence, sourceTime: 0n, payload });

describe("on a network that loses, doubles and reorders datagrams", () => {
  test("a reliable reader gets every sample once, whole and in order", () => {
    fc.assert(
      fc.property(sizes, fc.nat(), fc.boolean(), (words, seed, isLocal) => {
        const world = new World();
        const { writer, reader } = world.pair({}, { isLocal });
        world.delaysOf = badNetwork(seed);
        for (const [index, count] of words.entries()) {
          writer.participant.write(1, { payload: payloadOf(count, index) });
          world.run(4);
        }
        for (let waits = 0; waits < 200 && reader.samples.length < words.length; waits++)
          world.run(100);
        expect(
          reader.samples.map(({ payload }, index) =>
            payload.equals(payloadOf(words[index], index)),
          ),
        ).toEqual(words.map(() => true));
        expect(reader.participant.heldBytes).toBe(0);
      }),
      { numRuns: 30 },
    );
  });

  test("a late reader knows every latched sample as history, however large that is", () => {
    fc.assert(
      fc.property(sizes, fc.nat(), (words, seed) => {
        const world = new World();
        const [writer, reader] = [world.add(), world.add()];
        const qos = { ...USUAL_QOS, durability: "transient_local", depth: words.length };
        writer.participant.addWriter(1, { ...TOPIC, qos });
        for (const [index, count] of words.entries())
          writer.participant.write(1, { payload: payloadOf(count, index) });
        world.run(500);
        world.delaysOf = badNetwork(seed);
        reader.participant.subscribe(1, { ...TOPIC, wantsHistory: true });
        for (let waits = 0; waits < 200 && reader.samples.length < words.length; waits++)
          world.run(100);
        expect(reader.samples.map(({ historyLength }) => historyLength)).toEqual(
          words.map(() => words.length),
        );
      }),
      { numRuns: 30 },
    );
  });

  test("a best-effort reader gets only whole samples, in order", () => {
    fc.assert(
      fc.property(sizes, fc.nat(), (words, seed) => {
        const world = new World();
        const { writer, reader } = world.pair({ reliability: "best_effort" });
        world.delaysOf = badNetwork(seed);
        for (const [index, count] of words.entries())
          writer.participant.write(1, { payload: payloadOf(count, index) });
        world.run(11_000, 50);
        expect(sequencesOf(reader)).toEqual(
          [...new Set(sequencesOf(reader))].sort((a, b) => a - b),
        );
        expect(
          reader.samples.every(({ payload, sequence }) =>
            payload.equals(payloadOf(words[sequence - 1], sequence - 1)),
          ),
        ).toBe(true);
        expect(reader.participant.heldBytes).toBe(0);
      }),
      { numRuns: 20 },
    );
  });
});

describe("a number that never comes", () => {
  test("is no loss when the sample was meant for another reader", () => {
    const world = new World();
    const { writer, reader } = world.pair();
    for (const to of [undefined, [], [], undefined])
      writer.participant.write(1, { payload: payloadOf(1, 0), to });
    world.run(100);
    expect(reader.samples).toMatchObject([
      { sequence: 1, skipped: 0 },
      { sequence: 4, skipped: 2 },
    ]);
  });

  test("is a loss when we had asked for it, however many there are", () => {
    const pair = new World().pair();
    inject(
      pair,
      sample(1),
      sample(4),
      wire.gap(WRITER, 2, 4),
      wire.heartbeat(WRITER, 2 ** 50, 2 ** 50),
      sample(2 ** 50),
    );
    expect(pair.reader.samples.map(({ sequence, skipped }) => [sequence, skipped])).toEqual([
      [1, 0],
      [4, 0],
      [2 ** 50, 0],
    ]);
  });

  test("is a loss after we were frozen, though the writer calls it irrelevant", () => {
    const world = new World();
    const pair = world.pair();
    pair.reader.isFrozen = true;
    world.run(2 * LEASE_MS, 100);
    inject(pair, wire.gap(WRITER, 1, 3), sample(3));
    expect(pair.reader.samples).toMatchObject([{ sequence: 3, skipped: 0 }]);
  });
});

describe("discovery", () => {
  test("forgets a participant that is silent for its lease, and finds it again with its latched samples", () => {
    const world = new World();
    const { writer, reader } = world.pair({ durability: "transient_local", depth: 1 });
    writer.isFrozen = true;
    world.run(2 * LEASE_MS, 50);
    expect(reader.endpoints.size).toBe(0);
    for (const number of [1, 2]) writer.participant.write(1, { payload: payloadOf(1, number) });
    writer.isFrozen = false;
    world.run(1000);
    expect(sequencesOf(reader).at(-1)).toBe(2);
  });

  test("a participant that was frozen does not take the others for gone", () => {
    const world = new World();
    const { writer, reader } = world.pair();
    const [known] = reader.endpoints;
    reader.isFrozen = true;
    world.run(5 * LEASE_MS, 50);
    reader.isFrozen = false;
    world.run(1000);
    writer.participant.write(1, { payload: payloadOf(1, 0) });
    world.run(100);
    expect([[...reader.endpoints][0] === known, sequencesOf(reader)]).toEqual([true, [1]]);
  });

  test("a departure is seen at once, and a later participant hears only of what is left", () => {
    const world = new World();
    const { writer, reader } = world.pair();
    writer.participant.addWriter(2, { ...TOPIC, topic: "rt/b", qos: USUAL_QOS });
    writer.participant.remove(1);
    const late = world.add();
    world.run(400);
    const topicsOf = ({ endpoints }) =>
      [...endpoints].filter(({ data }) => data.isWriter).map(({ data }) => data.topic);
    expect([topicsOf(reader), topicsOf(late)]).toEqual([["rt/b"], ["rt/b"]]);
    writer.participant.close();
    writer.isFrozen = true;
    world.run(400);
    expect(topicsOf(reader)).toEqual([]);
  });

  test("is bounded, and says so; and it names participants that use DDS Security", () => {
    const { participant } = new World().add();
    for (const index of range(PEERS_MAX + 5)) {
      const prefix = `${index + 1}`.padStart(24, "0");
      const plain = participantPayload({
        prefix,
        vendor: 1,
        leaseMs: 9000,
        discoveryLocators: [],
        dataLocators: [],
      });
      const payload = Buffer.concat([
        plain.subarray(0, 4),
        wire.parameter(0x1001, wire.u32(0)),
        plain.subarray(4),
      ]);
      const announcement = wire.data(
        { reader: 0, writer: wire.Entity.participantWriter },
        { sequence: 1, sourceTime: 0n, payload },
      );
      participant.receive(Buffer.concat([wire.headerOf(prefix, 1), announcement]), "10.0.0.9");
    }
    expect(participant.problems()).toMatchObject({ isOverLimit: true, secured: PEERS_MAX });
  });
});

describe("the wire", () => {
  test("big-endian submessages and announcements are read", () => {
    const pair = new World().pair();
    const time = hex("0900 0008 00000002 80000000");
    const data = hex("1504 001c 0000 0010 00000000 00000103 00000000 00000001 00000000 0000002a");
    inject(pair, time, data);
    expect(pair.reader.samples).toMatchObject([
      { sequence: 1, sourceTime: 2_500_000_000n, payload: hex("00000000 0000002a") },
    ]);
    const list =
      hex(`00020000 005a0010 ${"ab".repeat(16)} 00050008 00000003 72740000 00070008 00000002 54000000
      001d0004 00000001 00400008 00000000 00000005 00010000`);
    expect(endpointIn(list, true, () => 0)).toMatchObject({
      topic: "rt",
      type: "T",
      qos: { durability: "transient_local", depth: 5 },
    });
  });

  test("a malformed datagram costs only itself, from its fault on", () => {
    const pair = new World().pair();
    inject(pair, sample(1), sample(2).subarray(0, 30));
    inject(pair, hex("8001 0400 00000000"), sample(2));
    expect(sequencesOf(pair.reader)).toEqual([1, 2]);
  });

  test("a declared size is checked before anything is allocated, and held fragments are bounded", () => {
    const pair = new World().pair();
    const firstFragment = (sequence, length) => {
      const payload = { length, subarray: () => Buffer.alloc(1024) };
      return wire.dataFrag(
        WRITER,
        { sequence, sourceTime: 0n, payload },
        { first: 1, count: 1, fragmentBytes: 1024 },
      );
    };
    inject(pair, firstFragment(1, 2 ** 32 - 1));
    expect([pair.reader.participant.heldBytes, pair.reader.samples[0].size]).toEqual([
      0,
      2 ** 32 - 1,
    ]);
    for (const sequence of range(50, 2)) inject(pair, firstFragment(sequence, 60 * 2 ** 20));
    expect(pair.reader.participant.heldBytes).toBeLessThanOrEqual(HELD_BYTES_MAX);
  });
});
