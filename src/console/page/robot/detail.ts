import { useState } from "preact/hooks";
import type { RobotDetail } from "../../api.js";
import { useGet } from "../client.js";
import { queryOf } from "../route.js";

const REFRESH_MS = 2000;

interface LoadedRobot {
  readonly reply?: RobotDetail | undefined;
  readonly error?: string;
  /** Gets it again now, as after a change. */
  refresh(): void;
}

export function useRobot(id: string): LoadedRobot {
  const [version, setVersion] = useState(0);
  const loaded = useGet<RobotDetail>(`/api/robot${queryOf({ id })}`, REFRESH_MS, version);
  return { ...loaded, refresh: () => setVersion((last) => last + 1) };
}

/** The time by the robot's clock, which its Records bear. */
export function robotTime({ report }: RobotDetail, serverMs: number): number {
  return serverMs + 1000 * (report?.clock_offset_s ?? 0);
}
