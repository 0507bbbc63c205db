/** DC's message, `dc_interfaces/msg/FlushEvent`: an incident has happened. */

import { type Definition, openDefinitions } from "../../formats/msg/definitions.js";
import { SECTION_RULE } from "../../formats/msg/syntax.js";
import { typeHash } from "../../formats/msg/type-hash.js";
import type { DcRecord } from "../../record/record.js";

export const FLUSH_EVENT = "dc_interfaces/msg/FlushEvent";
export const FLUSH_TOPIC = "/dc/flush";

/** The id is copied into every Record of the incident. */
const INCIDENT_ID_LENGTH_MAX = 255;

export function flushEventDefinition(): Definition {
  const time = openDefinitions([]).schemaFor("builtin_interfaces/msg/Time");
  const fields = "string incident_id\nbuiltin_interfaces/Time stamp\n";
  const text = `${fields}${SECTION_RULE}\nMSG: builtin_interfaces/Time\n${time.text}`;
  const schema = { name: FLUSH_EVENT, encoding: "ros2msg", text };
  return { ...schema, typeHash: typeHash(schema) };
}

/** Any Record is a flush event. If it names no incident, the Record's id is the incident's. */
export function incidentOf(record: DcRecord): string {
  try {
    const id = (record.data as { incident_id?: unknown } | null)?.incident_id;
    const isName = ["string", "number", "bigint"].includes(typeof id);
    return (isName && String(id).slice(0, INCIDENT_ID_LENGTH_MAX)) || record.id;
  } catch {
    return record.id;
  }
}
