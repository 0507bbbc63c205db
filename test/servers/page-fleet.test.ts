import { join } from "node:path";
import { expect, test } from "vitest";
import { range, until } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { odometry, openPage, serve, shows, startEngine, useChromium } from "./page-rig.js";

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
  await page.reload();
  await sheet.getByRole("button", { name: "Resolve" }).click();
  await shows(sheet, "Resolved");
  expect((await stored()).map(({ status }) => status)).toContain("resolved");
  await page.keyboard.press("Escape");
  await until(() => expect(page.url()).not.toContain("alert="));

  expect(requests.join()).not.toContain("elk");
  await page.setViewportSize({ width: 360, height: 740 });
  for (const [name, content] of [
    ["Pipeline", ".card"],
    ["Data", ".record"],
    ["Inspector", ".state"],
    ["Fleet", ".map"],
  ]) {
    await tab(name);
    await page.locator(content).first().waitFor();
    expect(await page.locator("html").evaluate((html) => html.scrollWidth), name).toBe(360);
  }
  expect(requests.join()).toContain("elk");
}, 120_000);

test("an Alert opens onto its capture, which downloads with the token", async () => {
  const engine = await startEngine({
    console: { token: "open-sesame" },
    rules: [{ id: "silent", kind: "silent_robot", config: { after: "200ms" } }],
    captures: [{ id: "incident", config: { topics: ["/**"], alerts: ["*"], after: "100ms" } }],
  });
  await engine.send("odom", [odometry("base")]);
  const { page, panel, button } = await openPage(engine.url, "fleet", { expected: /401/ });
  await page.getByLabel("Token").fill("open-sesame");
  await button("Open the console").click();
  await panel("Alerts").getByRole("link").click();
  const [download] = await Promise.all([page.waitForEvent("download"), button("Download").click()]);
  const file = join(scratch(), download.suggestedFilename());
  await download.saveAs(file);
  const { stdout } = await cli(["cat", file, "--topic", "/odom"]);
  expect(jsonLines(stdout)).toMatchObject([{ data: odometry("base") }]);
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

  for (const text of [markup, "<b>model</b>", "__proto__"]) await shows(panel("Robots"), text);
  await panel("Robots").getByRole("link", { name: "a&b=#c" }).click();
  await shows(panel("Robots").locator(".chosen"), "a&b=#c");
  await panel("Robots").getByRole("link", { name: markup }).click();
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
