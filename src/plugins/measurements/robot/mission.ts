/** Nav2's missions, from the status, the feedback and the results of its actions. It sends no goal. */
import { z } from "zod";
import type { DcRecord } from "../../../record/record.js";
import {
  defineMeasurement,
  type Measurement,
  type MeasurementDefinition,
} from "../../api/measurement.js";
import { absoluteTopic } from "../options.js";
import { AMOUNT, COUNT, listOf, objectOf, oneOf, TEXT } from "../sample-schema.js";
import { GOAL_STATUS, goalIdOf, goalsOf } from "./goal-status.js";
import { fieldReader, secondsBetween } from "./messages.js";

const OUTCOMES: Readonly<Record<number, string>> = {
  [GOAL_STATUS.succeeded]: "succeeded",
  [GOAL_STATUS.cancelled]: "cancelled",
  [GOAL_STATUS.aborted]: "aborted",
};

/** A server has one goal at a time, or two while one replaces the other. */
const RUNNING_MAX = 64;

const readFeedback = fieldReader([
  ["goal_id", "uuid"],
  ["feedback", "number_of_recoveries"],
]);

/** Each release of Nav2 has other fields. Humble's missed waypoints are bare numbers. */
interface Nav2Result {
  readonly error_code?: number;
  readonly error_msg?: string;
  readonly missed_waypoints?: readonly (number | MissedWaypoint)[];
}

interface MissedWaypoint extends Omit<Nav2Result, "missed_waypoints"> {
  readonly index?: number;
  readonly waypoint_index?: number;
  readonly waypoint_status?: number;
}

const WAYPOINT_STATUSES: readonly string[] = ["pending", "completed", "skipped", "failed"];

function waypointOf(given: number | MissedWaypoint): object {
  const missed: MissedWaypoint = typeof given === "number" ? { index: given } : given;
  const { index, waypoint_index, waypoint_status = -1, error_code = 0, error_msg = "" } = missed;
  return {
    index: waypoint_index ?? index,
    status: WAYPOINT_STATUSES[waypoint_status] ?? "failed",
    error_code,
    error_msg,
  };
}

/** A goal can succeed as an action, and still report an error. */
function endOf(status: string, result: Nav2Result | undefined): object {
  if (!result) return { outcome: status };
  const { error_code = 0, error_msg = "", missed_waypoints } = result;
  const outcome = status === "succeeded" && error_code !== 0 ? "failed" : status;
  return {
    outcome,
    ...(outcome !== "succeeded" && { reason: error_msg, error_code }),
    ...(missed_waypoints && { missed_waypoints: missed_waypoints.map(waypointOf) }),
  };
}

interface Mission {
  result?: Nav2Result;
  readonly startedNs: bigint;
  recoveries?: number;
}

class MissionWatcher implements Measurement {
  readonly #type: string;
  readonly #running = new Map<string, Mission>();
  /** The goals of the last status. A server lists a finished goal for some minutes. */
  #listed: Set<string> | undefined;
  #sequence = 0;

  constructor(type: string) {
    this.#type = type;
  }

  receive(record: DcRecord, publish: (sample: unknown) => void): void {
    if (record.topic.endsWith("/feedback")) {
      const [uuid, recoveries] = readFeedback(record);
      const mission = this.#running.get(goalIdOf(uuid));
      if (mission && typeof recoveries === "number") mission.recoveries = recoveries;
      return;
    }
    if (record.topic.endsWith("/get_result")) {
      const { goal_id, result } = (record.data ?? {}) as {
        goal_id?: { uuid?: unknown };
        result?: Nav2Result;
      };
      const mission = this.#running.get(goalIdOf(goal_id?.uuid));
      if (mission) mission.result = result;
      return;
    }
    const goals = goalsOf(record);
    const before = this.#listed;
    this.#listed = new Set(goals.map(({ id }) => id));
    const end = (id: string, outcome: string, details?: object): void => {
      const { startedNs, recoveries, result } = this.#running.get(id) as Mission;
      this.#running.delete(id);
      const duration_sec = Math.max(0, secondsBetween(startedNs, record.time));
      publish({
        ...this.#event("mission_end", id),
        ...endOf(outcome, result),
        ...details,
        duration_sec,
        ...(recoveries !== undefined && { recoveries }),
      });
    };
    for (const id of this.#running.keys()) {
      if (!this.#listed.has(id))
        end(id, "aborted", { reason: "the action server no longer lists the goal" });
    }
    for (const { id, status } of goals) {
      const outcome = OUTCOMES[status];
      // A goal that had ended before the first status is not of this run.
      const isNew = before ? !before.has(id) : outcome === undefined;
      if (isNew && !this.#running.has(id) && this.#running.size < RUNNING_MAX) {
        this.#running.set(id, { startedNs: record.time });
        publish(this.#event("mission_start", id));
      }
      if (outcome && this.#running.has(id)) end(id, outcome);
    }
  }

  #event(event: string, id: string): object {
    // DC writes the ids of this one action without dashes.
    const isPlain = this.#type === "navigate_through_poses";
    const mission_id = isPlain ? id : id.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    return { event, mission_id, mission_type: this.#type, sequence: ++this.#sequence };
  }
}

const SAMPLE = objectOf(
  {
    event: oneOf(["mission_start", "mission_end"]),
    mission_id: TEXT,
    mission_type: TEXT,
    sequence: COUNT,
  },
  {
    outcome: oneOf([...Object.values(OUTCOMES), "failed"]),
    error_code: COUNT,
    missed_waypoints: listOf({ type: "object" }),
    reason: TEXT,
    duration_sec: AMOUNT,
    recoveries: COUNT,
  },
);

type MissionDefinition<Kind extends string> = MeasurementDefinition<
  Kind,
  { action_name: string },
  { action_name?: string }
>;

function missionOf<const Kind extends string>(kind: Kind, type: string): MissionDefinition<Kind> {
  return defineMeasurement({
    kind,
    description: `The start and the end of each goal of Nav2's \`${type}\`.`,
    config: z.strictObject({
      action_name: z.string().min(1).max(255).default(type).describe("The action to watch."),
    }),
    sampleSchema: SAMPLE,
    inputs({ action_name }) {
      const action = `${absoluteTopic(action_name)}/_action`;
      // The feedback of `follow_waypoints` has no count of recoveries.
      const feedback =
        type === "follow_waypoints" ? [] : [{ topic: `${action}/feedback`, optional: true }];
      return [
        { topic: `${action}/status` },
        { topic: `${action}/get_result`, optional: true },
        ...feedback,
      ];
    },
    create: () => new MissionWatcher(type),
  });
}

export const missionNav2 = missionOf("mission_nav2", "navigate_to_pose");
export const missionNav2ThroughPoses = missionOf(
  "mission_nav2_through_poses",
  "navigate_through_poses",
);
export const missionNav2FollowWaypoints = missionOf(
  "mission_nav2_follow_waypoints",
  "follow_waypoints",
);
