import type { Schema } from "../../record/record.js";
import { schemaId } from "../../record/schema-id.js";
import { BadRecordError, codeOf, messageOf, OptionError } from "../../support/errors.js";
import { type Definitions, openDefinitions } from "../msg/definitions.js";
import { withoutCopies } from "./copies.js";
import { openDb3 } from "./db3/db3.js";
import { type FoundFile, findFiles } from "./find.js";
import { identify } from "./identify.js";
import { fingerprintOf, InputFile } from "./input-file.js";
import { openMcap } from "./mcap/mcap.js";
import {
  type Contents,
  type Recording,
  RefusedFileError,
  type ResolveSchema,
  unreadableContents,
} from "./recording.js";

export interface RecordedSchemas {
  readonly resolve: ResolveSchema;
  /** Why no definition was found, where that is so. */
  whyMissing(schema: Schema | undefined): string | undefined;
}

/**
 * A recording's own definition holds. Where it has none, or only IDL, one is looked up. Equal
 * schemas become one object, so the files of a split recording share them and their decoders.
 */
function recordedSchemas(definitions: Definitions): RecordedSchemas {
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

export interface Recordings {
  /** In the order given, without copies. They hold no file open. */
  readonly files: readonly Recording[];
  /** Files of a folder that are missing or cannot be opened. */
  readonly faults: readonly string[];
  readonly warnings: readonly string[];
  readonly schemas: RecordedSchemas;
}

async function openContents(
  file: InputFile,
  isNamed: boolean,
  resolve: ResolveSchema,
): Promise<Contents> {
  const identity = await identify(file);
  if (!("is" in identity)) return (identity.format === "mcap" ? openMcap : openDb3)(file, resolve);
  if (identity.format === "other") throw new RefusedFileError(`${file.path} ${identity.is}`);
  // The last file of a split recording is often left blank by a power cut.
  if (!isNamed) return unreadableContents(`no recording starts at offset 0: it ${identity.is}`);
  throw new RefusedFileError(
    `${file.path} ${identity.is}, not a recording; give an MCAP file, a .db3 file or a rosbag2 folder`,
  );
}

async function openRecording(found: FoundFile, resolve: ResolveSchema): Promise<Recording> {
  const file = new InputFile(found.path, found.size);
  try {
    const contents = await openContents(file, found.isNamed, resolve);
    let known: string | undefined;
    const fingerprint = async (): Promise<string> => {
      known ??= await fingerprintOf(file, file.size, contents.journal);
      return known;
    };
    return { ...contents, file, fingerprint };
  } finally {
    await file.close();
  }
}

/** Throws an `OptionError` with the place in `paths` of a file that is missing or no recording. */
export async function openRecordings(
  paths: readonly string[],
  msgDirs: readonly string[] = [],
): Promise<Recordings> {
  const definitions = openDefinitions(msgDirs);
  const schemas = recordedSchemas(definitions);
  const all: Recording[] = [];
  const faults: string[] = [];
  const warnings = definitions.missingDirs.map((dir) => `there is no folder of definitions ${dir}`);
  for (const [index, path] of paths.entries()) {
    try {
      const found = await findFiles(path);
      for (const fault of found.faults) faults.push(fault);
      for (const warning of found.warnings) warnings.push(warning);
      for (const file of found.files) all.push(await openRecording(file, schemas.resolve));
    } catch (error) {
      if (error instanceof RefusedFileError) throw new OptionError(["paths", index], error.message);
      if (codeOf(error) === undefined) throw error;
      throw new OptionError(["paths", index], `${path} cannot be read: ${messageOf(error)}`);
    }
  }
  return { files: await withoutCopies(all, warnings), faults, warnings, schemas };
}
