import type { Fleet } from "../../fleet/file/load.js";
import {
  FAULT_KINDS,
  type MockFault,
  type MockSettings,
  robotsUpTo,
} from "../../fleet/mock/mock-fleet.js";
import type { DrivenRobot } from "../../fleet/mock/motion.js";
import { didYouMean } from "../../support/did-you-mean.js";
import { ConfigError } from "../../support/errors.js";
import { durationFlag } from "../duration-flag.js";

const RATE_HZ_MAX = 1000;
const ROBOTS_MAX = 100_000;

/** By then the Rules know what is usual for the robot. */
const FAULT_START = "2s";

const FAULT = /^([a-z]+)(?::([^@+]+))?(?:@([^+]+))?(?:\+(.+))?$/i;

export interface MockFlags {
  readonly rate: string;
  readonly duration: string;
  readonly robots?: string;
  readonly fault?: readonly string[];
}

function faultOf(text: string, robots: readonly DrivenRobot[]): MockFault {
  const [, name = "", given, start = FAULT_START, lasts] = FAULT.exec(text.trim()) ?? [];
  const kind = FAULT_KINDS.find((one) => one === name.toLowerCase());
  if (!kind) {
    const form = "KIND[:ROBOT][@START][+LENGTH], as in stuck:tb1@5s+15s";
    throw new ConfigError(
      `--fault ${text}: write ${form}; the kinds are ${FAULT_KINDS.join(", ")}`,
    );
  }
  const ids = robots.map(({ id }) => id);
  const robot = given ?? robots.find(({ drive }) => drive)?.id ?? (ids[0] as string);
  if (!ids.includes(robot)) {
    throw new ConfigError(`--fault ${text}: there is no robot "${robot}"${didYouMean(robot, ids)}`);
  }
  const lastsMs = lasts === undefined ? undefined : durationFlag("--fault", lasts);
  return { kind, robot, startMs: durationFlag("--fault", start), lastsMs };
}

export function mockSettings(fleet: Fleet, flags: MockFlags): MockSettings {
  const rateHz = Number(flags.rate);
  if (!(rateHz > 0 && rateHz <= RATE_HZ_MAX)) {
    throw new ConfigError(`--rate: write readings a second, above 0 and at most ${RATE_HZ_MAX}`);
  }
  const count = Number(flags.robots ?? fleet.robots.length);
  if (!Number.isInteger(count) || count < 1 || count > ROBOTS_MAX) {
    throw new ConfigError(`--robots: write a whole number from 1 to ${ROBOTS_MAX}`);
  }
  const robots = robotsUpTo(fleet.robots, count);
  const durationMs = durationFlag("--duration", flags.duration);
  return {
    robots,
    rateHz,
    withStamp: fleet.producer.stamp,
    steps: durationMs > 0 ? Math.max(1, Math.round((durationMs * rateHz) / 1000)) : Infinity,
    faults: (flags.fault ?? [])
      .flatMap((list) => list.split(","))
      .map((one) => faultOf(one, robots)),
  };
}
