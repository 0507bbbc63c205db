export const LIFECYCLE_COMMANDS = ["startup", "pause", "resume", "reset", "shutdown"] as const;

export type LifecycleCommand = (typeof LIFECYCLE_COMMANDS)[number];

/** Where a command leads. */
export type LifecycleState = "active" | "inactive" | "unconfigured" | "finalized";

/** What a reload has done to one part of the engine. */
export interface PartChange {
  /** `source`, `destination`, or a section of the configuration, such as `rules`. */
  readonly part: string;
  /** Of a Source or a Destination. */
  readonly id?: string;
  /** `updated` is for a setting that applies with no restart. */
  readonly change: "started" | "stopped" | "restarted" | "updated";
}

export function changeOf(wasRunning: boolean, isRunning: boolean): PartChange["change"] {
  return wasRunning ? (isRunning ? "restarted" : "stopped") : "started";
}

export function changeText({ part, id, change }: PartChange): string {
  return `${id === undefined ? part : `${part} ${id}`}: ${change}`;
}
