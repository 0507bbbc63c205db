export interface DrivenRobot {
  readonly id: string;
  readonly spawn: Pose;
  /** Metres and radians a second. */
  readonly drive: { readonly linear: number; readonly angular: number } | null;
}

export interface Pose {
  readonly x: number;
  readonly y: number;
  readonly yaw: number;
}

/** Where a robot is when it has driven its pattern for that long. */
export function poseAfter({ spawn, drive }: DrivenRobot, seconds: number): Pose {
  const turned = (drive?.angular ?? 0) * seconds;
  // The chord of the arc, which holds for a straight line too.
  const shortening = turned === 0 ? 1 : Math.sin(turned / 2) / (turned / 2);
  const chord = (drive?.linear ?? 0) * seconds * shortening;
  const bearing = spawn.yaw + turned / 2;
  return {
    x: spawn.x + chord * Math.cos(bearing),
    y: spawn.y + chord * Math.sin(bearing),
    yaw: spawn.yaw + turned,
  };
}

export function rosTimeOf(ns: bigint): { sec: number; nanosec: number } {
  return { sec: Number(ns / 1_000_000_000n), nanosec: Number(ns % 1_000_000_000n) };
}
