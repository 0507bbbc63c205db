import { describe, expect, test } from "vitest";
import { delivered, seriesContract } from "../console/series-contract.js";
import { nanosAt, odometry, SQLITE, serving, withConsole } from "../console/support.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { started } from "../support/rig.js";
import { openPage, shows, useChromium } from "./page-rig.js";
import { database } from "./postgres-rig.js";

useChromium();

const START_MS = Date.UTC(2024, 4, 17, 9, 0, 0);
const UTC = { timezoneId: "UTC" };

const postgres = (url, inputs = ["/**"]) => ({
  id: "pg",
  kind: "postgres",
  inputs,
  config: { url },
});

describe("plots from PostgreSQL", () =>
  seriesContract(async () => ({ destinations: [postgres((await database()).url)] })));

/** The plots in a part of the page. Places are seconds after `START_MS`, or shares of the width. */
function plotsIn(page, part) {
  const linked = () => {
    const params = new URLSearchParams(page.url().split("?")[1]);
    return ["from", "to"].map((name) => (Number(params.get(name) ?? Number.NaN) - START_MS) / 1000);
  };
  const at = async (share) => {
    await part.locator(".plot-area").first().scrollIntoViewIfNeeded();
    const { x, y, width, height } = await part.locator(".plot-area").first().boundingBox();
    return [x + share * width, y + height / 2];
  };
  const drag = async (from, to) => {
    await page.mouse.move(...(await at(from)));
    await page.mouse.down();
    await page.mouse.move(...(await at(to)), { steps: 3 });
    await page.mouse.up();
  };
  const reaches = async (from, to) => {
    await until(() =>
      expect(linked()).toEqual(
        [from, to].map((s) => expect.closeTo(s, -Math.log10((to - from) / 50))),
      ),
    );
    await part.locator(".plots[aria-busy=false]").waitFor();
  };
  /** Whether the first plot has a line's colour in that column. */
  const isDrawn = async (share) =>
    part
      .locator("canvas")
      .first()
      .evaluate(
        (canvas, x) => {
          const { data } = canvas
            .getContext("2d")
            .getImageData(x - canvas.getBoundingClientRect().x, 0, 2, canvas.height - 24);
          return data.some(
            (red, at) => at % 4 === 0 && data[at + 3] > 100 && Math.abs(red - data[at + 2]) > 80,
          );
        },
        (await at(share))[0],
      );
  return { linked, at, drag, reaches, isDrawn };
}

/** At 10 Hz, it drives for 30 s and then stands for 20 s. */
function driveAndStop(engine, topic, origin, startMs) {
  const emit = (n) => {
    const data = odometry(Math.min(n, 300) / 20, 0, { speed: n < 300 ? 0.5 : 0 });
    return engine.emit(topic, data, { time: nanosAt(startMs + n * 100), origin });
  };
  return Promise.all(range(500).map(emit));
}

const STUCK = {
  fleet: {},
  rules: [{ id: "stuck_robot", kind: "stuck_robot", config: { when: "always" } }],
};

test("a plot of the history keeps spikes and gaps, and follows the mouse, the wheel and fingers", async () => {
  const { engine, url } = await withConsole({ destinations: [], history: {} });
  const emit = (topic, data, ms, origin = "a") =>
    engine.emit(topic, data, { time: nanosAt(START_MS + ms), origin });
  const spikes = { 1234: 11.7, 8765: -10.5 };
  await Promise.all([
    ...range(10_001)
      .filter((n) => n < 4000 || n > 6000)
      .map((n) => emit("/imu", { x: spikes[n] ?? n % 2 }, n * 10)),
    ...range(21).map((n) => emit("/imu", { x: 5 }, n * 1000, "b")),
  ]);
  await emit("/imu", { x: 1e6 }, 365 * 86_400_000);
  const { page, panel } = await openPage(url, "data?topic=/imu&field=x", {
    ...UTC,
    hasTouch: true,
  });
  const plot = panel("Plot");
  const { at, drag, reaches, isDrawn } = plotsIn(page, plot);
  await shows(
    plot,
    /to 09:01:40 \(5 min\).*min -10.5, max 11.7.*a 0 at 09:01:40.*b 5 at 09:00:20/s,
  );
  // The caption comes a frame before the canvas has its size.
  await until(async () =>
    expect([await isDrawn(230 / 300), await isDrawn(250 / 300), await isDrawn(270 / 300)]).toEqual([
      true,
      false,
      true,
    ]),
  );

  await drag(210 / 300, 230 / 300);
  await reaches(10, 30);
  await shows(plot, "min 0, max 11.7");
  await page.mouse.move(...(await at(0.5)));
  await page.mouse.wheel(0, -300);
  await reaches(15, 25);
  await page.keyboard.down("Shift");
  await drag(0.2, 0.7);
  await page.keyboard.up("Shift");
  await reaches(10, 20);
  const touch = await page.context().newCDPSession(page);
  const fingers = async (type, ...shares) => {
    const places = await Promise.all(shares.map(at));
    await touch.send("Input.dispatchTouchEvent", {
      type,
      touchPoints: places.map(([x, y], id) => ({ x, y, id })),
    });
  };
  await fingers("touchStart", 0.3, 0.7);
  await fingers("touchMove", 0.4, 0.6);
  await fingers("touchEnd");
  await reaches(5, 25);
});

test("fields of several topics share a range, which is in the link, and every origin is offered", async () => {
  const { engine, url } = await withConsole({ destinations: [SQLITE] });
  const emit = (topic, data, ms, origin = "a") =>
    engine.emit(topic, data, { time: nanosAt(START_MS + ms), origin });
  await Promise.all([
    ...range(40).map((n) => emit("/imu", { x: n % 2, n }, n * 1000)),
    ...range(1000).map((n) => emit("/crowd", { volts: n }, 20_000, `r${n}`)),
    emit("/imu", { x: 1 }, 40_000),
  ]);
  const link = `data?topic=/imu&from=${START_MS + 5000}&to=${START_MS + 25_000}`;
  const { page, panel, button } = await openPage(url, link, UTC);
  const plot = panel("Plot");
  const { linked, at } = plotsIn(page, plot);
  await plot.getByLabel("Add a plot").selectOption("n");
  await shows(plot, /min 5, max 25/);
  await page.reload();
  await shows(plot, /min 0, max 1.*min 5, max 25/s);
  await panel("Topics").getByRole("link", { name: "/crowd" }).click();
  await until(async () =>
    expect(await plot.getByLabel("Origin").locator("option").count()).toBe(1000),
  );
  await plot.getByLabel("Origin").selectOption("r999");
  await shows(plot, /1 of 1,000 origins.*min 999, max 999.*min 5, max 25/s);
  await button("Remove n").click();
  await page.mouse.dblclick(...(await at(0.5)));
  await shows(plot, "to 09:00:20 (5 min)");
  expect([linked()[0], await plot.getByRole("img").count()]).toEqual([Number.NaN, 1]);
});

test("on a server with PostgreSQL, an Alert's plots zoom to the second at which its robot stopped", async () => {
  const away = postgres(`postgres://nobody:hunter2hunter2@127.0.0.1:${await freePort()}/none`, [
    "/none",
  ]);
  const { engine, url, get } = await withConsole({
    ...STUCK,
    destinations: [postgres((await database()).url), { ...away, id: "away" }],
  });
  await driveAndStop(engine, "/odom", "tb1", START_MS);
  await engine.emit("/odom", odometry(99, 99, { speed: 9 }), {
    time: nanosAt(START_MS + 30_000),
    origin: "tb2",
  });
  await delivered(engine);
  const { id, created_ms } = await until(async () => {
    const { alerts } = await get("/api/alerts");
    expect(alerts).toMatchObject([{ robot_id: "tb1" }]);
    return alerts[0];
  });
  const { page } = await openPage(url, `fleet?alert=${id}`, UTC);
  const sheet = page.getByRole("dialog");
  const { at, drag, reaches } = plotsIn(page, sheet);
  await shows(
    sheet,
    /Some Records may be missing.*ECONNREFUSED.*linear\.x.*min 0, max 0.5.*position\.x.*min 0, max 15/s,
  );
  const from = (created_ms - START_MS) / 1000 - 60;
  await drag((25 - from) / 120, (35 - from) / 120);
  await reaches(25, 35);
  await drag(0.45, 0.55);
  await reaches(29.5, 30.5);
  await page.mouse.move(...(await at(0.4)));
  await shows(sheet, /0.5 at 09:00:29.9|0.5 at 09:00:29.8/);
  await page.mouse.move(...(await at(0.5)));
  await shows(sheet, /\b0 at 09:00:30.\d00.*\b15 at 09:00:30/s);
});

test.each([
  ["SQLite", { destinations: [SQLITE] }],
  ["the history", { destinations: [], history: {} }],
])(
  "each velocity_spike Alert's plot has its one odd reading of 6,000, from %s",
  async (_, keys) => {
    const rules = [{ id: "velocity_spike", kind: "velocity_spike" }];
    const { engine, url, get } = await withConsole({ fleet: {}, rules, ...keys });
    const spikes = { ahead: 7.5, back: -4.25 };
    await Promise.all(
      Object.entries(spikes).flatMap(([origin, spike]) =>
        range(6000).map((n) => {
          const data = odometry(n / 100, 0, { speed: n === 3001 ? spike : 0.5 });
          return engine.emit("/odom", data, { time: nanosAt(START_MS + n * 20), origin });
        }),
      ),
    );
    const alerts = await until(async () => {
      const { alerts } = await get("/api/alerts");
      expect(alerts).toHaveLength(2);
      return alerts;
    });
    const { page } = await openPage(url);
    for (const { id, robot_id } of alerts) {
      await page.goto(`${url}#/fleet?alert=${id}`);
      const extremes = robot_id === "ahead" ? "min 0.5, max 7.5" : "min -4.25, max 0.5";
      await shows(page.getByRole("dialog").locator(".plots[aria-busy=false]"), extremes);
      // The spike is at the Alert's red line, and nothing else that is blue reaches half way up.
      const blueness = (canvas) => {
        const { data } = canvas
          .getContext("2d")
          .getImageData(0, canvas.height / 2, canvas.width, 1);
        return Math.max(
          ...data.map((blue, at) => (at % 4 === 2 ? Math.max(0, blue - data[at - 2]) : 0)),
        );
      };
      const canvas = page.getByRole("dialog").locator("canvas").first();
      await until(async () => expect(await canvas.evaluate(blueness)).toBeGreaterThan(60));
    }
  },
);

test("a topic opens on a field that changes, and a phone's time axis has two times or more", async () => {
  const { engine, url } = await withConsole({ destinations: [SQLITE] });
  for (const n of range(3)) {
    const scan = { angle_min: -1, scan_time: 0.1 + n / 1000, ranges: [n > 0 ? n : null, 5 + n] };
    await engine.emit("/scan", scan, { time: nanosAt(START_MS + n * 100) });
  }
  await delivered(engine);
  const phone = { ...UTC, viewport: { width: 360, height: 740 } };
  const { page, panel } = await openPage(url, "data?topic=/scan", phone);
  const plot = panel("Plot").getByRole("img", { name: "Plot of ranges.1" });
  await plot.waitFor();
  await plot.evaluate(() => {
    const { prototype } = CanvasRenderingContext2D;
    const { clearRect, fillText } = prototype;
    prototype.clearRect = function (...args) {
      this.canvas.times = [];
      clearRect.apply(this, args);
    };
    prototype.fillText = function (text, ...place) {
      if (text.includes(":")) this.canvas.times?.push(text);
      fillText.call(this, text, ...place);
    };
  });
  for (const seconds of [0.9, 4, 50, 290, 3500]) {
    const from = START_MS + seconds * 100;
    await page.goto(`${url}#/data?topic=/scan&from=${from}&to=${from + seconds * 1000}`);
    await until(async () => {
      const times = await plot.locator("canvas").evaluate((canvas) => canvas.times);
      expect(new Set(times).size, `${seconds} s`).toBeGreaterThan(1);
    });
    await plot.locator("canvas").evaluate((canvas) => delete canvas.times);
  }
});

test("each Alert has its own recording's plots, also of one that is replayed while the console runs", async () => {
  const dir = scratch();
  const replay = async (topic, startMs) => {
    const engine = await started({ ...STUCK, destinations: [SQLITE], shipper: { data_dir: dir } });
    await driveAndStop(engine, topic, "rover", startMs);
    await engine.emit(topic, odometry(20, 0, { speed: 0.5 }), {
      time: nanosAt(startMs + 50_000),
      origin: "rover",
    });
    await delivered(engine);
    await engine.stop();
  };
  await replay("/wheel/odometry", START_MS);
  const { url, get } = await serving(["console", "--data-dir", dir]);
  const { page } = await openPage(url, "fleet?alert=1", UTC);
  await shows(page.getByRole("dialog"), /\/wheel\/odometry.*max 0.5/s);
  await page.goto("about:blank");
  await replay("/odom", START_MS + 86_400_000);
  await until(async () => expect((await get("/api/alerts")).alerts).toHaveLength(2));
  for (const [id, text] of [
    [2, /18 May 2024.*x \/odom.*max 0.5/s],
    [1, /17 May 2024.*\/wheel\/odometry.*max 0.5/s],
  ]) {
    await page.goto(`${url}#/fleet?alert=${id}`);
    await shows(page.getByRole("dialog"), text);
  }
});

test("a stored picture that is too large to have fields takes the plot's place", async () => {
  const { engine, url } = await withConsole({ destinations: [SQLITE] });
  const data = new Uint8Array(2 ** 20);
  await engine.emit("/camera", { width: 1024, height: 1024, encoding: "mono8", data });
  await delivered(engine);
  const { panel } = await openPage(url, "data?topic=/camera", { expected: /404/ });
  await panel("Picture").locator("img").waitFor();
  await shows(panel("Tail").locator(".record"), "bytes, too many to show");
  expect(await panel("Plot").count()).toBe(0);
});

test("Data shows the latest picture of a camera, and a laser scan", async () => {
  const { engine, url } = await withConsole({ destinations: [{ ...SQLITE, inputs: ["/scan"] }] });
  const frame = (width) =>
    engine.emit("/camera", {
      width,
      height: 2,
      encoding: "mono8",
      data: new Uint8Array(2 * width),
    });
  await frame(4);
  await engine.emit("/scan", { angle_min: 0, angle_increment: Math.PI / 2, ranges: [2, 1, 0] });
  const { page, panel } = await openPage(url, "data?topic=/scan", { expected: /404/ });
  const beams = panel("Picture")
    .getByRole("img", { name: "Laser scan with 2 returns" })
    .locator(".beams");
  const [ahead, left] = await until(async () => {
    const dots = (await beams.getAttribute("d"))
      .match(/-?[\d.]+ -?[\d.]+/g)
      .map((dot) => dot.split(" ").map(Number));
    expect(dots[0][1]).toBeLessThan(0);
    return dots;
  });
  expect(left[0]).toBeCloseTo(ahead[1] / 2, 0);
  await page.goto(`${url}#/data?topic=/camera`);
  for (const width of [6, 8]) {
    await until(async () => {
      await frame(width);
      expect(
        await panel("Picture")
          .locator("img")
          .evaluateAll((all) => all[0]?.naturalWidth),
      ).toBe(width);
    });
  }
});
