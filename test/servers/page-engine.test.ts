import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { odometry, openPage, serve, shows, startEngine, useChromium } from "./page-rig.js";
import { newBucket } from "./s3-rig.js";

useChromium();

const litState = (page) =>
  page.locator(".state:is(.atomic, .final)[aria-current] > strong").first();

test("a Destination's machine backs off when its server is killed, and comes back", async () => {
  const server = await startEngine();
  const config = { address: `127.0.0.1:${server.port}` };
  const robot = await startEngine({
    shipper: { mode: "child", retry: { min_backoff: "1s", max_backoff: "2s" } },
    destinations: [{ id: "uplink", kind: "forward", inputs: ["/**"], config }],
  });
  await robot.send("gripper", [{ force: 1 }]);
  const { page, panel, button, tab } = await openPage(robot.url, "inspector");
  await panel("Actors").getByTitle("uplink/connection").click();
  await shows(litState(page), /^connected$/);
  await shows(panel("Statechart"), "always [and(hasBackoff, isRunning)]");

  await server.kill();
  await robot.send("gripper", [{ force: 2 }, { force: 3 }]);
  await shows(litState(page), /^waiting$/);
  await shows(panel("Context"), /failures: [1-9]/);
  await tab("Pipeline");
  await shows(panel("Flow"), /Backpressure: uplink.*Backpressure begins here\s+uplink/s);
  await shows(panel("Flow").getByRole("link", { name: "uplink" }), /[23] pending, \d+ s/);
  await page.goBack();

  await server.again();
  await shows(litState(page), /^connected$/);

  await button("This actor").click();
  await page.getByRole("searchbox", { name: "Filter" }).fill("backoff");
  await button("Step back").click();
  await shows(litState(page), /^connecting$/);
  await shows(panel("Statechart").locator(".taken"), "after backoff");
  await button("Resume").click();
  await shows(litState(page), /^connected$/);

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    button("Save trace").click(),
  ]);
  const file = join(scratch(), download.suggestedFilename());
  await download.saveAs(file);
  const { url } = await serve(["inspect", file, "--listen", "127.0.0.1:0"]);
  const saved = await openPage(url);
  await shows(saved.page.getByRole("banner"), "Saved trace");
  await saved.panel("Timeline").getByRole("button", { name: "→ waiting" }).first().click();
  await shows(litState(saved.page), /^waiting$/);

  // The Shipper's own process is supervised by a machine with nested states.
  await saved.button("Latest").click();
  await saved.panel("Actors").getByTitle("alive.running").click();
  await shows(saved.page.locator(".state[aria-current] > strong"), /\nalive\nrunning$/);
}, 120_000);

test("a dead letter is shown with its reason, and the button sends it again", async () => {
  let status = 400;
  const taken = [];
  const server = createServer(async (request, response) => {
    const body = (await request.toArray()).join("");
    if (status === 200) taken.push(body);
    response.writeHead(status).end("force is out of range");
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const config = { url: `http://127.0.0.1:${server.address().port}/` };
  const engine = await startEngine({
    destinations: [{ id: "web", kind: "http", inputs: ["/gripper"], config }],
  });
  await engine.send("gripper", [{ force: 99 }]);
  const { panel, button } = await openPage(engine.url, "pipeline");
  await shows(panel("Dead letters"), "force is out of range");
  await shows(panel("Losses by cause"), /web\s+dead\s+\S+\s+1/);

  status = 200;
  await button("Retry").click();
  await shows(panel("Dead letters"), /1 queued again.*No Record is parked/s);
  await until(() => expect(taken.join()).toContain('"force":99'));
});

test("an upload shows its progress, and the Uploader's process is in the actor tree", async () => {
  const root = scratch();
  const path = join(root, "scan.bin");
  writeFileSync(path, Buffer.alloc(8 * 2 ** 20));
  const { batch: _, ...bucket } = (await newBucket()).config;
  const config = { ...bucket, roots: [root], max_rate: "64KiB" };
  const engine = await startEngine({
    uploader: { quiet_period: "1ms" },
    destinations: [{ id: "bucket", kind: "s3", receives: "files", inputs: ["/scan"], config }],
  });
  const { page, panel, tab } = await openPage(engine.url, "pipeline");
  await shows(panel("Uploads"), "No File is on its way");
  await engine.send("scan", [{ local_paths: { scan: path } }]);
  await shows(panel("Uploads"), /scan\.bin.*[KM]iB of 8\.0 MiB/s);
  const share = await page.getByRole("progressbar").evaluate((bar) => bar.position);
  expect(share > 0 && share < 1).toBe(true);
  await tab("Inspector");
  await shows(panel("Actors"), /uploader\s+running\s+breaker bucket/);
});

test("the tail keeps every digit and can be paused, and any numeric field is plotted", async () => {
  const engine = await startEngine();
  const { page, panel, button } = await openPage(engine.url, "data");
  await shows(panel("Topics"), "No Record has arrived yet");
  await engine.send(
    "battery",
    range(5).map((n) => ({ volts: 12 + n, cell: { heat: 30.5 + n } })),
  );
  await shows(panel("Topics"), /\/battery.*volts: 16/s);
  await shows(panel("Plot"), /\b16 at/);
  await page.getByRole("combobox", { name: "Field" }).selectOption("cell.heat");
  await shows(panel("Plot"), "34.5 at");

  await button("Pause").click();
  await engine.send("battery", ['{"serial":9007199254740993,"cell":{"heat":77}}']);
  await shows(panel("Plot"), "77 at");
  expect(await panel("Tail").innerText()).not.toContain("serial");
  await button("Resume").click();
  await shows(panel("Tail"), '"serial": 9007199254740993');
});

test("the page says when the engine is silent or gone, keeps what it had, and recovers", async () => {
  const engine = await startEngine({ fleet: {}, rules: [] });
  await engine.send("odom", [odometry("before")]);
  const { page, panel } = await openPage(engine.url, "fleet", { expected: /net::ERR_/ });
  await shows(panel("Robots"), "before");

  // A cut link closes nothing: the stream only falls silent.
  await page.clock.install();
  await page.reload();
  await shows(panel("Robots"), "before");
  engine.child.kill("SIGSTOP");
  await until(async () => {
    await page.clock.fastForward(10_000);
    expect(await page.getByRole("alert").count()).toBe(1);
  });
  engine.child.kill("SIGCONT");
  await shows(page.getByRole("banner"), "Live");

  await engine.kill();
  await shows(page.getByRole("alert"), "No connection since");
  await shows(page.getByRole("banner"), "Disconnected");
  await shows(panel("Robots"), "before");

  await (await engine.again()).send("odom", [odometry("after")]);
  await shows(panel("Robots"), "after");
  await shows(page.getByRole("banner"), "Live");
  expect(await page.getByRole("alert").count()).toBe(0);
});

test("a console with a token asks for it, refuses a wrong one, and puts none in a URL", async () => {
  const engine = await startEngine({ console: { token: "open-sesame" } });
  const { page, panel, requests } = await openPage(engine.url, "pipeline", { expected: /401/ });
  const enter = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await enter("wrong");
  await shows(page.getByRole("alert"), "refused");
  await enter(" open-sesame ");
  await shows(panel("Ledger"), "ingest");
  await page.reload();
  await shows(panel("Dead letters"), "No Record is parked");
  expect([page.url(), ...requests].join()).not.toContain("sesame");
});
