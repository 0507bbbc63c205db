import { afterEach, expect, test, vi } from "vitest";
import { planOf } from "../../src/actors/uploads/plan.js";
import { parseConfigObject } from "../../src/config/parse.js";
import { fixedPartOf } from "../../src/plugins/measurements/files/strftime.js";
import { loaded, params, UPTIME } from "../dc/support.js";

const store = (config = {}, keys = {}) => ({
  ...{ id: "store", kind: "s3", receives: "files", inputs: ["/maps"], ...keys },
  config: { bucket: "maps", ...config },
});

afterEach(() => vi.unstubAllEnvs());

test.each([
  [{ destinations: [store({}, { kind: "file" })] }, /destinations\[0\]\.kind: only the kind s3/],
  [{ destinations: [store({ root: "/a" })] }, /config\.root: unknown key.*roots/],
  [{ destinations: [store({ access_key_id: "a" })] }, /give both/],
  [{ destinations: [store({ max_rate: 0 })] }, /max_rate must be above 0/],
  [{ destinations: [store({ roots: ["/a"] }, { receives: "records" })] }, /roots: unknown key/],
  [{ destinations: [store()], uploader: { part_size: "1MiB" } }, /part_size: S3 takes parts of/],
  [{ destinations: [store()], sources: [{ id: "uploader", kind: "forward" }] }, /status of Files/],
])("refuses %j", async (config, message) => {
  await expect(parseConfigObject(config)).rejects.toThrow(message);
});

test("without roots, a Destination takes Files from the folders that the configuration names", async () => {
  const config = await parseConfigObject({
    shipper: { data_dir: "/d" },
    sources: [{ id: "bags", kind: "directory", config: { path: "/bags" } }],
    destinations: [store(), store({ roots: "/only" }, { id: "other" })],
  });
  const roots = planOf(config, config.files).destinations.map((one) => one.roots);
  expect([config.destinations, roots]).toEqual([[], [["/d/files", "/bags"], ["/only"]]]);
});

test.each([
  ["/data/%Y/%m", "/data/"],
  ["/data/run-%Y/x", "/data/"],
  ["/data/100%%/x", "/data/100%/x"],
  ["%Y", "."],
])("the fixed part of %s is %s", (path, fixed) => {
  expect(fixedPartOf(path)).toBe(fixed);
});

test("a DC file sets up the Destination, its roots and the Uploader", async () => {
  vi.stubEnv("HOME", "/home/r");
  const { files, warnings } = await loaded(
    params({
      server: { save_local_base_path: "$HOME/data/%Y/%M" },
      bridge: {
        destinations: ["out", "store"],
        store: { type: "s3", receives: "files", inputs: [UPTIME], bucket: "bb", key_prefix: "p" },
        uploader: { data_dir: "$HOME/up" },
        files: {
          ...{ metadata_destination: "out", delete_when_sent: true },
          ...{ multipart_threshold_bytes: 100, multipart_part_size_bytes: 100 },
          retention: { max_bytes: 0, max_age_days: 0.5 },
          thumbnails: { enabled: true },
        },
      },
    }),
  );
  expect(files.destinations).toMatchObject([
    { id: "store", key_prefix: "p", roots: ["/home/r/data"], delete_when_sent: true },
  ]);
  expect(files.uploader).toMatchObject({
    ...{ multipart_threshold: 100, part_size: 5 * 2 ** 20, dc_queue: "/home/r/up/queue/upload" },
    retention: { max_size: Number.POSITIVE_INFINITY, max_age: 43_200_000 },
  });
  expect(warnings).toEqual([
    expect.stringContaining("thumbnails are not built"),
    expect.stringContaining("no part under 5 MiB"),
  ]);
});
