/** Raw mode: every topic of the graph that some patterns choose, under Tags of its own. */
import { z } from "zod";
import { topicOfTag } from "../../record/shape.js";
import type { Param } from "./param.js";
import type { Placed } from "./placed.js";
import type { Translation } from "./translation.js";

const EXCLUDED: readonly string[] = [
  "^/rosout$",
  "^/parameter_events$",
  "^/dc/measurement/",
  "^/dc/group/",
];

const EXCLUDED_TYPES: readonly string[] = [
  "^sensor_msgs/msg/(Image|CompressedImage|PointCloud|PointCloud2|LaserScan)$",
  "^tf2_msgs/msg/TFMessage$",
];

export interface RawMode {
  readonly source: Placed<object>;
  /** The key that names its Destination, and the input that this gains. */
  readonly destination: Param;
  readonly input: Placed<string>;
}

/** For DC, 0 is no limit. */
function limit(param: Param, fallback: number): Placed<number | undefined> {
  const value = param.as(z.number()) ?? fallback;
  return param.gives(value > 0 ? value : undefined);
}

function patterns(param: Param, fallback: readonly string[]): Placed<readonly string[]> {
  return param.gives(param.as(z.array(z.string())) ?? fallback);
}

export function rawModeOf(dc: Translation): RawMode | undefined {
  const raw = dc.nodes.dc_bridge.get("raw");
  const tagPrefix = raw.get("tag_prefix");
  const prefix = topicOfTag(
    tagPrefix.as(z.string().regex(/^\w[\w.]*$/, "it reads like dc.raw.")) ?? "dc.raw.",
  );
  const topic = raw.gives({
    name: "/**",
    include_regex: patterns(raw.get("include"), ["^/"]),
    exclude_regex: patterns(raw.get("exclude"), EXCLUDED),
    exclude_type_regex: patterns(raw.get("exclude_types"), EXCLUDED_TYPES),
    max_rate_hz: limit(raw.get("max_rate_hz"), 10),
    max_size: limit(raw.get("max_message_size_bytes"), 1024 * 1024),
  });
  // The graph announces topics, and the Source has one queue for them all.
  raw.get("rescan_interval_secs").as(z.number());
  raw.get("qos_depth").as(z.int());
  const destination = raw.get("destination");
  destination.text();
  if (!raw.get("enabled").flag(false)) return undefined;
  dc.needsGraph = true;
  const config = {
    topic_prefix: tagPrefix.gives(prefix),
    topics: [topic],
  };
  return {
    source: raw.gives({ id: dc.idFor("raw", "source"), kind: "ros2_live", config }),
    destination: destination.required(),
    input: tagPrefix.gives(`${prefix}**`),
  };
}
