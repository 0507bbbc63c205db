import { sleep, systemClock } from "../../../support/clock.js";
import { ConfigError, messageOf } from "../../../support/errors.js";
import { durationFlag } from "../../duration-flag.js";
import type { FoundFleet } from "../../fleet-location.js";
import { printRows } from "../../operator.js";
import { print, warn } from "../../output.js";
import { stopSignal } from "../../running.js";
import { FleetPoller, type PollResult } from "./poller.js";
import { frameOf, Screen } from "./screen.js";

interface MonitorSettings {
  readonly intervalMs: number;
  readonly once?: boolean;
  readonly json?: boolean;
}

const INTERVAL_MS_MIN = 100;

export function intervalMsOf(text: string): number {
  const intervalMs = durationFlag("--interval", text);
  if (intervalMs >= INTERVAL_MS_MIN) return intervalMs;
  throw new ConfigError(`--interval is a duration of at least ${INTERVAL_MS_MIN}ms, such as 2s`);
}

function printLook(look: PollResult, { json, once }: MonitorSettings): Promise<void> {
  const time = new Date(look.timeMs).toISOString();
  if (json) return printRows(look.robots.map((robot) => ({ time, ...robot })));
  const { summary, header, rows } = frameOf(look);
  return print(`${[summary, header, ...rows].join("\n")}\n${once ? "" : "\n"}`);
}

/** Runs until a signal or the `q` key. A store that is out of reach at the start is an error. */
export async function monitor(fleet: FoundFleet, settings: MonitorSettings): Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;
  const stop = (): void => {
    stopping.abort();
    void fleet.store.close();
  };
  const poller = new FleetPoller(fleet);
  let screen: Screen | undefined;
  try {
    let look = await poller.look(signal);
    void stopSignal().then(stop);
    const isLive = process.stdout.isTTY && process.env.TERM !== "dumb";
    if (isLive && !settings.once && !settings.json) screen = new Screen(stop);
    for (let before: PollResult | undefined; !signal.aborted; ) {
      screen?.show(look);
      if (!screen && look.trouble && look.trouble !== before?.trouble) warn(look.trouble);
      if (!screen && look.robots !== before?.robots) await printLook(look, settings);
      if (settings.once) return;
      before = look;
      await sleep(systemClock, settings.intervalMs, signal);
      look = await poller.look(signal).catch((error) => ({ ...look, trouble: messageOf(error) }));
    }
  } finally {
    screen?.close();
    poller.close();
  }
}
