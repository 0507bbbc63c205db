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

function printResult(result: PollResult, { json, once }: MonitorSettings): Promise<void> {
  const time = new Date(result.timeMs).toISOString();
  if (json) return printRows(result.robots.map((robot) => ({ time, ...robot })));
  const { summary, header, rows } = frameOf(result);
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
    let result = await poller.poll(signal);
    void stopSignal().then(stop);
    const isLive = process.stdout.isTTY && process.env.TERM !== "dumb";
    if (isLive && !settings.once && !settings.json) screen = new Screen(stop);
    for (let before: PollResult | undefined; !signal.aborted; ) {
      screen?.show(result);
      if (!screen && result.trouble && result.trouble !== before?.trouble) warn(result.trouble);
      if (!screen && result.robots !== before?.robots) await printResult(result, settings);
      if (settings.once) return;
      before = result;
      await sleep(systemClock, settings.intervalMs, signal);
      result = await poller
        .poll(signal)
        .catch((error) => ({ ...result, trouble: messageOf(error) }));
    }
  } finally {
    screen?.close();
    poller.close();
  }
}
