import { codeOf, messageOf, OptionError } from "../../support/errors.js";
import { openBag } from "./bag/bag.js";
import { withChannelForms } from "./channel-forms.js";
import { isCompressed } from "./compressed-messages.js";
import { withoutCopies } from "./copies.js";
import { openDb3 } from "./db3/db3.js";
import { type FoundFile, findFiles } from "./find.js";
import { fitSchemas } from "./fitting.js";
import { identify } from "./identify.js";
import { fingerprintOf, InputFile } from "./input-file.js";
import { openMcap } from "./mcap/mcap.js";
import {
  type Contents,
  type Layout,
  type Recording,
  RefusedFileError,
  type Report,
  type ResolveSchema,
  unreadableContents,
} from "./recording.js";
import { RecordedSchemas } from "./schemas.js";
import { UnpackedFile } from "./unpacked-file.js";

const OPENERS: Readonly<Record<"mcap" | "db3" | "bag", typeof openMcap>> = {
  mcap: openMcap,
  db3: openDb3,
  bag: openBag,
};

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
  if (!("is" in identity)) return OPENERS[identity.format](file, resolve);
  if (identity.format === "other") throw new RefusedFileError(`${file.path} ${identity.is}`);
  // The last file of a split recording is often left blank by a power cut.
  if (!isNamed) return unreadableContents(`no recording starts at offset 0: it ${identity.is}`);
  throw new RefusedFileError(
    `${file.path} ${identity.is}, not a recording; give an MCAP file, a .db3 file, a rosbag2 folder or a ROS 1 bag`,
  );
}

async function openUnpacked(
  file: UnpackedFile,
  isNamed: boolean,
  resolve: ResolveSchema,
): Promise<Contents> {
  const { fault, isCut, size } = file;
  if (fault && size === 0) return unreadableContents(fault);
  const contents = await openContents(file, isNamed, resolve);
  // One cut is one fault, and the content's reader reports it.
  if (!fault || (isCut && contents.cutSerial)) return contents;
  return {
    ...contents,
    cutSerial: undefined,
    layOut(report: Report): Promise<Layout> {
      report(fault);
      return contents.layOut(report);
    },
  };
}

async function openRecording(
  found: FoundFile,
  schemas: RecordedSchemas,
  warnings: string[],
): Promise<Recording> {
  const given = new InputFile(found.path, found.size);
  const isPacked = isCompressed(await given.read(0, 4).finally(() => given.close()));
  const file = isPacked ? await UnpackedFile.of(given) : given;
  let stored: Contents | undefined;
  try {
    stored = await (file instanceof UnpackedFile
      ? openUnpacked(file, found.isNamed, schemas.resolve)
      : openContents(file, found.isNamed, schemas.resolve));
    const fitted = await fitSchemas(stored, schemas, (warning) => {
      if (!warnings.includes(warning)) warnings.push(warning);
    });
    const contents = withChannelForms(stored, schemas, fitted);
    let known: string | undefined;
    const fingerprint = async (): Promise<string> => {
      known ??= await fingerprintOf(file, file.size, contents.journal);
      return known;
    };
    return { ...contents, file, fingerprint };
  } finally {
    await Promise.all([file.close(), stored?.journal?.close()]);
  }
}

/** Throws an `OptionError` with the place in `paths` of a file that is missing or no recording. */
export async function openRecordings(
  paths: readonly string[],
  msgDirs: readonly string[] = [],
): Promise<Recordings> {
  const schemas = new RecordedSchemas(msgDirs);
  const all: Recording[] = [];
  const faults: string[] = [];
  const warnings = schemas.missingDirs.map((dir) => `there is no folder of definitions ${dir}`);
  for (const [index, path] of paths.entries()) {
    try {
      const found = await findFiles(path);
      for (const fault of found.faults) faults.push(fault);
      for (const warning of found.warnings) warnings.push(warning);
      for (const file of found.files) all.push(await openRecording(file, schemas, warnings));
    } catch (error) {
      if (error instanceof RefusedFileError) throw new OptionError(["paths", index], error.message);
      if (codeOf(error) === undefined) throw error;
      throw new OptionError(["paths", index], `${path} cannot be read: ${messageOf(error)}`);
    }
  }
  warnings.push(...schemas.warnings);
  return { files: await withoutCopies(all, warnings), faults, warnings, schemas };
}
