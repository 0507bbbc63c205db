/** How long an operator waits for the console's page in Chromium, with 1,000 robots at 5 Hz. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Browser, Locator, Page } from "playwright-core";
import { launchChromium } from "../scripts/chromium.js";
import type { Alert, AlertList } from "../src/console/api.js";
import { askControl } from "../src/protocols/local/control.js";
import type { Status } from "../src/record/ledger.js";
import { LIMIT, report, side } from "./measure.js";
import { CLI, freePort, inScratch } from "./processes.js";

const ROUNDS = 5;
const ROBOTS = 1000;
const TICK_MS = 200;
/** The fleet's past is stored before the first round. */
const PAST_RECORDS = 2_000_000;
const PAST_MS: number = (PAST_RECORDS / ROBOTS) * TICK_MS;
const SPIKE = 7.5;

const STORES = {
  SQLite: { destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }] },
  "the history": { destinations: [], history: {} },
};

/** One robot for each round stops, long enough ago that its Alert's plots are whole. */
const SOURCE: string = `
  const channels = Array.from({ length: ${ROBOTS} }, (_, robot) => (
    { topic: "/odom", encoding: "json", origin: "r" + robot }));
  function odometry(robot, ms) {
    const stopMs = robot < ${ROUNDS} ? 100000 + 40000 * robot : Infinity;
    const turn = robot + Math.min(ms, stopMs) / 8000;
    const speed = ms === stopMs - 20000 ? ${SPIKE} : ms < stopMs ? 0.5 : 0;
    const position = { x: 10 * (robot % 40) + 4 * Math.sin(turn), y: robot / 4 - 4 * Math.cos(turn), z: 0 };
    const orientation = { x: 0, y: 0, z: Math.sin(turn / 2), w: Math.cos(turn / 2) };
    return Buffer.from(JSON.stringify({ pose: { pose: { position, orientation } },
      twist: { twist: { linear: { x: speed, y: 0, z: 0 }, angular: { x: 0, y: 0, z: speed / 4 } } } }));
  }
  async function* read(signal) {
    const startMs = Date.now() - ${PAST_MS};
    for (let ms = 0; !signal.aborted; ms += ${TICK_MS}) {
      await new Promise((resolve) => setTimeout(resolve, Math.max(0, startMs + ms - Date.now())));
      yield { records: channels.map((channel, robot) => (
        { channel, time: BigInt(startMs + ms) * 1000000n + BigInt(robot * ${(TICK_MS * 1e6) / ROBOTS}),
          payload: odometry(robot, ms) })) };
    }
  }
  export default { role: "source", kind: "readings", create: () => ({ read }) };`;

const JOBS = {
  first: ["the first view", 2000],
  sheet: ["an Alert's sheet", 2000],
  zoom: ["a zoom", 300],
  topic: ["a first plot of over 2 million rows", undefined],
  topicZoom: ["a zoom in that plot", 300],
} as const;

type Waits = Record<keyof typeof JOBS, number>;

/** Playwright's own waits look ever more seldom, which would add to the time. */
async function msUntil(page: Page, selector: string, text: string): Promise<number> {
  const beganMs = performance.now();
  await page.waitForFunction(
    `document.querySelector(${JSON.stringify(selector)})?.textContent.includes(${JSON.stringify(text)})`,
    undefined,
    { polling: 10, timeout: 120_000 },
  );
  return performance.now() - beganMs;
}

async function msOf(act: Promise<unknown>, shown: () => Promise<unknown>): Promise<number> {
  const beganMs = performance.now();
  await act.then(shown);
  return performance.now() - beganMs;
}

/** From the end of a drag over the first plot, until the server's points for that range are drawn. */
async function zoom(page: Page, area: Locator): Promise<number> {
  await area.scrollIntoViewIfNeeded();
  const { x = 0, y = 0, width = 0 } = (await area.boundingBox()) ?? {};
  await page.mouse.move(x + 0.4 * width, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + 0.5 * width, y + 20);
  const zoomed = ".plots[aria-busy=false]:has([aria-label='Reset the range']:enabled)";
  return msOf(page.mouse.up(), () => msUntil(page, zoomed, "min "));
}

/** Each round has a robot of its own, so that nothing it plots has been read before. */
async function round(browser: Browser, url: string, alert: Alert): Promise<Waits> {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, bypassCSP: true });
  const area = page.locator(".plot-area").first();
  const open = (view: string, selector: string, text: string): Promise<number> =>
    msOf(page.goto(`${url}/#/${view}`), () => msUntil(page, selector, text));
  const plotted = [".plots[aria-busy=false]", `max ${SPIKE}`] as const;
  const data = `data?topic=/odom&field=twist.twist.linear.x&origin=${alert.robot_id}&span=0`;
  const waits = {
    first: await open("fleet", ".view:has(canvas) [aria-label=Robots]", "1,000"),
    sheet: await open(`fleet?alert=${alert.id}`, ...plotted),
    zoom: await zoom(page, area),
    topic: await open(data, `.area-plot ${plotted[0]}`, plotted[1]),
    topicZoom: await zoom(page, area),
  };
  await page.close();
  return waits;
}

/** Whether the past is stored, and the Records that come are the present's. */
async function hasCaughtUp(dataDir: string, beganMs: number): Promise<boolean> {
  const status = (await askControl(dataDir, { command: "status" }))?.result as Status | undefined;
  const due = PAST_RECORDS + ((Date.now() - beganMs - 10_000) / TICK_MS) * ROBOTS;
  const stored = status?.destinations.local?.delivered ?? status?.sources.fleet?.accepted ?? 0;
  return stored > Math.max(PAST_RECORDS, due);
}

async function roundsOn(keys: object, dir: string, browser: Browser): Promise<Waits[]> {
  const config = {
    plugins: ["./source.mjs"],
    shipper: { data_dir: "data" },
    sources: [{ id: "fleet", kind: "readings" }],
    fleet: {},
    rules: [{ id: "stuck_robot", kind: "stuck_robot", config: { when: "always" } }],
    ...keys,
  };
  writeFileSync(join(dir, "source.mjs"), SOURCE);
  writeFileSync(join(dir, "config.yaml"), JSON.stringify(config));
  const address = `127.0.0.1:${await freePort()}`;
  const args = [CLI, "run", join(dir, "config.yaml"), "--listen", address];
  const child = spawn(process.execPath, args, { stdio: "ignore" });
  const [exited, beganMs, url] = [once(child, "exit"), Date.now(), `http://${address}`];
  try {
    while (!(await hasCaughtUp(join(dir, "data"), beganMs))) {
      if (child.exitCode !== null) throw new Error(`dc-engine exited with ${child.exitCode}`);
      await delay(500);
    }
    await delay(3000);
    const list = (await (await fetch(`${url}/api/alerts`)).json()) as AlertList;
    const alerts = list.alerts.filter(({ alert_type }) => alert_type === "stuck_robot");
    if (alerts.length !== ROUNDS) throw new Error(`${alerts.length} Alerts, not ${ROUNDS}`);
    const rounds: Waits[] = [];
    for (const alert of alerts) rounds.push(await round(browser, url, alert));
    return rounds;
  } finally {
    child.kill("SIGKILL");
    await exited;
  }
}

export async function run(): Promise<void> {
  const browser = await launchChromium();
  try {
    for (const [store, keys] of Object.entries(STORES)) {
      const rounds = await inScratch((dir) => roundsOn(keys, dir, browser));
      for (const [key, [job, limitMs]] of Object.entries(JOBS)) {
        const waits = rounds.map((round) => round[key as keyof Waits]);
        report({
          job: `1,000 robots in ${store}: ${job}`,
          unit: "ms",
          ours: side("the console", waits),
          peer: limitMs ? side(LIMIT, [limitMs]) : side("a second", [1000]),
          ratio: "ours/peer",
          target: limitMs && { atMost: 1 },
        });
      }
    }
  } finally {
    await browser.close();
  }
}
