import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import fc from "fast-check";
import jpeg from "jpeg-js";
import { PNG } from "pngjs";
import { expect, it, onTestFinished, vi } from "vitest";
import { frameOfCompressed } from "../../src/formats/image/compressed.js";
import { FileSaver } from "../../src/plugins/measurements/files/saver.js";
import { strftime } from "../../src/plugins/measurements/files/strftime.js";
import { systemDisk } from "../../src/storage/disk.js";
import { BadRecordError } from "../../src/support/errors.js";
import { running } from "../collection/support.js";
import { jsonRecord, measurement, publisher, refusal } from "../measurements/plugins/support.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { MemoryDisk } from "../support/memory-disk.js";
import { ledger } from "../support/rig.js";
import {
  BLUE,
  colourAt,
  distance,
  filesIn,
  GREEN,
  GREY,
  HEIGHT,
  image,
  QUARTERS,
  quartersOf,
  RED,
  tape,
  WIDTH,
} from "./support.js";

const IMAGE = "sensor_msgs/msg/Image";
const raw = publisher("/cam", IMAGE);
const compressed = publisher("/cam", "sensor_msgs/msg/CompressedImage");

async function camera(keys = {}) {
  const folder = scratch();
  const plugin = await measurement("camera", { cam_topic: "/cam", ...keys }, { folder });
  onTestFinished(() => plugin.plugin.close());
  const shoot = (record, seconds?) => {
    plugin.receive(record);
    return plugin.sample(seconds);
  };
  return { ...plugin, folder, shoot };
}

function inZone(zone) {
  vi.stubEnv("TZ", zone);
  onTestFinished(() => void vi.unstubAllEnvs());
}

const rgba = { ...image("rgba8", (rgb) => [...rgb, 255]) };
const JPEG = jpeg.encode(rgba, 90).data;
const PNG_FILE = PNG.sync.write({ ...rgba, data: Buffer.from(rgba.data) });

const yuv = ([r, g, b]) => [
  16 + 0.257 * r + 0.504 * g + 0.098 * b,
  128 - 0.148 * r - 0.291 * g + 0.439 * b,
  128 + 0.439 * r - 0.368 * g - 0.071 * b,
];
const mosaic = (pattern) => (rgb, x, y) => [rgb["rgb".indexOf(pattern[(y % 2) * 2 + (x % 2)])]];
const nv = (encoding, order) => {
  const luma = image(encoding, (rgb) => [yuv(rgb)[0]]);
  const chroma = range(HEIGHT / 2).flatMap((y) =>
    range(WIDTH).map((x) => yuv(colourAt(x, y * 2))[order[x % 2]]),
  );
  return { ...luma, data: Uint8Array.from([...luma.data, ...chroma]) };
};

it.each([
  image("rgb8"),
  image("bgr8", ([r, g, b]) => [b, g, r], { pad: 5 }),
  image("8UC3", ([r, g, b]) => [b, g, r], { step: 0 }),
  rgba,
  image("bgra8", ([r, g, b]) => [b, g, r, 0]),
  image("rgb16", (rgb) => rgb.flatMap((value) => [7, value])),
  image("bgr16", ([r, g, b]) => [b, 7, g, 7, r, 7], { is_bigendian: 1 }),
  ...["rggb", "bggr", "gbrg", "grbg"].map((one) => image(`bayer_${one}8`, mosaic(one), { pad: 2 })),
  image("bayer_grbg16", (...pixel) => [0, ...mosaic("grbg")(...pixel)]),
  image("yuv422", (rgb, x) => [yuv(rgb)[1 + (x % 2)], yuv(rgb)[0]]),
  image("yuv422_yuy2", (rgb, x) => [yuv(rgb)[0], yuv(rgb)[1 + (x % 2)]], { pad: 4 }),
  nv("nv12", [1, 2]),
  nv("nv21", [2, 1]),
])("saves an image in $encoding with its colours", async (message) => {
  const { local_paths } = await (await camera()).shoot(raw(message));
  const { width, height, colours } = quartersOf(local_paths.raw);
  expect([width, height]).toEqual([WIDTH, HEIGHT]);
  expect(distance(colours, QUARTERS)).toBeLessThan(6);
});

const float = (value) => new Uint8Array(Float32Array.of(value).buffer);

it.each([
  [image("mono8", ([r]) => [r]), [220, 30, 20, 128]],
  [image("mono16", ([r]) => [r, 9], { is_bigendian: 1 }), [220, 30, 20, 128]],
  [image("16UC1", ([r]) => [r, 0]), [255, 35, 23, 148]],
  [
    image("32FC1", ([r]) => float({ 220: 4, 30: 1, 20: Number.NaN, 128: 1 / 0 }[r])),
    [255, 64, 0, 0],
  ],
])("saves grey and depth images: %#", async (message, greys) => {
  const { colours } = quartersOf((await (await camera()).shoot(raw(message))).local_paths.raw);
  expect(
    distance(
      colours,
      greys.map((grey) => [grey, grey, grey]),
    ),
  ).toBeLessThan(3);
});

it.each([
  [90, HEIGHT, [BLUE, RED, GREY, GREEN]],
  [180, WIDTH, [GREY, BLUE, GREEN, RED]],
  [-90, HEIGHT, [GREEN, GREY, RED, BLUE]],
  [630, HEIGHT, [GREEN, GREY, RED, BLUE]],
])("turns by %i degrees clockwise", async (rotation_angle, width, expected) => {
  const { shoot } = await camera({ rotation_angle });
  const frames = [JPEG, PNG_FILE].map((data) => compressed({ format: "", data }));
  for (const record of [raw(image()), ...frames]) {
    const { local_paths } = await shoot(record);
    expect(Object.keys(local_paths)).toEqual(["rotated"]);
    expect(quartersOf(local_paths.rotated).width).toBe(width);
    expect(distance(quartersOf(local_paths.rotated).colours, expected)).toBeLessThan(8);
  }
});

it("keeps a JPEG's own bytes, in the File and in the Record", async () => {
  const { shoot } = await camera({ save_raw_img: true, save_raw_base64: true });
  const sample = await shoot(compressed({ format: "bgr8; jpeg compressed bgr8", data: JPEG }));
  expect(readFileSync(sample.local_paths.raw)).toEqual(JPEG);
  expect(sample.base64).toEqual({ raw: JPEG.toString("base64") });
});

it("reads an image that came as JSON, and samples it once", async () => {
  const { shoot, sample } = await camera();
  const { local_paths } = await shoot(jsonRecord("/cam", image()));
  expect(distance(quartersOf(local_paths.raw).colours, QUARTERS)).toBeLessThan(6);
  expect(await sample()).toBeUndefined();
});

const patched = (bytes, at, values) =>
  Buffer.from(bytes).fill(Buffer.from(values), at, at + values.length);
const frameAt = JPEG.indexOf(Buffer.from([0xff, 0xc0]));

it.each([
  [raw(image("64FC4")), /the encoding "64FC4" is not one of rgb8/],
  [raw({ ...image(), width: 2 ** 31, height: 2 ** 31 }), /the limit is/],
  [raw({ ...image(), height: 0 }), /no picture/],
  [raw({ ...image(), height: 33 }), /needs 6336 bytes, but its data has 6144/],
  [raw({ ...image(), step: 10 }), /its step is 10/],
  [raw({ ...image("yuyv"), width: 63 }), /needs an even width/],
  [compressed({ format: "16UC1; compressedDepth", data: Buffer.alloc(40) }), /compressedDepth/],
  [compressed({ format: "jpeg", data: JPEG.subarray(0, -20) }), /cut short/],
  [compressed({ format: "jpeg", data: patched(JPEG, frameAt + 5, [250, 0, 250, 0]) }), /limit is/],
  [compressed({ format: "png", data: patched(PNG_FILE, 16, [1, 0, 0, 0]) }), /the limit is/],
  [compressed({ format: "png", data: patched(PNG_FILE, 28, [1]) }), /interlaced/],
  [compressed({ format: "png", data: PNG_FILE.subarray(0, 60) }), /cannot decode the PNG/],
  [jsonRecord("/cam", { data: 5 }), /is not an Image or a CompressedImage/],
])("refuses a bad image, and saves nothing: %#", async (record, message) => {
  const { shoot, folder } = await camera();
  await expect(shoot(record)).rejects.toThrow(message);
  expect(filesIn(folder)).toEqual([]);
});

it("a damaged JPEG or PNG gives a frame or a clear error", () => {
  const damage = fc.tuple(fc.constantFrom(JPEG, PNG_FILE), fc.nat(), fc.nat(255));
  const property = fc.property(damage, ([bytes, at, value]) => {
    try {
      frameOfCompressed("", patched(bytes, at % bytes.length, [value]));
    } catch (error) {
      expect(error).toBeInstanceOf(BadRecordError);
    }
  });
  fc.assert(property, { numRuns: 100 });
});

it("goes on after a JPEG that cannot be decoded, and after a sample that was given up", async () => {
  const { shoot, receive, sample, folder } = await camera({ rotation_angle: 180 });
  const data = patched(JPEG, frameAt + 1, [0xc9]);
  await expect(shoot(compressed({ format: "jpeg", data }))).rejects.toThrow(
    /cannot decode the JPEG/,
  );
  const stop = new AbortController();
  receive(raw(image("bgr8")));
  const givenUp = sample(undefined, stop.signal);
  stop.abort();
  await expect(givenUp).rejects.toThrow(/aborted/);
  const { local_paths } = await shoot(raw(image()));
  expect(distance(quartersOf(local_paths.rotated).colours, QUARTERS.toReversed())).toBeLessThan(6);
  expect(filesIn(folder)).toEqual([local_paths.rotated]);
});

it("builds paths as DC does, in local time", async () => {
  inZone("Asia/Tokyo");
  const { shoot, folder } = await camera({
    ...{ cam_name: "Front", save_local_base_path: "data/%Y/", all_base_path: "/r 2/%m/%d" },
    ...{ remote_keys: ["a", "__proto__"], remote_prefixes: ["", "caméra"] },
  });
  const name = "camera/raw/2023-11-15T07:13:20.jpg";
  expect(await shoot(raw(image()), 1_700_000_000)).toEqual({
    camera_name: "Front",
    local_paths: { raw: join(folder, "data/2023/r 2/11/15", name) },
    remote_paths: {
      a: { raw: `r 2/11/15/${name}` },
      ["__proto__"]: { raw: `r 2/11/15/caméra/${name}` },
    },
  });
});

it("knows strftime's codes", () => {
  inZone("America/St_Johns");
  // As GNU date prints them.
  const codes = "%a %A %b %B|%c|%C %D %e %F %G %H %I %j %p %r %s %u %U %V %w %W %z %% %Q";
  expect(strftime(codes, new Date(1_609_549_509_000))).toBe(
    "Fri Friday Jan January|Fri Jan  1 21:35:09 2021|20 01/01/21  1 2021-01-01 2020 21 09 001 PM 09:35:09 PM 1609549509 5 00 53 5 00 -0330 % %Q",
  );
});

it("never gives out a name twice, even when the File has been deleted", async () => {
  const { shoot, folder, plugin } = await camera({ save_raw_path: "f", remote_keys: ["s"] });
  writeFileSync(join(folder, "f.jpg"), "from an earlier run");
  const first = await shoot(raw(image()));
  await plugin.discard(first);
  const second = await shoot(raw(image()));
  expect([first, second].map((one) => one.remote_paths.s.raw)).toEqual(["f_2.jpg", "f_3.jpg"]);
  expect(filesIn(folder).map((path) => basename(path))).toEqual(["f.jpg", "f_3.jpg"]);
});

it("says what it will not do", async () => {
  expect((await camera({ detection_modules: ["barcode"] })).warnings).toEqual([
    expect.stringContaining("barcode detection is not built"),
  ]);
  expect((await camera({ save_raw_img: false })).warnings).toEqual([
    expect.stringContaining("publishes nothing"),
  ]);
  const keys = { cam_topic: "/c", remote_keys: ["a"] };
  expect(await refusal("camera", { ...keys, rotation_angle: 45 })).toMatch(/multiple of 90/);
  expect(await refusal("camera", { ...keys, remote_prefixes: ["", ""] })).toMatch(/one prefix/);
});

function saverOn(disk, minFreeBytes = 0) {
  const keys = { all_base_path: "", remote_keys: [], remote_prefixes: [] };
  const saver = new FileSaver(keys, { now: () => 0n, files: { folder: "/f", minFreeBytes } }, disk);
  const files = ["a", "b"].map((key) => ({ key, extension: `.${key}`, bytes: Buffer.from(key) }));
  const set = { template: "x/y", extensions: [".a", ".b"], files: () => files };
  return (signal?) => saver.save([set], signal);
}

it("Files survive a power cut once their sample exists", async () => {
  const disk = new MemoryDisk();
  const { local_paths } = await saverOn(disk)();
  for (const [key, path] of Object.entries(local_paths)) {
    expect(String(disk.durableEntries.get(path).durable)).toBe(key);
  }
});

it("leaves no File when the disk fails, is nearly full, or the sample is given up", async () => {
  const disk = new MemoryDisk();
  disk.free = 100;
  await expect(saverOn(disk, 100)()).rejects.toThrow(/shipper.min_free/);
  await expect(saverOn(disk)(AbortSignal.abort())).rejects.toThrow(/aborted/);
  disk.fault = (step, path) => (step === "append" && path.includes(".b") ? "ENOSPC" : undefined);
  await expect(saverOn(disk)()).rejects.toThrow(/ENOSPC/);
  expect([...disk.entries.keys()].filter((path) => path.startsWith("/f/x/"))).toEqual([]);
});

it.each([
  [false, 8],
  [true, 16],
])(
  "stays within its share of a small disk (retention: %s), also with an earlier run's Files",
  async (hasRetention, perSpareByte) => {
    const folder = scratch();
    const used = () => filesIn(folder).length * 1000;
    const disk = { ...systemDisk, freeBytes: () => 5000 + 90_000 - used() };
    for (let n = 0; n < 70; n++) writeFileSync(join(folder, `old${n}.jpg`), Buffer.alloc(1000));
    const keys = { all_base_path: "", remote_keys: [], remote_prefixes: [] };
    const files = { folder, minFreeBytes: 5000, hasRetention };
    const saver = new FileSaver(keys, { now: () => 0n, files }, disk);
    const file = { key: "raw", extension: ".jpg", bytes: Buffer.alloc(1000) };
    const save = () =>
      saver.save([{ template: "%Y/f", extensions: [".jpg"], files: () => [file] }]);
    await expect(async () => {
      for (;;) await save();
    }).rejects.toThrow(/their share of the disk/);
    expect(used()).toBe(Math.floor((90 * perSpareByte) / (perSpareByte + 1)) * 1000);
    for (let n = 0; n < 10; n++) rmSync(join(folder, `old${n}.jpg`));
    expect((await until(save)).local_paths.raw).toMatch(/jpg$/);
  },
);

it("removes the Files of samples that a Condition holds back", async () => {
  const frames = [image(), image(), image("bgr8"), image("bgr8")];
  const engine = await running({
    ...tape(frames.map((frame, n) => [n * 1000, "/cam", frame, IMAGE])),
    measurements: [{ id: "cam", kind: "camera", config: { cam_topic: "/cam", if_none: ["same"] } }],
    conditions: [{ id: "same", kind: "same_as_previous", config: { keys: ["local_paths/raw"] } }],
  });
  await engine.finished();
  expect((await ledger(engine)).cam).toMatchObject({ accepted: 2, filtered: 2 });
  await engine.stop();
  const paths = engine.dataOf("cam").map((data) => data.local_paths.raw);
  expect(filesIn(join(engine.dir, "files"))).toEqual(paths);
});
