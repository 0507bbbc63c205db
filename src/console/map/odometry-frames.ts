/** Where each robot's odometry frame lies on its map, from `/tf`. */
import { codecFor } from "../../formats/payload.js";
import { updateOf } from "../../plugins/measurements/transforms/pose-tracker.js";
import { yawOf } from "../../plugins/measurements/transforms/transform.js";
import type { RoutedRecord } from "../../record/routed.js";
import { bufferOf } from "../../support/bytes.js";
import type { PlanePose } from "../api.js";
import { namespaceOf, nearestTo, type Placed, type Published } from "./topics.js";

/** Origins and frames are the senders' to choose. */
const FRAMES_MAX = 16_384;
const MAP_FRAMES_MAX = 8;
const MESSAGE_BYTES_MAX: number = 256 * 1024;

interface Frame extends Published {
  readonly parent: string;
  readonly child: string;
  readonly pose: PlanePose;
  /** The Record's time, if it was read from the disk. */
  readonly storedAt: bigint | undefined;
}

function transformsIn({ channel, payload }: RoutedRecord): Parameters<typeof updateOf>[0][] {
  try {
    const { transforms } = codecFor(channel).decode(payload) as { transforms?: unknown };
    return Array.isArray(transforms) ? transforms : [];
  } catch {
    // A Destination parks a Record that cannot be decoded, and says why.
    return [];
  }
}

export class OdometryFrames {
  /** By origin, and then by namespace and child frame. */
  readonly #frames = new Map<string, Map<string, Frame>>();
  /** A part of the name of each map's frame. */
  readonly #mapFrames = ["map"];
  #count = 0;

  /** A map can have any frame, such as `world`. */
  expect(mapFrame: string): void {
    if (this.#isMapFrame(mapFrame) || this.#mapFrames.length >= MAP_FRAMES_MAX) return;
    if (mapFrame !== "" && !mapFrame.includes("odom")) this.#mapFrames.push(mapFrame);
  }

  /** A stored Record replaces only an older stored one. */
  add(record: RoutedRecord, isStored = false): void {
    const { origin, topic } = record.channel;
    const [bytes, isStatic] = [bufferOf(record.payload), topic.endsWith("_static")];
    // Most messages are of other frames, and searching is cheaper than decoding.
    const mayMatter = isStatic || this.#mapFrames.some((name) => bytes.includes(name));
    if (!mayMatter || bytes.length > MESSAGE_BYTES_MAX) return;
    for (const message of transformsIn(record)) {
      const update = updateOf(message, record.time, isStatic);
      if (typeof update === "string") continue;
      const { parent, child, transform } = update;
      if (!this.#isMapFrame(parent) && !child.includes("odom")) continue;
      const { x, y } = transform.translation;
      const pose = { x, y, yaw: yawOf(transform.rotation) };
      this.#set({
        origin,
        topic,
        parent,
        child,
        pose,
        storedAt: isStored ? record.time : undefined,
      });
    }
  }

  /** The robot's odometry frame in a map's frame. Undefined where nothing has said it. */
  of(robot: Placed, mapFrame: string, isRobot: (id: string) => boolean): PlanePose | undefined {
    if (robot.frame !== "" && robot.frame === mapFrame) return { x: 0, y: 0, yaw: 0 };
    const isOwn = (child: string): boolean =>
      robot.frame === "" ? child === "odom" || child === `${robot.id}/odom` : child === robot.frame;
    const frames = [...(this.#frames.get(robot.origin)?.values() ?? [])].filter(
      ({ parent, child }) => isOwn(child) && parent === (mapFrame || "map"),
    );
    return nearestTo(robot, frames, isRobot)?.pose;
  }

  #isMapFrame(frame: string): boolean {
    return this.#mapFrames.some((name) => frame.includes(name));
  }

  #set(frame: Frame): void {
    const key = `${namespaceOf(frame.topic)} ${frame.child}`;
    const frames = this.#frames.get(frame.origin) ?? new Map<string, Frame>();
    const [before, { storedAt }] = [frames.get(key), frame];
    const isOlder = storedAt !== undefined && storedAt <= (before?.storedAt ?? storedAt);
    const isFull = this.#count >= FRAMES_MAX;
    if (before ? isOlder : isFull) return;
    if (!before) this.#count++;
    this.#frames.set(frame.origin, frames.set(key, frame));
  }
}
