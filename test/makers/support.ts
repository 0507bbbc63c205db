import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import jpeg from "jpeg-js";
import { encoderFor } from "../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../src/formats/msg/definitions.js";
import { defineSource } from "../../src/index.js";

export const [RED, GREEN, BLUE, GREY] = [
  [220, 30, 30],
  [30, 200, 40],
  [20, 40, 210],
  [128, 128, 128],
];

/** Four quarters, from the top left to the bottom right. */
export const QUARTERS = [RED, GREEN, BLUE, GREY];
export const [WIDTH, HEIGHT] = [64, 32];

export const colourAt = (x, y) => QUARTERS[Number(x >= WIDTH / 2) + 2 * Number(y >= HEIGHT / 2)];

/** An Image of the four quarters. `bytesOf` gives one pixel's bytes. */
export function image(encoding = "rgb8", bytesOf = (rgb) => rgb, { pad = 0, ...rest } = {}) {
  const bytes = [];
  for (let y = 0; y < HEIGHT; y++) {
    for (let x = 0; x < WIDTH; x++) bytes.push(...bytesOf(colourAt(x, y), x, y));
    bytes.push(...Array(pad).fill(255));
  }
  const layout = { width: WIDTH, height: HEIGHT, step: bytes.length / HEIGHT, is_bigendian: 0 };
  return { ...layout, encoding, data: Uint8Array.from(bytes), ...rest };
}

/** The size of a JPEG, and the colour in the middle of each quarter. */
export function quartersOf(file) {
  const { width, height, data } = jpeg.decode(typeof file === "string" ? readFileSync(file) : file);
  const colours = [1, 3].flatMap((y) =>
    [1, 3].map((x) => {
      const at = (((y * height) / 4) * width + (x * width) / 4) * 4;
      return [...data.subarray(at, at + 3)];
    }),
  );
  return { width, height, colours };
}

export const distance = (colours, expected) =>
  Math.max(...colours.flat().map((value, at) => Math.abs(value - expected.flat()[at])));

export function grid(rows, { resolution = 0.05, x = -1.5, y = 2.25, yaw = 0 } = {}) {
  const orientation = { x: 0, y: 0, z: Math.sin(yaw / 2), w: Math.cos(yaw / 2) };
  const origin = { position: { x, y, z: 0 }, orientation };
  return {
    info: { resolution, width: rows[0].length, height: rows.length, origin },
    data: rows.flat(),
  };
}

export function filesIn(dir) {
  return readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .sort();
}

export const START = 1_700_000_000_000_000_000n;

/** A recording of `[milliseconds, topic, data, type?]`. With a type, the Record is CDR. */
export function tape(entries) {
  const recordOf = ([ms, topic, data, type]) => {
    const time = START + BigInt(ms) * 1_000_000n;
    if (!type) return { topic, time, data };
    const schema = typeof type === "string" ? openDefinitions([]).schemaFor(type) : type;
    return { channel: { topic, encoding: "cdr", schema }, time, payload: encoderFor(schema)(data) };
  };
  const plugin = defineSource({
    kind: "tape",
    create: (_, { announce }) => ({
      recorded: true,
      configure() {
        for (const [, topic] of entries) announce({ topic, encoding: "msgpack" });
      },
      async *read() {
        yield { records: entries.map(recordOf) };
      },
    }),
  });
  return { plugins: [plugin], sources: [{ id: "tape", kind: "tape" }] };
}
