import { nodesIn, nodesPayload, rosEndpointOf } from "../../../src/protocols/ros/dds/graph.js";
import { readMessage } from "../../../src/protocols/rtps/wire.js";
import { HELD_BYTES_MAX } from "../../../src/protocols/rtps/writer-proxy.js";
import { payloadOf, World } from "../../rtps/world.js";
import { mutateBytes } from "../mutate.js";
import { attempt, hexes, type Target } from "../target.js";

const TOKENS = hexes(
  "00 01 06 07 08 09 0c 0e 12 13 15 16 80 ff 0100 ffff 00010000 ffffff7f ffffffff",
);

/** Two participants talk with losses, and some of their datagrams come a second time, changed. */
export const rtps: Target = () => {
  const own = { prefix: "ab".repeat(12), node: "/a/b", readers: ["cd".repeat(16)], writers: [] };
  return (random) => {
    const world = new World();
    let isAccepted = true;
    world.delaysOf = (bytes) => {
      if (random.oneIn(4) && world.members.length === 2) {
        const changed = mutateBytes(random, bytes, TOKENS);
        const { participant } = random.pick(world.members);
        isAccepted =
          attempt(() => readMessage(changed, participant.prefix, () => {}), RangeError).length > 0;
        pending.push(() => participant.receive(changed, "10.0.0.1"));
      }
      return random.oneIn(10) ? [] : [1];
    };
    const pending = [];
    const run = world.run.bind(world);
    world.run = (durationMs) => {
      for (let step = 0; step < 6; step++) {
        run(durationMs / 6, durationMs / 12);
        for (const receive of pending.splice(0)) receive();
      }
    };
    const { writer, reader } = world.pair(
      random.pick([{}, { reliability: "best_effort" }, { durability: "transient_local" }]),
    );
    for (const words of [2, 700, 2])
      writer.participant.write(1, {
        payload: payloadOf(words, 0),
        to: random.oneIn(4) ? [] : undefined,
      });
    world.run(240);
    for (const { data } of reader.endpoints) rosEndpointOf(data);
    nodesIn(mutateBytes(random, nodesPayload(own, false)), random.oneIn(4));
    const { heldBytes } = reader.participant;
    if (heldBytes < 0 || heldBytes > HELD_BYTES_MAX) throw new Error(`${heldBytes} bytes are held`);
    return isAccepted;
  };
};
