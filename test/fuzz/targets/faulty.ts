/** Parsers that go wrong on their second input, to show that the fuzzer notices. */
import { BadRecordError } from "../../../src/support/errors.js";
import { attempt } from "../target.js";

function second(fail: () => unknown) {
  let calls = 0;
  return () => async () => {
    if (++calls === 2) await fail();
    return true;
  };
}

const kept = [];

export const spins = second(() => {
  for (;;);
});
export const waits = second(() => new Promise(() => {}));
export const hoards = second(() => {
  for (;;) kept.push(Buffer.alloc(2 ** 20, 1));
});
export const reserves = second(() => kept.push(Buffer.alloc(2 ** 30)));
export const stumbles = second(() =>
  attempt(() => {
    try {
      return kept[0].length;
    } catch (error) {
      throw new BadRecordError(error.message);
    }
  }),
);
