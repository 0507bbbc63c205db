/** Mutations of bytes, of text and of values. All choices come from one seeded `Random`. */

export class Random {
  #state: number;

  constructor(...seeds: number[]) {
    this.#state = seeds.reduce((state, seed) => scramble(state ^ seed), 0x5bd1e995);
  }

  /** From 0 up to, and without, the limit. */
  below(limit: number) {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    return Math.floor((scramble(this.#state) / 2 ** 32) * limit);
  }

  oneIn(count: number) {
    return this.below(count) === 0;
  }

  pick<Item>(items: readonly Item[]) {
    return items[this.below(items.length)];
  }

  bytes(count: number) {
    return Buffer.from(Array.from({ length: count }, () => this.below(256)));
  }

  /** Mostly once, since each further change makes an early refusal likelier. */
  repeat<Value>(value: Value, change: (value: Value) => Value): Value {
    const changed = change(value);
    return this.oneIn(3) ? this.repeat(changed, change) : changed;
  }
}

/** MurmurHash3's finalizer. */
function scramble(value: number) {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

const EDGES = [0, 1, 4, 7, 8, 15, 16, 20, 24, 26, 28, 30, 31, 32, 53, 63, 64].flatMap((bits) =>
  [-1n, 0n, 1n].map((step) => 2n ** BigInt(bits) + step),
);

/** Treats some bytes as a length or a count, and sets it to an edge or moves it a little. */
function changeInteger(random: Random, bytes: Buffer, at: number) {
  const field = bytes.subarray(at, at + random.pick([1, 2, 4, 4, 8]));
  const isBigEndian = random.oneIn(2);
  if (isBigEndian) field.reverse();
  const wide = Buffer.concat([field], 8);
  const moved = wide.readBigUInt64LE() + BigInt(random.below(17) - 8);
  const value = random.pick([moved, BigInt(bytes.length - at), random.pick(EDGES)]);
  wide.writeBigUInt64LE(BigInt.asUintN(64, random.oneIn(2) ? random.pick(EDGES) : value));
  wide.copy(field);
  if (isBigEndian) field.reverse();
  return bytes;
}

function changeBytes(random: Random, given: Buffer, tokens: readonly Buffer[]) {
  const bytes = Buffer.from(given);
  const at = random.below(bytes.length);
  const length = 1 + random.below(random.pick([2, 8, 64, bytes.length]));
  const splice = (removed: number, added: Buffer) =>
    Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + removed)]);
  const elsewhere = bytes.subarray(random.below(bytes.length)).subarray(0, length);
  const token = random.pick(tokens) ?? random.bytes(1);
  const piece = random.oneIn(2) ? token : elsewhere.subarray(0, 8);
  return random.pick([
    () => changeInteger(random, bytes, at),
    () => changeInteger(random, bytes, at),
    () => changeInteger(random, bytes, at & ~3),
    () => splice(1, Buffer.of(bytes[at] ^ (1 << random.below(8)))),
    () => splice(1, random.bytes(1)),
    () => splice(random.pick([0, 1, token.length]), token),
    () => splice(random.pick([0, elsewhere.length]), elsewhere),
    () => splice(length, Buffer.alloc(random.pick([0, length]), random.pick([0, 0xff]))),
    () => splice(0, Buffer.alloc(piece.length * random.pick([2, 20, 200, 5000]), piece)),
    () => bytes.subarray(0, random.oneIn(2) ? at : -1 - random.below(9)),
  ])();
}

/** `tokens` are runs of bytes that mean something in the format. */
export function mutateBytes(random: Random, bytes: Uint8Array, tokens: readonly Buffer[] = []) {
  return random.repeat(Buffer.from(bytes), (given) => changeBytes(random, given, tokens));
}

const ODD_TEXTS = [
  ...[
    "",
    " ",
    "\n",
    "\r",
    "\0",
    "\ufeff",
    "\u2028",
    "\ud800",
    "é😀",
    '"',
    "\\",
    "/",
    "../..",
    "-1",
  ],
  ...["__proto__", "constructor", "length", "toJSON", "0", "4294967296", "9".repeat(30), "1e999"],
];

/** Swaps, drops, adds and repeats words. */
export function mutateText(random: Random, text: string, tokens: readonly string[] = []) {
  return random.repeat(text, (given) => {
    const words = given.split(/(\W)/).filter((word) => word !== "");
    const word = random.pick(random.pick([tokens, tokens, ODD_TEXTS, words])) ?? "";
    const count = random.oneIn(12) ? Math.ceil(20_000 / (word.length + 1)) : 1;
    words.splice(random.below(words.length + 1), random.pick([0, 1, 1, 2]), word.repeat(count));
    return words.join("");
  });
}

const ODD_VALUES = [
  ...[null, true, false, 0, 1, -1, 0.5, 255, 2 ** 31, 2 ** 32, 2 ** 53, -(2 ** 63), 1e308],
  ...[Number.NaN, Number.POSITIVE_INFINITY, [], {}, [[]], [null], { length: 2 ** 32 }],
];

const isContainer = (value) =>
  Array.isArray(value) || (value && Object.getPrototypeOf(value) === Object.prototype);

function changeValue(random: Random, value) {
  if (isContainer(value) && Object.keys(value).length > 0 && !random.oneIn(12)) {
    const entries = Object.entries(value);
    const at = random.below(entries.length);
    const [key, item] = entries[at];
    const choice = random.below(12);
    if (choice === 0) entries.splice(at, 1);
    else if (choice === 1) entries.push([random.pick(ODD_TEXTS), item]);
    else entries[at] = [key, changeValue(random, item)];
    return Array.isArray(value) ? entries.map(([, each]) => each) : Object.fromEntries(entries);
  }
  if (random.oneIn(2)) return random.pick(random.pick([ODD_VALUES, ODD_VALUES, ODD_TEXTS]));
  if (typeof value === "string") return mutateText(random, value);
  if (typeof value === "number") return random.pick([value + random.below(9) - 4, value / 3]);
  if (value instanceof Uint8Array) return mutateBytes(random, value);
  const depth = random.pick([1, 1, 60, 130, 300]);
  return Array.from({ length: depth }).reduce((inner) => [inner], value);
}

/** Changes one place of a tree, or a few, and leaves the given one as it is. */
export function mutateValue(random: Random, value) {
  return random.repeat(value, (given) => changeValue(random, given));
}
