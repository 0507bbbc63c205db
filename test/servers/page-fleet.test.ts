import { join } from "node:path";
import { expect, test } from "vitest";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { range, until } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import {
  fitsWidth,
  odometry,
  openPage,
  serve,
  shows,
  startEngine,
  useChromium,
} from "./page-rig.js";

useChromium();

/** The middle of the map's pixels that have exactly this colour. */
const placeOf = (page, colour) =>
  page.locator("canvas.map").evaluate((canvas, [red, green, blue]) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const found = [];
    for (let at = 0; at < data.length; at += 4) {
      const same = data[at] === red && data[at + 1] === green && data[at + 2] === blue;
      if (same && data[at + 3] === 255) found.push(at / 4);
    }
    const mean = (of) => found.reduce((sum, pixel) => sum + of(pixel), 0) / found.length;
    return { x: mean((pixel) => pixel % canvas.width), y: mean((pixel) => pixel / canvas.width) };
  }, colour);

test("the demo shows robots driving, and its Alert is opened, acknowledged and resolved", async () => {
  const dataDir = scratch();
  const { url } = await serve(["demo", "--data-dir", dataDir, "--listen", "127.0.0.1:0"]);
  const { page, panel, button, tab, requests } = await openPage(url);
  const stored = async () =>
    jsonLines((await cli(["alerts", "--json", "--data-dir", dataDir])).stdout);

  // The table shows health once a robot has reported it, and only then has this button.
  await button("Motion").click();
  const x = panel("Robots").getByRole("row", { name: "tb1" }).getByRole("cell").nth(2);
  await shows(x, /\d/);
  const first = await x.innerText();
  await until(async () => expect(await x.innerText()).not.toBe(first));

  await shows(panel("Alerts"), /tb2 stuck_robot\s+open/);
  await shows(panel("Robots").getByRole("row").nth(1), "tb2");
  await button("Acknowledge").click();
  await shows(panel("Alerts"), "acknowledged");
  expect(await stored()).toMatchObject([{ robot_id: "tb2", status: "acknowledged" }]);

  await panel("Alerts").getByRole("link").focus();
  await page.keyboard.press("Enter");
  const sheet = page.getByRole("dialog");
  await sheet
    .getByRole("img", { name: /Plot of/ })
    .first()
    .waitFor();
  await button("Fetch this minute").waitFor();
  await page.reload();
  await sheet.getByRole("button", { name: "Resolve" }).click();
  await shows(sheet, /Resolved\s+\d/);
  expect((await stored()).map(({ status }) => status)).toContain("resolved");
  await page.keyboard.press("Escape");
  await until(() => expect(page.url()).not.toContain("alert="));

  await shows(panel("Map"), /\/tb1\/map of tb1$/m);
  await panel("Robots").getByRole("link", { name: "tb2" }).click();
  await shows(panel("History"), "/tb2/scan");
  await shows(panel("Missions"), "aborted");
  for (const [topic, name] of [
    ["scan", "Laser scan with 180 returns"],
    ["camera/compressed", "The last Record on"],
  ]) {
    await page.goto(`${url}#/data?topic=/tb1/${topic}`);
    await panel("Picture").getByRole("img", { name }).waitFor();
  }
  await tab("Fleet");

  expect(requests.join()).not.toContain("elk");
  await page.setViewportSize({ width: 360, height: 740 });
  for (const [name, content] of [
    ["Pipeline", ".card"],
    ["Data", ".record"],
    ["Report", ".area-report td"],
    ["Inspector", ".state"],
    ["Fleet", ".map"],
  ]) {
    await tab(name);
    await page.locator(content).first().waitFor();
    await fitsWidth(page);
  }
  expect(requests.join()).toContain("elk");
}, 120_000);

test("an Alert opens onto its capture, which downloads with the token, or says that it is being made", async () => {
  const engine = await startEngine({
    console: { token: "open-sesame" },
    rules: ["short", "long"].map((id) => ({
      id,
      kind: "silent_robot",
      config: { after: "200ms" },
    })),
    captures: [
      { id: "short", config: { topics: ["/**"], alerts: ["short"], after: "100ms" } },
      { id: "long", config: { topics: ["/**"], alerts: ["long"], after: "1h" } },
    ],
  });
  await engine.send("odom", [odometry("base")]);
  const { page, panel, button } = await openPage(engine.url, "fleet", { expected: /401/ });
  await page.getByLabel("Token").fill("open-sesame");
  await button("Open the console").click();
  await panel("Alerts").getByRole("link", { name: "short" }).click();
  const [download] = await Promise.all([page.waitForEvent("download"), button("Download").click()]);
  const file = join(scratch(), download.suggestedFilename());
  await download.saveAs(file);
  const { stdout } = await cli(["cat", file, "--topic", "/odom"]);
  expect(jsonLines(stdout)).toMatchObject([{ data: odometry("base") }]);

  await page.keyboard.press("Escape");
  await panel("Alerts").getByRole("link", { name: "long" }).click();
  await shows(page.getByRole("dialog"), "Its capture is being made");
});

test("each robot is on the map in its colour, with y up, and a click chooses it", async () => {
  const robots = [
    { id: "red", color: "1 0 0 1" },
    { id: "blue", color: "0 0 1 1" },
  ];
  const engine = await startEngine({ fleet: { robots }, rules: [] });
  const { page, panel } = await openPage(engine.url);
  await shows(panel("Map"), "No positions yet");
  await engine.send("odom", [odometry("red", 0, 0), odometry("blue", 6, 3)]);
  const blue = await until(async () => {
    const [from, to] = [await placeOf(page, [255, 0, 0]), await placeOf(page, [0, 0, 255])];
    expect((to.x - from.x) / (from.y - to.y)).toBeCloseTo(2, 1);
    expect(to.x).toBeGreaterThan(from.x);
    return to;
  });
  await page.locator("canvas.map").click({ position: blue });
  await shows(panel("Robots").locator(".chosen"), "blue");
});

test("a thousand robots can be scrolled, sorted and searched, with few rows in the page", async () => {
  const engine = await startEngine({ fleet: {}, rules: [] });
  await engine.send(
    "odom",
    range(1000).map((n) => odometry(`r${n}`, n % 40, n / 40)),
  );
  const { page, panel, button } = await openPage(engine.url);
  const names = panel("Robots").getByRole("link");
  await shows(panel("Robots").locator("header"), "1,000");
  expect(await names.count()).toBeLessThan(60);

  await button("Robot").click();
  await until(async () =>
    expect((await names.allInnerTexts()).slice(0, 12)).toEqual(range(12).map((n) => `r${n}`)),
  );
  await panel("Robots")
    .locator(".scroll")
    .evaluate((box) => box.scrollTo(0, box.scrollHeight));
  await shows(names.last(), "r999");
  await page.getByRole("searchbox").fill("r");
  await shows(names.first(), /^r0$/);
  await page.getByRole("searchbox").fill("R777");
  await until(async () => expect(await names.allInnerTexts()).toEqual(["r777"]));
});

test("robot ids, topics and payloads that look like markup stay text in every view", async () => {
  const markup = '<img src=x onerror="alert(1)">';
  const robots = [{ id: markup, model: "<b>model</b>", color: "url(x)" }];
  const rules = [{ id: "silent", kind: "silent_robot", config: { after: "200ms" } }];
  const engine = await startEngine({ fleet: { robots }, rules });
  await engine.send("odom", [odometry(markup), odometry("__proto__"), odometry("a&b=#c", 1)]);
  await engine.send("<i>&topic=#", [{ [markup]: 1, text: "</pre><script>alert(2)</script>" }]);
  const { page, panel, tab } = await openPage(engine.url);
  const injected = () => page.locator("main :is(img, script, b, i)").count();

  for (const text of ["<img ", "<b>model</b>", "__proto__"]) await shows(panel("Robots"), text);
  await panel("Robots").getByRole("button", { name: "Choose a&b=#c" }).click();
  await shows(panel("Robots").locator(".chosen"), "a&b=#c");
  await panel("Robots").getByRole("link", { name: markup }).click();
  await shows(page.locator(".robot-head"), markup);
  await panel("Alerts").getByRole("link", { name: markup }).click();
  await shows(page.getByRole("dialog"), markup);
  expect(await injected()).toBe(0);
  await page.keyboard.press("Escape");

  await tab("Data");
  await panel("Topics").getByRole("link", { name: "/<i>&topic=#" }).click();
  await shows(panel("Tail"), "</pre><script>alert(2)</script>");
  await page.getByRole("img", { name: `Plot of ${markup}` }).waitFor();
  expect(await injected()).toBe(0);
});

/** An engine whose Alerts the test opens, as another process on its store would. */
async function withAlerts() {
  const engine = await startEngine({ fleet: {}, rules: [] });
  const store = await openFleetStore({ dataDir: engine.dataDir, visitor: true });
  await engine.send("odom", [odometry("r0")]);
  await until(async () => expect(await store.robots()).toHaveLength(1));
  let time = BigInt(Date.now() - 86_400_000) * 1_000_000n;
  const change = (action, robot, type = "stuck") => {
    time += 120_000_000_000n;
    return { action, robot, type, time };
  };
  const statuses = async () =>
    Object.fromEntries((await store.alerts()).map((one) => [one.robot_id, one.status]));
  const open = (robot, type) => store.apply([change("open", robot, type)]);
  return { engine, store, change, open, statuses };
}

test("the Alerts hold still under the pointer, and Resolve can be taken back", async () => {
  const { engine, store, change, open, statuses } = await withAlerts();
  for (const robot of ["r1", "r2", "r3"]) await open(robot);
  await store.acknowledge(3, 1n);
  const { page, panel } = await openPage(engine.url);
  const row = (robot) => panel("Alerts").getByRole("listitem").filter({ hasText: robot });
  const inOrder = (...robots) =>
    until(async () =>
      expect(await panel("Alerts").locator("strong").allInnerTexts()).toEqual(robots),
    );
  await inOrder("r2", "r1", "r3");

  const resolve = row("r1").getByRole("button", { name: "Resolve" });
  await resolve.hover();
  const place = await resolve.boundingBox();
  await store.apply([change("open", "r4"), change("recover", "r2")]);
  await inOrder("r2", "r1", "r3", "r4");
  await shows(row("r2"), "resolved");
  await shows(panel("Alerts").locator("header"), "1 new");
  const press = () => page.mouse.click(place.x + 10, place.y + 10);
  await page.clock.install();
  // The page's clock runs on meanwhile, and cannot be paused at a time that it has passed.
  await until(() => page.clock.pauseAt(Date.now() + 1000));
  await press();
  await shows(row("r1"), /resolving.*Undo/s);
  await press();
  await shows(row("r1"), /open.*Resolve/s);
  await row("r3").getByRole("button", { name: "Resolve" }).click();
  await page.clock.runFor(5000);
  await page.clock.resume();
  await until(async () =>
    expect(await statuses()).toEqual({ r1: "open", r2: "resolved", r3: "resolved", r4: "open" }),
  );
  await page.mouse.move(0, 0);
  await inOrder("r4", "r1");

  await row("r4").getByRole("button", { name: "Resolve" }).click();
  await page.goto("about:blank");
  await until(async () => expect(await statuses()).toMatchObject({ r1: "open", r4: "resolved" }));
});

test("the robots are sorted by backlog, losses, disk and version", async () => {
  const { engine, store } = await withAlerts();
  const time = BigInt(Date.now()) * 1_000_000n;
  const reports = [
    ["r0", 9, 0, 2 ** 40, "0.9.0"],
    ["r1", 100, 20, 2 ** 20, "0.10.0"],
    ["r2", 0, 3, 2 ** 30, "0.2.0"],
  ].map(([robot_id, records, overflow, disk_free_bytes, version]) => ({
    ...{ robot_id, backlog: { records }, losses: { overflow }, disk_free_bytes, version },
    ...{ received_at: new Date().toISOString(), interval_s: 3600 },
  }));
  const beats = reports.map(({ robot_id }) => ({ robot: robot_id, time }));
  await store.saveHealth(reports, beats, time);
  const { panel, button } = await openPage(engine.url);
  for (const [column, order] of [
    ["Backlog", "r1 r0 r2"],
    ["Lost", "r1 r2 r0"],
    ["Disk free", "r0 r2 r1"],
    ["Version", "r2 r0 r1"],
  ]) {
    await button(column).click();
    await shows(panel("Robots").getByRole("link"), order.replaceAll(" ", "\n"));
  }
});

test("on a phone, old and second Alerts are found, the buttons stay put, and a failure ends with its outage", async () => {
  const { engine, store, change, open } = await withAlerts();
  const episode = (robot) => [change("open", robot), change("recover", robot)];
  await store.apply(["early", ...range(110).map(() => "busy")].flatMap(episode));
  for (const type of ["low_battery", "overheated"]) await open("r1", type);
  const phone = { viewport: { width: 360, height: 740 }, hasTouch: true, expected: /ERR_/ };
  const { page, panel, button } = await openPage(engine.url, "fleet?robot=early", phone);
  const alerts = panel("Alerts").getByRole("listitem");
  await button("Resolved").tap();
  await shows(alerts, "early stuck");
  await button("early").tap();
  await button("Resolved").tap();
  for (const page of ["1 to 50", "51 to 100"]) {
    await shows(panel("Alerts"), page);
    await button("Older").tap();
  }
  await shows(alerts.last(), "early stuck");
  await button("Unresolved").tap();

  for (const type of ["low_battery", "overheated"]) {
    await page.getByRole("searchbox").fill("no such");
    await shows(panel("Robots"), "No robot matches");
    await page.getByRole("searchbox").fill(type);
    await shows(panel("Robots").getByRole("link"), /^r1$/);
  }

  const buttons = alerts.getByRole("button");
  const acknowledge = (type) =>
    alerts.filter({ hasText: type }).getByRole("button", { name: "Acknowledge" }).tap();
  const places = () =>
    buttons.evaluateAll((all) =>
      all.map((one) => [one.offsetLeft, one.offsetTop, one.offsetWidth, one.offsetHeight]),
    );
  await shows(alerts, /overheated.*low_battery/s);
  const before = await places();
  expect(Math.min(...before.flatMap((place) => place.slice(2)))).toBeGreaterThanOrEqual(44);
  await acknowledge("overheated");
  await shows(alerts, /overheated\s+acknowledged/);
  expect(await places()).toEqual(before);

  await engine.kill();
  // The list is put in order 6 s after the last touch, and a row that has just moved takes no press.
  await until(async () => {
    await acknowledge("low_battery");
    expect((await alerts.allInnerTexts()).join()).toContain("does not answer");
  });
  await engine.again();
  await until(async () => expect(await page.getByRole("alert").count()).toBe(0));
  await shows(alerts, /low_battery\s+open/);

  const long = ["0017", "0018"].map((number) => `warehouse-north-hall-two-forklift-${number}`);
  await engine.send(
    "odom",
    long.map((robot) => odometry(robot)),
  );
  for (const robot of long) await open(robot);
  await page.getByRole("searchbox").fill("forklift");
  for (const name of ["Robots", "Alerts"]) {
    const links = panel(name).getByRole("link", { name: "forklift" });
    await shows(links, /0017.*0018|0018.*0017/s);
    const overflows = (all) => all.map((link) => link.scrollWidth - link.clientWidth);
    await until(async () => expect(await links.evaluateAll(overflows)).toEqual([0, 0]));
  }
});
