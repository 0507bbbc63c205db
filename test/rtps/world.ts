/** Participants on a network that is only an array, with a clock that the test moves. */
import { RtpsParticipant } from "../../src/protocols/rtps/participant.js";
import { USUAL_QOS } from "../../src/record/qos.js";

export const TOPIC = { topic: "rt/a", type: "T", userData: "" };

export class World {
  nowMs = 1;
  /** For each datagram: the delays after which it arrives. None loses it, and two double it. */
  delaysOf = (_datagram) => [1];
  readonly members = [];
  #inFlight = [];

  /** Its address is 10.0.0.N, and it sees the others as other computers unless `isLocal`. */
  add({ isLocal = false } = {}) {
    const address = `10.0.0.${this.members.length + 1}`;
    const post = (bytes, to) => {
      for (const delay of this.delaysOf(bytes))
        this.#inFlight.push({ bytes, to, from: address, dueMs: this.nowMs + delay });
    };
    const network = {
      ...{ domain: 0, discoveryPort: 7410, dataPort: 7411, version: 0, servers: [] },
      isLocal: () => isLocal,
      mayReach: () => true,
      isNeighbour: () => true,
      addressFacing: () => address,
      send: (parts, to) => post(Buffer.concat(parts), to.address),
      sendToGroup: (messageFor) => {
        for (const other of this.members) post(messageFor(address), other.address);
      },
      probeTargets: () => [],
      openPort: async () => undefined,
    };
    const clock = {
      monotonicMs: () => this.nowMs,
      wallNs: () => BigInt(Math.floor(this.nowMs)) * 1_000_003n,
    };
    const member = {
      address,
      samples: [],
      endpoints: new Set(),
      isFrozen: false,
      participant: undefined,
    };
    member.participant = new RtpsParticipant(network, clock, {
      onEndpoint: (endpoint, alive) => member.endpoints[alive ? "add" : "delete"](endpoint),
      onOwnEndpoints: () => {},
      onSample: (_, sample) => member.samples.push(sample),
    });
    this.members.push(member);
    return member;
  }

  /** A writer and a reader of one topic, which have found each other. */
  pair(qos = {}, options = {}) {
    const [writer, reader] = [this.add(options), this.add(options)];
    writer.participant.addWriter(1, { ...TOPIC, qos: { ...USUAL_QOS, ...qos } });
    reader.participant.subscribe(1, { ...TOPIC, wantsHistory: true });
    this.run(500);
    return { writer, reader };
  }

  run(durationMs, stepMs = 2) {
    for (const endMs = this.nowMs + durationMs; this.nowMs < endMs; this.nowMs += stepMs) {
      const due = this.#inFlight
        .filter(({ dueMs }) => dueMs <= this.nowMs)
        .sort((a, b) => a.dueMs - b.dueMs);
      this.#inFlight = this.#inFlight.filter(({ dueMs }) => dueMs > this.nowMs);
      for (const { address, participant } of this.members.filter(({ isFrozen }) => !isFrozen)) {
        for (const { bytes, to, from } of due) if (to === address) participant.receive(bytes, from);
        participant.tick();
      }
    }
  }
}

/** Its bytes follow from its size and number, and it needs no padding. */
export const payloadOf = (words, number) =>
  Buffer.from(Array.from({ length: 4 * words }, (_, at) => (at * 7 + number) % 251));
