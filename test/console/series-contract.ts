/** What a plot must show, from whichever store has the Records. */
import jpeg from "jpeg-js";
import { expect, test } from "vitest";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { started } from "../support/rig.js";
import { nanosAt, odometry, withConsole } from "./support.js";

const START_MS = 1_700_000_000_000;
const YEAR_MS = 365 * 86_400_000;

export async function delivered(engine) {
  await until(async () => {
    const { destinations } = await engine.status();
    expect(Object.values(destinations).filter(({ pending }) => pending > 0)).toEqual([]);
  });
}

export function seriesContract(keysOf) {
  test("every extreme, gap, origin and picture is there, and late Records are added", async () => {
    const [dir, keys] = [scratch(), await keysOf()];
    const shipper = { commit_interval: "10ms", data_dir: dir };
    const emitter =
      (engine) =>
      (topic, data, ms, origin = "r0") =>
        engine.emit(topic, data, { time: nanosAt(START_MS + ms), origin });
    // Another engine stores them, so that the console has seen none pass.
    const before = await started({ ...keys, shipper });
    const put = emitter(before);
    const spikes = { 777: 11.7, 10501: -10.5 };
    const times = range(13_000).filter((n) => n < 4000 || n >= 6000);
    await Promise.all([
      ...times.map((n) => put("/imu", { "a.b": { list: [spikes[n] ?? n % 3] }, n }, n * 10)),
      ...range(20).map((n) => put("/imu", { n: -n }, n * 10, "r1")),
      put("/imu", { n: 0.5 }, YEAR_MS),
      ...range(300).map((n) => put("/crowd", { n }, n, `robot${n}`)),
      ...range(6).map((n) =>
        put("/shared", { robot_id: `tb${n % 2}`, ...odometry(n, 0) }, n, "hub"),
      ),
      put(
        "/camera",
        {
          width: 400,
          height: 300,
          encoding: "rgb8",
          data: new Uint8Array(360_000).map((_, at) => (at % 3 === 0 ? 255 : 0)),
        },
        0,
      ),
      put("/scan", { angle_min: -1, angle_increment: 1, range_max: 9, ranges: [1.5, 10, 2] }, 0),
    ]);
    await delivered(before);
    await before.stop();

    const { engine, get } = await withConsole(keys, dir);
    const plot = (lines, query) =>
      get(`/api/plot?${new URLSearchParams({ lines: JSON.stringify(lines), ...query })}`);
    const spiky = { topic: "/imu", field: "a.b.list.0", origin: "r0" };
    const usual = await plot([spiky, { topic: "/imu", field: "n" }], { points: 200 });
    expect(usual).toMatchObject({ to_ms: START_MS + 129_990, truncated: false });
    expect(usual.error).toBeUndefined();
    const [first, ...byOrigin] = usual.series;
    expect([Math.min(...first.values), Math.max(...first.values)]).toEqual([-10.5, 11.7]);
    expect(byOrigin.map(({ origin, values }) => [origin, values.at(-1)])).toEqual([
      ["r0", 12_999],
      ["r1", -19],
    ]);
    expect(byOrigin[0].gaps_ms).toEqual([[START_MS + 39_990, START_MS + 60_000]]);
    const zoom = { from_ms: START_MS + 7760, to_ms: START_MS + 7780 };
    expect((await plot([spiky], zoom)).series).toMatchObject([
      { values: [2, 11.7, 1], downsampled: false },
    ]);
    expect((await plot([{ topic: "/imu", field: "n" }], { span_ms: 0 })).to_ms).toBe(
      START_MS + YEAR_MS,
    );

    await until(async () =>
      expect((await get("/api/topic?topic=/crowd")).origins).toHaveLength(300),
    );
    expect(await plot([{ topic: "/crowd", field: "n" }])).toMatchObject({ truncated: true });
    expect(
      (await plot([{ topic: "/shared", field: "pose.pose.position.x" }])).series,
    ).toMatchObject([
      { origin: "tb0", values: [0, 2, 4] },
      { origin: "tb1", values: [1, 3, 5] },
    ]);
    expect((await get("/api/topics")).topics).toContainEqual(
      expect.objectContaining({ topic: "/crowd", preview: '{"n":299}' }),
    );
    expect(
      (await get("/api/topic?topic=/crowd")).records.map(({ data }) => JSON.parse(data).n),
    ).toEqual(range(20).map((n) => 280 + n));

    const hasPicture = async (topic) => (await get(`/api/topic?topic=${topic}`)).has_picture;
    expect(await Promise.all(["/camera", "/scan", "/imu"].map(hasPicture))).toEqual([
      true,
      true,
      false,
    ]);
    const { image } = await get("/api/picture?topic=/camera");
    const { width, height, data } = jpeg.decode(Buffer.from(image.url.split(",")[1], "base64"));
    expect([width, height, data[0] > 240, data[1] < 15]).toEqual([400, 300, true, true]);
    expect((await get("/api/picture?topic=/scan")).scan.ranges).toEqual([1.5, null, 2]);

    await emitter(engine)("/imu", { "a.b": { list: [99] } }, 7765);
    await until(async () =>
      expect((await plot([spiky], zoom)).series[0].values).toEqual([2, 99, 11.7, 1]),
    );
  });
}
