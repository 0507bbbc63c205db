/** DC's message, `dc_interfaces/msg/StringStamped`: a stamp and a JSON document. */
import { type Definition, openDefinitions } from "../../formats/msg/definitions.js";
import { SECTION_RULE } from "../../formats/msg/syntax.js";
import { typeHash } from "../../formats/msg/type-hash.js";

export const STRING_STAMPED = "dc_interfaces/msg/StringStamped";

const NS_PER_S = 1_000_000_000n;

const FIELDS = "std_msgs/Header header\nstring data\nstring group_key\n";

const TEXTS = { with_incident_id: `${FIELDS}string incident_id\n`, without_incident_id: FIELDS };

export interface StringStamped {
  readonly header: {
    readonly stamp: { readonly sec: number; readonly nanosec: number };
    readonly frame_id: string;
  };
  readonly data: string;
  readonly group_key: string;
  readonly incident_id?: string;
}

export function stringStamped(version: keyof typeof TEXTS): Definition {
  const header = openDefinitions([]).schemaFor("std_msgs/msg/Header");
  const text = `${TEXTS[version]}${SECTION_RULE}\nMSG: std_msgs/Header\n${header.text}`;
  const schema = { name: STRING_STAMPED, encoding: "ros2msg", text };
  return { ...schema, typeHash: typeHash(schema) };
}

export function stringStampedVersions(): Definition[] {
  return [stringStamped("with_incident_id"), stringStamped("without_incident_id")];
}

/** Without `incident_id`, which only one version has. */
export function stringStampedOf(json: string, time: bigint, group_key: string): StringStamped {
  const nanosec = ((time % NS_PER_S) + NS_PER_S) % NS_PER_S;
  const sec = Number(BigInt.asIntN(32, (time - nanosec) / NS_PER_S));
  const header = { stamp: { sec, nanosec: Number(nanosec) }, frame_id: "" };
  return { header, data: json, group_key };
}

/** Nanoseconds since 1970; 0 where the publisher has set no stamp. */
export function stampOf({ header: { stamp } }: StringStamped): bigint {
  return BigInt(stamp.sec) * NS_PER_S + BigInt(stamp.nanosec);
}
