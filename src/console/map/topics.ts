/** The topics that place a robot on a map, and whose they are. */

export function isMapTopic(topic: string): boolean {
  return topic.endsWith("/map");
}

export function isTransformTopic(topic: string): boolean {
  return topic.endsWith("/tf") || topic.endsWith("/tf_static");
}

/** Such as `/tb1/` for `/tb1/map`, and `/` for `/map`. */
export function namespaceOf(topic: string): string {
  return topic.slice(0, topic.lastIndexOf("/") + 1);
}

export interface Published {
  readonly origin: string;
  readonly topic: string;
}

export function keyOf({ origin, topic }: Published): string {
  return JSON.stringify([origin, topic]);
}

export interface Placed extends Published {
  readonly id: string;
  /** The frame of its odometry. Empty where that is not known. */
  readonly frame: string;
}

/**
 * Of what the robot's origin publishes, that in the namespace nearest to the robot's odometry. Any
 * other namespace comes last, as `/rtabmap/map` must, unless it is another robot's.
 */
export function nearestTo<Item extends Published>(
  robot: Placed,
  items: readonly Item[],
  isRobot: (id: string) => boolean,
): Item | undefined {
  const nearness = ({ origin, topic }: Item): number => {
    const [namespace, first = ""] = [namespaceOf(topic), topic.split("/").slice(1, -1)[0]];
    if (origin !== robot.origin) return -1;
    if (robot.topic.startsWith(namespace) || first === robot.id) return namespace.length;
    return isRobot(first) ? -1 : 0;
  };
  return items.filter((item) => nearness(item) >= 0).sort((a, b) => nearness(b) - nearness(a))[0];
}
