/** `action_msgs/msg/GoalStatusArray`, which every ROS 2 action publishes on `_action/status`. */
import type { DcRecord } from "../../../record/record.js";
import { fieldReader, unexpected } from "./messages.js";

export const GOAL_STATUS = {
  accepted: 1,
  executing: 2,
  canceling: 3,
  succeeded: 4,
  cancelled: 5,
  aborted: 6,
} as const;

export interface Goal {
  /** The UUID as 32 hexadecimal digits. */
  readonly id: string;
  readonly status: number;
  /** When the goal was accepted, in nanoseconds of the server's clock. 0 where that is not set. */
  readonly stamp: bigint;
}

interface GoalMessage {
  readonly goal_info?: {
    readonly goal_id?: { readonly uuid?: unknown };
    readonly stamp?: { readonly sec?: number; readonly nanosec?: number };
  };
  readonly status?: unknown;
}

const readList = fieldReader([["status_list"]]);

/** JSON has the bytes as a list, or in base64. */
export function goalIdOf(uuid: unknown): string {
  if (typeof uuid === "string") return Buffer.from(uuid, "base64").toString("hex");
  return Array.isArray(uuid) || uuid instanceof Uint8Array ? Buffer.from(uuid).toString("hex") : "";
}

/** Throws `BadRecordError`. */
export function goalsOf(record: DcRecord): Goal[] {
  const [list] = readList(record);
  if (!Array.isArray(list)) throw unexpected(record, "a GoalStatusArray");
  return list.map((goal: GoalMessage | null) => {
    if (typeof goal?.status !== "number") throw unexpected(record, "a GoalStatusArray");
    const { goal_id, stamp: { sec = 0, nanosec = 0 } = {} } = goal.goal_info ?? {};
    const stamp = BigInt(sec) * 1_000_000_000n + BigInt(nanosec);
    return { id: goalIdOf(goal_id?.uuid), status: goal.status, stamp };
  });
}

export function isActive({ status }: Goal): boolean {
  return status === GOAL_STATUS.accepted || status === GOAL_STATUS.executing;
}
