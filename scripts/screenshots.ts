/** Takes the manual's pictures of the console, from the demo. Run `npm run build` first. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import type { Page } from "playwright-core";
import { launchChromium } from "./chromium.js";

const IMAGES = "docs/images";
/** Long enough for the trails to show where the robots go. */
const DRIVE_MS = 22_000;

async function addressIn(output: Readable): Promise<string> {
  let printed = "";
  for await (const chunk of output.iterator({ destroyOnReturn: false })) {
    printed += chunk;
    const [url] = /http:\/\/127\.0\.0\.1:\d+\//.exec(printed) ?? [];
    if (url) return url;
  }
  throw new Error("the demo ended without printing its address");
}

function shoot(page: Page, name: string): Promise<Buffer> {
  // The title is the engine's origin, which is the computer's name.
  const style = ".top .clip { display: none }";
  return page.screenshot({ path: join(IMAGES, `${name}.png`), style });
}

const cli: string = process.argv[2] ?? "dist/cli/main.js";
const dataDir: string = mkdtempSync(join(tmpdir(), "dc-"));
const browser = await launchChromium();
const demo = spawn(
  process.execPath,
  [cli, "demo", "--data-dir", dataDir, "--listen", "127.0.0.1:0"],
  {
    stdio: ["ignore", "pipe", "inherit"],
  },
);
const ended = once(demo, "close");
try {
  const url = await addressIn(demo.stdout);
  demo.stdout.resume();
  const page = await browser.newPage({ viewport: { width: 1280, height: 812 }, bypassCSP: true });
  await page.goto(url);
  await page.waitForTimeout(DRIVE_MS);
  await page.getByRole("button", { name: "Acknowledge" }).waitFor();
  await page.locator(".map-caption").waitFor();
  await shoot(page, "fleet");

  await page.goto(`${url}#/robot?id=tb2`);
  await page.getByRole("checkbox", { name: "/tb2/scan" }).waitFor();
  await shoot(page, "robot");

  await page.emulateMedia({ colorScheme: "dark" });
  await page.goto(`${url}#/inspector`);
  await page.locator(".state.atomic[aria-current]").first().waitFor();
  await shoot(page, "inspector");
} finally {
  await browser.close();
  demo.kill();
  await ended;
  rmSync(dataDir, { recursive: true });
}
