import fc from "fast-check";
import { expect, test } from "vitest";
import {
  buffersOf,
  forEachSample,
  LARGE_BYTES,
  SamplePacker,
} from "../../src/protocols/rtps/sample-pack.js";

const count = fc.integer({ min: 0, max: 2 ** 52 });
const time = fc.bigInt({ min: 0n, max: 2n ** 63n - 1n });
const sample = fc.record({
  ...{ id: count, writerHandle: count, sequence: count, skipped: count, historyLength: count },
  ...{ size: count, time, sourceTime: time },
  related: fc.option(fc.record({ guid: fc.string(), sequence: count }), { nil: undefined }),
  payload: fc
    .tuple(fc.constantFrom(0, 1, 333, LARGE_BYTES, 100_000), fc.nat(255), fc.nat(1))
    .map(([size, byte, offset]) =>
      Buffer.allocUnsafeSlow(size + offset)
        .fill(byte)
        .subarray(offset),
    ),
});

test("samples cross to another thread as they were", () => {
  const packer = new SamplePacker();
  const plain = (one) => ({ ...one, payload: Buffer.from(one.payload).toString("latin1") });
  fc.assert(
    fc.property(fc.array(sample, { minLength: 1, maxLength: 8 }), (samples) => {
      const sent = samples.map(plain);
      for (const one of samples) packer.add(one.id, one.writerHandle, one.time, one);
      const pack = packer.take();
      const received = [];
      forEachSample(structuredClone(pack, { transfer: buffersOf(pack) }), (one) =>
        received.push(plain(one)),
      );
      expect(received).toEqual(sent);
      expect(packer.take()).toBeUndefined();
    }),
  );
});
