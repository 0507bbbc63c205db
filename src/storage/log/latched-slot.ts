/** Which latched message replaces which. */
import { codecFor } from "../../formats/payload.js";
import { parseQosAttribute, QOS_ATTRIBUTE } from "../../record/qos.js";
import type { Channel } from "../../record/record.js";
import type { RoutedRecord } from "../../record/routed.js";
import { BadRecordError } from "../../support/errors.js";

interface Transform {
  readonly header?: { readonly frame_id?: string };
  readonly child_frame_id: string;
  readonly transform?: unknown;
}

/** tf2 accepts only a latched `/tf_static`, so that is one even where the QoS is not known. */
export function isLatchedChannel({ topic, attrs }: Channel): boolean {
  const qos = attrs?.[QOS_ATTRIBUTE];
  const saysSo = qos !== undefined && parseQosAttribute(qos).durability === "transient_local";
  return saysSo || topic.endsWith("/tf_static");
}

function isTransform(value: unknown): value is Transform {
  return typeof (value as Partial<Transform> | null)?.child_frame_id === "string";
}

/** Undefined for any other message, and for one that has only the type's name and not its fields. */
export function transformsOf({ channel, payload }: RoutedRecord): readonly Transform[] | undefined {
  if (channel.schema?.name !== "tf2_msgs/msg/TFMessage") return undefined;
  try {
    const { transforms } = (codecFor(channel).decode(payload) ?? {}) as { transforms?: unknown };
    return Array.isArray(transforms) && transforms.every(isTransform) ? transforms : undefined;
  } catch (error) {
    if (error instanceof BadRecordError) return undefined;
    throw error;
  }
}

/** A message replaces the last of its topic; one of static transforms, the last of its frames. */
export function slotOf(record: RoutedRecord): string {
  const frames = transformsOf(record)?.map((transform) => transform.child_frame_id);
  return JSON.stringify([record.channel.origin, record.channel.topic, frames?.sort()]);
}
