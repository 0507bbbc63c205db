import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { localised, occupancyGrid, odometry } from "../console/support.js";
import { range, until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { openPage, shows, startEngine, useChromium } from "./page-rig.js";
import { newBucket } from "./s3-rig.js";

useChromium();

const cardIn = (page, name) =>
  page.locator(".card").filter({ has: page.getByText(name, { exact: true }) });
const looks = (locator, tone) =>
  until(async () => expect(await locator.getAttribute("class")).toContain(tone));

test("parked Records and a silent server show, and a retry keeps to its Destination", async () => {
  const [left, right] = ["left", "right"].map((side) => `warehouse_north_gateway_upstream_${side}`);
  const taken = [];
  let status = 400;
  const server = createServer(async (request, response) => {
    const body = (await request.toArray()).join("");
    if (request.url === "/mute") return;
    if (status === 200) taken.push(...body.match(/"n":\d/g).map((n) => request.url + n.at(-1)));
    response.writeHead(status).end("no");
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  const to = (id, path) => {
    const config = { url: `http://127.0.0.1:${server.address().port}/${path}`, timeout: "10m" };
    return { id, kind: "http", inputs: ["/gripper"], config };
  };
  const engine = await startEngine({
    destinations: [to(left, "l"), to(right, "r"), to("mute", "mute")],
  });
  await engine.send("gripper", [{ n: 1 }, { n: 2 }, { n: 3 }]);
  const { page, panel, button } = await openPage(engine.url, "pipeline");
  await shows(cardIn(page, left), "3 parked");
  await looks(cardIn(page, left), "warn");
  const fits = (box) => box.scrollWidth <= box.clientWidth && box.scrollHeight <= box.clientHeight;
  for (const box of [cardIn(page, right), panel("Ledger").getByRole("cell", { name: right })]) {
    await until(async () => expect(await box.evaluate(fits)).toBe(true));
  }
  await shows(panel("Losses by cause"), /…\w*left/);

  status = 200;
  await button(`Retry 3 at ${left}`).waitFor();
  await panel("Dead letters")
    .getByRole("listitem")
    .filter({ hasText: left })
    .first()
    .getByRole("button")
    .click();
  await until(() => expect(taken).toEqual(["/l3"]));
  await button(`Retry 2 at ${left}`).click();
  await until(() => expect(taken).toEqual(["/l3", "/l1", "/l2"]));
  await shows(cardIn(page, right), "3 parked");

  const { letters } = await (await fetch(`${engine.url}api/dead-letters`)).json();
  await cli([
    "dead-letters",
    "retry",
    letters.find((letter) => JSON.stringify(letter).includes(right)).id,
    "--from",
    right,
    "--data-dir",
    engine.dataDir,
  ]);
  await until(() => expect(taken.slice(3)).toEqual(["/r3"]));

  await shows(panel("Flow"), /mute has had no answer from its server for \d+ s/);
  await looks(cardIn(page, "mute"), "bad");
  await looks(cardIn(page, left), "good");
}, 120_000);

test("each Files Destination has its own queue, and a missing Uploader and lost Files are red", async () => {
  const root = scratch();
  const { batch: _, ...bucket } = (await newBucket()).config;
  const to = (id, inputs) => {
    return { id, kind: "s3", receives: "files", inputs, config: { ...bucket, roots: [root] } };
  };
  const engine = await startEngine({
    uploader: { run_uploader: false, quiet_period: "1ms" },
    destinations: [to("all", ["/scan", "/map"]), to("maps", ["/map"])],
  });
  const named = (name) => {
    writeFileSync(join(root, name), name);
    return { local_paths: { file: join(root, name) } };
  };
  await engine.send("scan", [named("a.bin"), { local_paths: { file: join(root, "gone.bin") } }]);
  await engine.send("map", [named("b.pgm")]);
  const { page, panel } = await openPage(engine.url, "pipeline");
  await shows(panel("Flow"), "the Uploader is not running, so no File is sent");
  await looks(cardIn(page, "uploader").filter({ hasText: "Shipper" }), "bad");
  await looks(cardIn(page, "uploader").filter({ hasText: "Source" }), "quiet");
  await shows(cardIn(page, "all"), /stopped\s+3 Files/);
  await shows(cardIn(page, "maps"), /stopped\s+1 File\b/);
  await shows(page.locator(".figures"), /Backlog\s+3\s*3 Files/);

  startCli(["uploader", join(engine.dataDir, "../config.yaml"), "--data-dir", engine.dataDir]);
  await looks(panel("Uploads").getByText("3 uploaded"), "good");
  await looks(panel("Uploads").getByText("1 missing"), "bad");
  await shows(page.locator(".figures"), /Backlog\s+0.*Files lost\s+1/s);
  await shows(panel("Losses by cause"), /uploader\s+missing\s+not_on_disk\s+1/);

  const outside = join(scratch(), "c.bin");
  writeFileSync(outside, "c");
  await engine.send("scan", [{ local_paths: { file: outside } }]);
  await looks(panel("Uploads").getByText("1 refused"), "bad");
}, 120_000);

test("the inspector follows a killed child and a killed engine, and names an upload by its File", async () => {
  const root = join(scratch(), "scans");
  mkdirSync(root);
  writeFileSync(join(root, "first.bin"), Buffer.alloc(8 * 2 ** 20));
  const { batch: _, ...bucket } = (await newBucket()).config;
  const config = { ...bucket, roots: [root], max_rate: "8KiB" };
  const engine = await startEngine({
    shipper: { mode: "child" },
    uploader: { quiet_period: "1ms" },
    destinations: [
      { id: "local", kind: "sqlite", inputs: ["/**"] },
      { id: "bucket", kind: "s3", receives: "files", inputs: ["/scan"], config },
    ],
  });
  const { page, panel, button } = await openPage(engine.url, "inspector", {
    expected: /net::ERR_/,
  });
  await engine.send("scan", [{ local_paths: { scan: join(root, "first.bin") } }]);
  await shows(panel("Actors"), /scans\/first\.bin\s+uploading/);
  const connection = panel("Actors").getByTitle("shipper/local/connection");
  await shows(connection, "connected");

  const { actors } = await (await fetch(`${engine.url}api/trace`)).json();
  const child = actors.find(({ path }) => path[0] === "shipper");
  process.kill(Number.parseInt(child.id, 10), "SIGKILL");
  const entries = (name) => panel("Timeline").getByRole("button", { name });
  const list = panel("Timeline").locator(".scroll");
  await list.evaluate((box) => box.scrollTo(0, 400));
  await page.getByRole("searchbox", { name: "Filter" }).fill("e");
  expect(await list.evaluate((box) => box.scrollTop)).toBe(0);
  await page.getByRole("searchbox", { name: "Filter" }).fill("process shipper");
  await shows(panel("Timeline"), /process found.*process ended/s);
  await shows(connection, "connected");
  expect(await connection.getAttribute("class")).toBe("actor");

  await entries("process ended").click();
  await shows(connection, "stopped");
  await page.getByRole("searchbox", { name: "Filter" }).fill("process found uploader");
  await entries("process found").click();
  const uploader = panel("Actors").getByTitle(/^uploader: /);
  await uploader.waitFor();
  await page.getByRole("searchbox", { name: "Filter" }).fill("");
  await button("Step back").click();
  await uploader.waitFor({ state: "detached" });
  await button("Resume").click();

  const kept = () => readFileSync(join(engine.dataDir, "timeline.jsonl"), "utf8");
  await until(() => expect(kept()).toContain("process ended"));
  await engine.kill();
  await engine.again();
  await page.reload();
  await page.getByRole("searchbox", { name: "Filter" }).fill("process ended");
  await shows(panel("Timeline"), /stopped\s+engine.*stopped\s+shipper/s);
  await shows(connection, "connected");
}, 120_000);

test("the map lies under the robot where its origin, its rotation and the transform put it", async () => {
  const engine = await startEngine({ fleet: {}, rules: [] });
  // Turned by a quarter, the grid covers x from 6 to 10 and y from 0 to 8. Its wall is at the top left.
  const cells = range(32).map((at) => (at % 8 >= 4 && at >= 16 ? 100 : 0));
  const place = { width: 8, resolution: 1, x: 10, y: 0, yaw: Math.PI / 2 };
  await engine.send("map", [occupancyGrid(place, cells)]);
  await engine.send("odom", [{ header: { frame_id: "odom" }, ...odometry(2, 0) }]);
  const { page, panel } = await openPage(engine.url, "fleet");
  await shows(panel("Map"), /\/map of .*, with no transform to its odometry/);

  await engine.send("tf", [localised(8, 2, Math.PI / 2)]);
  const colourAt = (right, down) =>
    page.locator("canvas.map").evaluate(
      (canvas, [x, y]) => {
        const pen = canvas.getContext("2d");
        const { data } = pen.getImageData(canvas.width / 2 + x, canvas.height / 2 + y, 1, 1);
        return data.slice(0, 3).join();
      },
      [right, down],
    );
  const [wall, free] = ["107,116,133", "254,254,254"];
  await until(async () => {
    const corners = [colourAt(-23, -33), colourAt(23, -33), colourAt(-23, 33), colourAt(23, 33)];
    expect(await Promise.all(corners)).toEqual([wall, free, free, free]);
  });
  // The robot is at (8, 4), which is the grid's centre.
  await page.locator("canvas.map").click();
  await until(() => expect(page.url()).toMatch(/robot/));
});
