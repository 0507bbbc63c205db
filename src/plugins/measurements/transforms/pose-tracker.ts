import { quoted } from "../../../formats/payload-value.js";
import { type DcRecord, matchesTopic } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import { finiteFields, secondsBetween, unexpected } from "../robot/messages.js";
import { Edge, HISTORY_NS, type Update } from "./edge.js";
import { normalised, type Transform } from "./transform.js";
import { type Chain, type Pose, poseAlong, TransformTree } from "./tree.js";

const FRAMES_SHOWN_MAX = 50;

interface TrackerOptions {
  readonly global_frame: string;
  readonly robot_base_frame: string;
  readonly transform_timeout: number;
  readonly tf_topic: string;
  readonly tf_static_topic: string;
  /** Gives the pose in `odom` where the chain leads through it, which localisation never moves. */
  readonly prefersOdom?: boolean;
}

/** A TransformStamped, as far as it can be trusted. */
interface Message {
  readonly header?: { readonly stamp?: unknown; readonly frame_id?: unknown };
  readonly child_frame_id?: unknown;
  readonly transform?: { readonly translation?: unknown; readonly rotation?: unknown };
}

/** ROS 1 wrote `/odom` for what tf2 calls `odom`. */
export function frameName(id: unknown): string {
  return typeof id === "string" ? id.replace(/^\/+/, "") : "";
}

/** Text says why the transform cannot be used. */
export function updateOf(
  message: Message | null,
  received: bigint,
  isStatic: boolean,
): Update | string {
  const [parent, child] = [
    frameName(message?.header?.frame_id),
    frameName(message?.child_frame_id),
  ];
  const translation = finiteFields(message?.transform?.translation, ["x", "y", "z"]);
  const quaternion = finiteFields(message?.transform?.rotation, ["x", "y", "z", "w"]);
  const rotation = quaternion && normalised(quaternion);
  if (!parent || !child || parent === child) return `${between(parent, child)} needs two frames`;
  if (!translation || !rotation) return `${between(parent, child)} is not a finite, rigid motion`;
  const { sec, nanosec } = finiteFields(message?.header?.stamp, ["sec", "nanosec"]) ?? {};
  const stamp = BigInt(Math.trunc(sec ?? 0)) * 1_000_000_000n + BigInt(Math.trunc(nanosec ?? 0));
  return { parent, child, stamp, received, isStatic, transform: { translation, rotation } };
}

function between(parent: string, child: string): string {
  return `the transform from ${quoted(parent)} to ${quoted(child)}`;
}

/** Follows the pose of one frame in another. */
export class PoseTracker {
  readonly #options: TrackerOptions;
  readonly #tree = new TransformTree();
  #firstTick: bigint | undefined;
  #firstHeard: bigint | undefined;
  /** What the last pose was made of. */
  #taken: { readonly stamp: bigint; readonly updates: ReadonlySet<Update> } | undefined;

  constructor(options: TrackerOptions) {
    this.#options = options;
  }

  /** Keeps every good transform of the Record, and then throws `BadRecordError` for a bad one. */
  receive(record: DcRecord): void {
    const data = record.data as (Message & { readonly transforms?: unknown }) | null;
    const messages = data?.transform ? [data] : data?.transforms;
    if (!Array.isArray(messages)) throw unexpected(record, "a TFMessage or a TransformStamped");
    this.#firstHeard ??= record.time;
    const isStatic = matchesTopic(this.#options.tf_static_topic, record.topic);
    let fault: string | undefined;
    for (const message of messages) {
      const update = updateOf(message, record.time, isStatic);
      if (typeof update === "string") fault ??= update;
      else this.#tree.add(update);
    }
    if (fault) throw new BadRecordError(`on ${record.topic}, ${fault}`);
  }

  /** The newest pose, however old. */
  peek(): Transform | undefined {
    const chain = this.#chain();
    const pose = chain && poseAlong(chain);
    return pose instanceof Edge ? undefined : pose;
  }

  /** The pose, unless it is the one that was taken last. Throws when there is none to be had. */
  take(now: bigint): Transform | undefined {
    this.#firstTick ??= now;
    const { global_frame, robot_base_frame } = this.#options;
    const chain = this.#chain();
    if (!chain) return this.#lack(now, `nothing gives ${between(global_frame, robot_base_frame)}`);
    const edges = [...chain.aboveSource, ...chain.aboveTarget];
    const updates = edges.map((edge) => edge.newest).filter((update) => !update.isStatic);
    const silent = updates.find((update) => now - update.received > HISTORY_NS);
    if (silent) {
      return this.#lack(now, `${between(silent.parent, silent.child)} is no longer published`);
    }
    const pose = poseAlong(chain);
    if (pose instanceof Edge) {
      const ahead = between(pose.newest.parent, pose.newest.child);
      const fault = `${ahead} is stamped too far ahead of the rest of the chain`;
      return this.#lack(now, fault);
    }
    return this.#isNew(pose, updates) ? pose : undefined;
  }

  #chain(): Chain | undefined {
    const { global_frame, robot_base_frame, prefersOdom } = this.#options;
    const chain = this.#tree.chain(global_frame, robot_base_frame);
    if (!chain || !prefersOdom) return chain;
    const at = chain.aboveSource.findIndex(({ newest }) => /(^|[/_])odom$/.test(newest.parent));
    return at < 0 ? chain : { aboveSource: chain.aboveSource.slice(0, at + 1), aboveTarget: [] };
  }

  /** Where publishers do not stamp, only their messages show that the pose is still true. */
  #isNew({ stamp }: Pose, updates: readonly Update[]): boolean {
    const taken = this.#taken;
    if (taken?.stamp === stamp && updates.some((update) => taken.updates.has(update))) return false;
    this.#taken = { stamp, updates: new Set(updates) };
    return true;
  }

  #lack(now: bigint, fault: string): undefined {
    const { transform_timeout, tf_topic, tf_static_topic } = this.#options;
    const waited = secondsBetween(this.#firstHeard ?? this.#firstTick ?? now, now);
    if (Math.abs(waited) < transform_timeout) return undefined;
    const frames = this.#tree.frames();
    const shown = frames.slice(0, FRAMES_SHOWN_MAX).map(quoted).join(", ");
    const more =
      frames.length > FRAMES_SHOWN_MAX ? ` and ${frames.length - FRAMES_SHOWN_MAX} more` : "";
    const known = shown
      ? `the frames are ${shown}${more}`
      : `no frame has come on ${tf_topic} or ${tf_static_topic}`;
    throw new Error(`${fault}; ${known}`);
  }
}
