/** rosbag2's `offered_qos_profiles`: YAML, with an entry for each publisher. */
import { type Qos, USUAL_QOS } from "../../record/qos.js";

const FOR_EVER = "{sec: 9223372036, nsec: 854775807}";

/** The largest depth that the channel's attribute can hold. */
const DEPTH_MAX = 999_999_999;

/** The policies are numbers: Humble reads nothing else, and later releases read both forms. */
export function profilesOf({ history, depth, reliability, durability }: Qos): string {
  return `- history: ${history === "keep_all" ? 2 : 1}
  depth: ${depth}
  reliability: ${reliability === "reliable" ? 1 : 2}
  durability: ${durability === "transient_local" ? 1 : 2}
  deadline: ${FOR_EVER}
  lifespan: ${FOR_EVER}
  liveliness: 1
  liveliness_lease_duration: ${FOR_EVER}
  avoid_ros_namespace_conventions: false`;
}

/** What one publisher offers in place of all the recorded ones: a policy that they all had. */
export function qosOfProfiles(profiles: string = ""): Qos {
  const valuesOf = (key: string): string[] =>
    Array.from(profiles.matchAll(new RegExp(`\\b${key}: *(\\w+)`, "g")), ([, value = ""]) => value);
  const allHave = (key: string, ...forms: string[]): boolean => {
    const values = valuesOf(key);
    return values.length > 0 && values.every((value) => forms.includes(value));
  };
  const depth = valuesOf("depth").reduce((sum, value) => sum + (Number(value) || 1), 0);
  return {
    ...USUAL_QOS,
    ...(allHave("reliability", "2", "best_effort") && { reliability: "best_effort" }),
    ...(allHave("durability", "1", "transient_local") && {
      durability: "transient_local",
      depth: Math.min(depth || 1, DEPTH_MAX),
    }),
  };
}
