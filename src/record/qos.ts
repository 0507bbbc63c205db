/** The part of a ROS topic's quality of service that decides who can read it. */
export interface Qos {
  readonly reliability: "reliable" | "best_effort";
  readonly durability: "volatile" | "transient_local";
  readonly history: "keep_last" | "keep_all";
  readonly depth: number;
}

/** What `create_publisher(type, topic, 10)` gives. */
export const USUAL_QOS: Qos = {
  reliability: "reliable",
  durability: "volatile",
  history: "keep_last",
  depth: 10,
};

/** A channel's attribute. It is left out for a reliable and volatile topic, as most are. */
export const QOS_ATTRIBUTE = "ros2.qos";

/** Such as `best_effort` or `transient_local depth=5`. Only a latched topic's depth has an effect. */
export function qosAttributeOf({ reliability, durability, depth }: Qos): string | undefined {
  const words = [
    reliability === "best_effort" && reliability,
    durability === "transient_local" && `${durability} depth=${depth}`,
  ];
  return words.filter(Boolean).join(" ") || undefined;
}

export function parseQosAttribute(text: string = ""): Qos {
  const [, depth] = /\btransient_local depth=(\d{1,9})\b/.exec(text) ?? [];
  return {
    ...USUAL_QOS,
    ...(/\bbest_effort\b/.test(text) && { reliability: "best_effort" }),
    ...(depth !== undefined && { durability: "transient_local", depth: Number(depth) }),
  };
}
