import { expect, test } from "vitest";
import { goalStatuses, twist } from "../../rules/support.js";
import { jsonRecord, measurement, publisher } from "./support.js";

test("a mission has a start and an end, and a goal that ended before the run has neither", async () => {
  const mission = await measurement("mission_nav2");
  const status = publisher("/navigate_to_pose/_action/status", "action_msgs/msg/GoalStatusArray");
  const feedback = { goal_id: { uuid: Array(16).fill(2) }, feedback: { number_of_recoveries: 3 } };
  mission.receive(
    status(goalStatuses([1, 4]), 0),
    status(goalStatuses([1, 4], [2, 2]), 1),
    jsonRecord("/navigate_to_pose/_action/feedback", feedback, 2),
    status(goalStatuses([1, 4], [2, 6], [3, 2]), 5),
    status(goalStatuses([2, 6], [3, 5]), 6),
  );
  const mission_id = "02020202-0202-0202-0202-020202020202";
  expect(mission.published).toMatchObject([
    { event: "mission_start", mission_id, mission_type: "navigate_to_pose", sequence: 1 },
    { event: "mission_end", mission_id, outcome: "aborted", duration_sec: 4, recoveries: 3 },
    { event: "mission_start", sequence: 3 },
    { event: "mission_end", outcome: "cancelled", duration_sec: 1 },
  ]);
});

test("a goal that succeeds with an error code has failed", async () => {
  const mission = await measurement("mission_nav2_follow_waypoints");
  const [status, goal_id] = ["/follow_waypoints/_action/status", { uuid: Array(16).fill(1) }];
  const error = { error_code: 603, error_msg: "blocked" };
  const result = {
    ...error,
    missed_waypoints: [{ ...error, waypoint_index: 2, waypoint_status: 2 }],
  };
  mission.receive(
    jsonRecord(status, goalStatuses([1, 2])),
    jsonRecord("/follow_waypoints/_action/get_result", { goal_id, result }),
    jsonRecord(status, goalStatuses([1, 4])),
  );
  const missed_waypoints = [{ ...error, index: 2, status: "skipped" }];
  expect(mission.published[1]).toMatchObject({
    outcome: "failed",
    reason: "blocked",
    error_code: 603,
    missed_waypoints,
  });
});

test("a fault is raised, changed and cleared", async () => {
  const fault = await measurement("fault", { names: ["motor"] });
  const report = publisher("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray");
  const both = (level) => ({
    status: ["motor", "fan"].map((name) => ({ name, level, message: "m" })),
  });
  fault.receive(...[0, 0, 1, 2, 2, 0].map((level, t) => report(both(level), t)));
  const fault_started_at = "1970-01-01T00:00:02.000000Z";
  expect(fault.published).toMatchObject([
    { seq: 1, event: "raise", from_level: "OK", to_level: "WARN", previous_level_duration_s: 2 },
    { seq: 2, event: "change", state: "open", fault_started_at },
    { seq: 3, event: "clear", state: "closed", fault_started_at, duration_s: 3 },
  ]);
});

test("an intervention lies between autonomy and a person, and a stale mode is none", async () => {
  const keys = { velocity_topics: ["/nav", "/joy"], velocity_modes: ["autonomous", "teleop"] };
  const intervention = await measurement("intervention", keys);
  const samples = [];
  for (const [t, topic] of ["/nav", "/nav", "/joy", "/nav", "", "", "/joy"].entries()) {
    if (topic) intervention.receive(jsonRecord(topic, twist(1), t));
    samples.push(await intervention.sample(t));
  }
  expect(samples.filter(Boolean)).toMatchObject([
    { event: "start", to_mode: "teleop", previous_duration: 2, sequence: 1, open: true },
    { event: "end", from_mode: "teleop", previous_duration: 1, sequence: 2, open: false },
  ]);
});
