/** Reads a `nav_msgs/msg/OccupancyGrid`, in any encoding. */
import type { Grid } from "../../../formats/image/occupancy.js";
import { codecFor } from "../../../formats/payload.js";
import { valueAt } from "../../../formats/payload-value.js";
import { RecordView } from "../../../formats/record-view.js";
import type { DcRecord, Schema } from "../../../record/record.js";
import { codecOf, finiteFields, unexpected } from "../robot/messages.js";
import { frameName } from "../transforms/pose-tracker.js";
import { IDENTITY, normalised, yawOf } from "../transforms/transform.js";
import { bytesIn } from "./bytes.js";

const withBytes = new WeakMap<Schema, Schema>();

/** An `int8[]` decodes to a list of eight bytes a cell, so the cells are read as `uint8[]`. */
function messageIn(record: DcRecord): unknown {
  const raw = codecOf(record) && RecordView.rawOf(record);
  const given = raw?.channel.schema;
  if (!raw || !given?.text) return record.data;
  const schema = withBytes.get(given) ?? {
    ...given,
    text: given.text.replace(/^int8(?=\[\]\s+data\b)/m, "uint8"),
  };
  withBytes.set(given, schema);
  return codecFor({ encoding: raw.channel.encoding, schema }).decode(raw.payload);
}

/** A `float32` of 0.05 reads as 0.05000000074505806. */
function asTyped(value: number): number {
  for (let digits = 1; digits < 10; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return short;
  }
  return value;
}

/** Throws `BadRecordError`. */
export function gridOf(record: DcRecord): Grid & { readonly frame: string } {
  const message = messageIn(record);
  const at = (...path: string[]): unknown => valueAt(message, path);
  const info = finiteFields(at("info"), ["width", "height", "resolution"]);
  const position = finiteFields(at("info", "origin", "position"), ["x", "y"]);
  const turn = finiteFields(at("info", "origin", "orientation"), ["x", "y", "z", "w"]);
  const cells = bytesIn(at("data"));
  if (!info || !position || !cells) throw unexpected(record, "an OccupancyGrid with a finite pose");
  const yaw = yawOf((turn && normalised(turn)) ?? IDENTITY.rotation);
  const [resolution, frame] = [asTyped(info.resolution), frameName(at("header", "frame_id"))];
  return { ...info, resolution, origin: { ...position, yaw }, cells, frame };
}
