import { createHash } from "node:crypto";

/** Draws that depend only on the seed and the name. */
export function diceOf(seed, name) {
  let draws = 0;
  const int = (min, max) => {
    const hash = createHash("sha256").update(`${seed} ${name} ${draws++}`).digest();
    return min + (hash.readUInt32LE() % (max - min + 1));
  };
  /** Deals every card once before any comes again. */
  function deck(cards) {
    let left = [];
    return () => {
      if (left.length === 0) left = [...cards];
      return left.splice(int(0, left.length - 1), 1)[0];
    };
  }
  return { int, deck };
}
