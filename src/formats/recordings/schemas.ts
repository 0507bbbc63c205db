import type { Schema } from "../../record/record.js";
import { schemaId } from "../../record/schema-id.js";
import { BadRecordError } from "../../support/errors.js";
import type { Definitions } from "../msg/definitions.js";
import type { ResolveSchema } from "./recording.js";

export interface RecordedSchemas {
  readonly resolve: ResolveSchema;
  /** Why no definition was found, where that is so. */
  whyMissing(schema: Schema | undefined): string | undefined;
}

/**
 * A recording's own definition holds. Where it has none, or only IDL, one is looked up. Equal
 * schemas become one object, so the files of a split recording share them and their decoders.
 */
export function recordedSchemas(definitions: Definitions): RecordedSchemas {
  const resolved = new Map<string, Schema>();
  const reasons = new Map<Schema | undefined, string>();
  const lookUp = (recorded: Schema, distro: string | undefined): Schema => {
    const { name, encoding, text } = recorded;
    if (text && encoding !== "ros2idl") return recorded;
    try {
      return definitions.schemaFor(name, distro);
    } catch (error) {
      if (!(error instanceof BadRecordError)) throw error;
      // A type without fields has an empty definition.
      if (encoding === "ros2msg") return recorded;
      const missing: Schema = { name, encoding: "ros2msg", text: null };
      reasons.set(missing, error.message);
      return missing;
    }
  };
  return {
    resolve(recorded: Schema, distro?: string): Schema {
      const key = `${schemaId(recorded)} ${distro}`;
      const schema = resolved.get(key) ?? lookUp(recorded, distro);
      resolved.set(key, schema);
      return schema;
    },
    whyMissing: (schema) => reasons.get(schema),
  };
}
