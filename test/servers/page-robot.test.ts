/** A server's console with an enrolled robot at the end of a real link, and a robot's own console. */
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { nanosAt, odometry, withConsole } from "../console/support.js";
import { startRobot } from "../forward/link-rig.js";
import { range, until } from "../support/basics.js";
import { cli, jsonLines } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { freePort } from "../support/network.js";
import { fitsWidth, openPage, shows, startEngine, useChromium } from "./page-rig.js";
import { database } from "./postgres-rig.js";

useChromium();

const WATCHING = {
  history: {},
  fleet: {},
  rules: [{ id: "stuck_robot", kind: "stuck_robot", config: { when: "always", after: "10s" } }],
};

/** Three minutes up to now, at 2 Hz. The robot drives for the first two, and then stands. */
async function driveAndStop(engine) {
  const stopMs = Math.floor(Date.now() / 1000) * 1000 - 60_000;
  const emits = range(361).flatMap((step) => {
    const seconds = step / 2 - 120;
    const at = { time: nanosAt(stopMs + 1000 * seconds) };
    const speed = seconds < 0 ? 0.5 : 0;
    return [
      engine.emit("/odom", odometry(60 + seconds * speed, 0, { speed }), at),
      engine.emit("/scan", { seconds }, at),
      engine.emit("/private", { seconds }, at),
    ];
  });
  await Promise.all(emits);
  return stopMs;
}

async function downloaded(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
  const file = join(scratch(), download.suggestedFilename());
  await download.saveAs(file);
  return file;
}

async function catOf(file) {
  const { stdout, code } = await cli(["cat", file]);
  expect(code).toBe(0);
  const records = jsonLines(stdout);
  return {
    topics: [...new Set(records.map(({ topic }) => topic))].sort(),
    seconds: records.flatMap(({ topic, data }) => (topic === "/scan" ? data.seconds : [])),
  };
}

/** Between two shares of the element's width. */
async function dragAcross(page, element, from, to) {
  await element.scrollIntoViewIfNeeded();
  const { x, y, width, height } = await element.boundingBox();
  await page.mouse.move(x + from * width, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + to * width, y + height / 2, { steps: 3 });
  await page.mouse.up();
}

const paramsOf = (page) => Object.fromEntries(new URLSearchParams(page.url().split("?")[1]));

async function startFleet() {
  const port = await freePort();
  const server = await startEngine({
    sources: [{ id: "in", kind: "forward", config: { listen: `127.0.0.1:${port}`, tokens: true } }],
    fleet: {},
    rules: [],
  });
  const command = async (...args) => (await cli([...args, "--data-dir", server.dataDir])).stdout;
  const enrolled = async (name, options, keys) => {
    const [{ token }] = jsonLines(await command("enroll", name, "--json"));
    return startRobot({ port }, { token, ...options }, keys);
  };
  const uplink = { inputs: ["/odom", "/dc/measurement/**"] };
  const robot = await enrolled("r1", { allow_fetch: ["/odom", "/scan"] }, { ...WATCHING, uplink });
  return { server, command, enrolled, robot, stopMs: await driveAndStop(robot.engine) };
}

test("on a server, an operator goes from a stuck Alert to the second of the stop, that minute's MCAP, the robot's page and the report", async () => {
  const { server, command, enrolled, robot, stopMs } = await startFleet();
  const mission = { event: "mission_end", mission_id: "to dock", outcome: "aborted" };
  await robot.engine.emit("/dc/measurement/mission", mission);
  const other = await enrolled("r2", {}, { history: {} });
  await other.engine.emit("/note", {});
  const { page, panel, button, tab } = await openPage(server.url, "", { timezoneId: "UTC" });
  await panel("Alerts").getByRole("link", { name: "r1 stuck_robot" }).click();
  const sheet = page.getByRole("dialog");
  await shows(sheet, /linear\.x.*min 0, max 0\.5/s);
  await sheet.locator(".plots[aria-busy=false]").waitFor();

  // The plots reach a minute to either side of the Alert, which opened 10 s after the stop.
  const plot = sheet.locator(".plot-area").first();
  await dragAcross(page, plot, 45 / 120, 55 / 120);
  await shows(sheet.locator(".plot-tools"), /\((10|9\.\d+) s\)/);
  await sheet.locator(".plots[aria-busy=false]").waitFor();
  await dragAcross(page, plot, 0.425, 0.525);
  await until(() => expect(paramsOf(page).to - paramsOf(page).from).toBeCloseTo(1000, -2));
  await sheet.locator(".plots[aria-busy=false]").waitFor();
  for (const [ms, speed] of [
    [stopMs - 500, 0.5],
    [stopMs, 0],
  ]) {
    const { from, to } = paramsOf(page);
    const { width } = await plot.boundingBox();
    await plot.hover({ position: { x: (width * (ms - from)) / (to - from), y: 20 } });
    await shows(sheet, new RegExp(`\\s${speed} at ${new Date(ms).toISOString().slice(11, 23)}`));
  }

  await button("Fetch this minute").click();
  const { topics, seconds } = await catOf(await downloaded(page, button("Download")));
  expect(topics).toEqual(["/odom", "/scan"]);
  expect(seconds[0]).toBeOneOf([-31, -30]);
  expect(seconds).toEqual(range(121).map((step) => seconds[0] + step / 2));

  await sheet.getByLabel("Note").fill("a pallet <b>blocks</b> it");
  await sheet.getByRole("button", { name: "Acknowledge" }).click();
  await shows(sheet.locator(".facts"), "a pallet <b>blocks</b> it");
  await until(async () =>
    expect(await robot.fleet.alerts()).toMatchObject([
      { acknowledged_note: "a pallet <b>blocks</b> it" },
    ]),
  );
  await sheet.getByLabel("Alerts to silence").selectOption("stuck_robot");
  await button("Silence").click();
  await shows(panel("Silences"), /stuck_robot until/);
  await button("End").click();
  await button("End").waitFor({ state: "detached" });
  await page.keyboard.press("Escape");

  await shows(panel("Robots").getByRole("row", { name: "r2" }), /GiB\s+\d+\.\d+\.\d+/);
  await panel("Robots").getByRole("link", { name: "r2" }).click();
  await shows(panel("History"), "The robot lets nothing be fetched");
  await page.goBack();

  // One Record that takes a minute to cross is r2's backlog.
  other.link.bytesPerSecond = 20_000;
  await other.engine.emit("/image", randomBytes(2_000_000));
  const names = panel("Robots").getByRole("link");
  await button("Backlog").click();
  await shows(names, "r2\nr1");
  await button("Backlog").click();
  await shows(names, "r1\nr2");

  await panel("Robots").getByRole("link", { name: "r1" }).click();
  await shows(page.locator(".figures"), /Records lost\s+0\s+Disk free\s+[\d.]+ GiB/);
  await shows(panel("Link"), /up.*127\.0\.0\.1.*valid.*stuck_robot/s);
  await shows(panel("Alerts"), "r1 stuck_robot");
  await shows(panel("History"), /2 topics.*\/odom.*\/scan/s);
  expect(await panel("History").innerText()).not.toContain("/private");

  await panel("History").getByRole("checkbox", { name: "/scan" }).check();
  await dragAcross(page, page.locator(".spans-surface"), 1 / 3, 1 / 2);
  await until(() => expect(paramsOf(page).end - paramsOf(page).start).toBeCloseTo(31_000, -3.5));
  Object.assign(robot.link, { isDown: true }).reset();
  await shows(panel("Link"), "down");
  await button("Fetch").click();
  await shows(panel("Fetches"), "It goes on when the robot has a link");
  expect(await panel("Fetches").getByRole("progressbar").count()).toBe(1);
  robot.link.isDown = false;
  const newest = panel("Fetches").getByRole("listitem").first();
  const chosen = await catOf(
    await downloaded(page, newest.getByRole("button", { name: "Download" })),
  );
  expect(chosen.topics).toEqual(["/scan"]);
  expect([chosen.seconds[0], chosen.seconds.at(-1)]).toEqual([
    expect.closeTo(-60, -0.5),
    expect.closeTo(-30, -0.5),
  ]);

  await page.getByLabel("Reason").fill("new wheels");
  await page.getByLabel("For how long").selectOption("for 4 h");
  await button("Silence").click();
  await shows(page.locator(".robot-head"), "silenced");
  const [silence] = jsonLines(await command("silences", "--json"));
  expect(silence).toMatchObject({ robot_id: "r1", alert_type: null, reason: "new wheels" });
  expect(Date.parse(silence.ends_at) - Date.parse(silence.created_at)).toBe(4 * 3_600_000);
  await button("End").click();
  await until(async () => expect(await button("End").count()).toBe(0));

  await shows(panel("Missions"), /aborted\s+to dock/);
  await page.setViewportSize({ width: 360, height: 740 });
  await fitsWidth(page);
  await tab("Report");
  await shows(page.locator(".figures"), /Distance\s+60\.0 m.*Alerts\s+1.*Missions\s+1/s);
  expect(readFileSync(await downloaded(page, button("CSV")), "utf8")).toBe(
    await command("report", "--csv"),
  );
}, 180_000);

test("with everything in PostgreSQL, notes are kept, an hour is plotted, and the report is the command's", async () => {
  const { url: connection, sql } = await database();
  const config = { url: connection };
  const { engine, url, dir } = await withConsole({
    origin: "r1",
    fleet: { store: { kind: "postgres", config } },
    rules: WATCHING.rules,
    destinations: [{ id: "pg", kind: "postgres", inputs: ["/**"], config }],
  });
  await driveAndStop(engine);
  const { page, panel, button, tab } = await openPage(url, "", { timezoneId: "UTC" });
  await panel("Alerts").getByRole("link", { name: "r1 stuck_robot" }).click();
  const sheet = page.getByRole("dialog");
  const notes = { Acknowledge: "it's a pallet; --", Resolve: "moved it" };
  for (const [name, note] of Object.entries(notes)) {
    await sheet.getByLabel("Note").fill(note);
    await sheet.getByRole("button", { name }).click();
    await shows(sheet.locator(".facts"), note);
    if (name === "Acknowledge")
      await until(async () => expect(await sheet.getByLabel("Note").inputValue()).toBe(""));
  }
  expect(await sql("SELECT status FROM alerts WHERE id = 1")).toEqual([{ status: "resolved" }]);
  expect(jsonLines((await cli(["alerts", "--json", "--data-dir", dir])).stdout)).toContainEqual(
    expect.objectContaining({ acknowledged_note: notes.Acknowledge, resolved_note: notes.Resolve }),
  );

  await page.goto(`${url}#/data?topic=/scan`);
  await button("1 h").click();
  await shows(panel("Plot"), /\((1 h|60 min)\).*min -120, max 60/s);

  await tab("Report");
  await shows(page.locator(".figures"), /Distance\s+60\.0 m.*Alerts\s+1/s);
  const { stdout } = await cli(["report", "--csv", "--data-dir", dir]);
  expect(readFileSync(await downloaded(page, button("CSV")), "utf8")).toBe(stdout);
}, 120_000);

test("on a robot's own console, the same button and page export from its own history", async () => {
  const { engine, url } = await withConsole({ origin: "r1", ...WATCHING });
  await driveAndStop(engine);
  const { page, panel, button } = await openPage(url);
  await panel("Alerts").getByRole("link", { name: "r1 stuck_robot" }).click();
  await button("Export this minute").click();
  const { topics, seconds } = await catOf(await downloaded(page, button("Download")));
  expect(topics).toEqual(["/dc/alerts", "/odom", "/private", "/scan"]);
  expect(seconds).toHaveLength(121);

  await page.getByRole("link", { name: "Choose another range" }).click();
  await shows(panel("Link"), "this computer");
  await shows(panel("History"), /\/private.*60 s of all topics/s);
  await panel("History").getByLabel("From", { exact: true }).fill("2020-01-01T00:00");
  await shows(panel("History"), /\d y of all topics/);
  await button("Export").click();
  await shows(panel("Exports"), /partial.*the window begins before.*done/s);

  for (const side of ["left_wheel_odometry", "right_wheel_odometry"])
    await engine.emit(`/base_velocity_controller/${side}`, {});
  await page.setViewportSize({ width: 360, height: 740 });
  const names = panel("History").locator("label > span", { hasText: "odometry" });
  const overflows = (all) => all.map((name) => name.scrollWidth - name.clientWidth);
  await until(async () => expect(await names.evaluateAll(overflows)).toEqual([0, 0]));
  await fitsWidth(page);
});
