import { readdirSync, readFileSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, dirname, join } from "node:path";
import type { Schema } from "../../record/record.js";
import { BadRecordError, codeOf, messageOf } from "../../support/errors.js";
import { quoted } from "../payload-value.js";
import { SCHEMA_LENGTH_MAX } from "./message-type.js";
import {
  declarationsOf,
  fullTypeName,
  isPrimitive,
  linesOf,
  meaningsOf,
  SECTION_RULE,
} from "./syntax.js";
import { typeHash } from "./type-hash.js";

/** The distributions whose common interfaces are bundled, the newest first. */
export const BUNDLED_DISTROS: readonly string[] = ["jazzy", "iron", "humble", "galactic"];

/** A `ros2msg` schema with its text, and the hash computed from that text. */
export interface Definition extends Schema {
  readonly text: string;
  readonly typeHash: string;
}

export interface Definitions {
  /** Those of the given folders that do not exist. */
  readonly missingDirs: readonly string[];
  /**
   * Each type comes from the first folder that has it, else from the bundle of `distro`, else from
   * the newest bundle that has it. Throws `BadRecordError` for a missing or faulty definition.
   */
  schemaFor(typeName: string, distro?: string): Definition;
  /** Every usable version of the type, one for each hash; `schemaFor`'s is first. Never throws. */
  candidatesFor(typeName: string, distro?: string): Definition[];
}

/** Only names of this form are looked up, so none can lead out of a folder. */
const TYPE_NAME = /^\w{1,200}\/(msg|srv|action)\/\w{1,200}$/;

/** Finds `<dir>/<pkg>/msg/<Type>.msg`. Each call reads the files as they are then. */
export function openDefinitions(msgDirs: readonly string[]): Definitions {
  const assemble = (typeName: string, dirs: readonly string[], texts: Texts): Definition =>
    new Assembler(dirs, msgDirs, texts).definition(fullTypeName(typeName));
  return {
    missingDirs: msgDirs.filter((dir) => !isDirectory(dir)),
    schemaFor: (typeName, distro) =>
      assemble(typeName, [...msgDirs, ...bundledDirs(distro)], new Map()),
    candidatesFor(typeName: string, distro?: string): Definition[] {
      const bundles = [distro, ...BUNDLED_DISTROS].map(bundledDirs);
      // Each folder with the package leads once, since two of them may hold two versions of it.
      const [packageName = ""] = TYPE_NAME.test(fullTypeName(typeName)) ? typeName.split("/") : [];
      const leading = msgDirs.filter(
        (dir, index) => index === 0 || isDirectory(join(dir, packageName)),
      );
      const own = leading.flatMap((dir) => bundles.map((bundle) => [dir, ...msgDirs, ...bundle]));
      const byHash = new Map<string, Definition>();
      const texts: Texts = new Map();
      for (const dirs of [...own, ...bundles]) {
        try {
          const definition = assemble(typeName, dirs, texts);
          if (!byHash.has(definition.typeHash)) byHash.set(definition.typeHash, definition);
        } catch (error) {
          if (!(error instanceof BadRecordError)) throw error;
        }
      }
      return [...byHash.values()];
    },
  };
}

const ROS_HOME = "/opt/ros";

/** The sourced installation and its overlays, and then the installed releases, `distro` first. */
export function installedMsgDirs(distro?: string): string[] {
  const sourced = (process.env.AMENT_PREFIX_PATH ?? "").split(delimiter).filter(Boolean);
  const releases = isDirectory(ROS_HOME) ? readdirSync(ROS_HOME).sort().reverse() : [];
  const inOrder = [...releases.filter((name) => name === distro), ...releases];
  const prefixes = [...sourced, ...inOrder.map((name) => join(ROS_HOME, name))];
  return [...new Set(prefixes.map((prefix) => join(prefix, "share")))].filter(isDirectory);
}

/** The package's `.msg` files are used, since its parsed definitions write `byte` as `uint8`. */
function bundledDirs(distro: string | undefined): string[] {
  const manifest = "@foxglove/rosmsg-msgs-common/package.json";
  const root = join(dirname(createRequire(import.meta.url).resolve(manifest)), "msgdefs");
  const preferred = BUNDLED_DISTROS.filter((name) => name === distro?.toLowerCase());
  return [...preferred, ...BUNDLED_DISTROS].map((name) => join(root, `ros2${name}`));
}

function isDirectory(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** The files looked for so far, by path. One that is absent has no text. */
type Texts = Map<string, string | undefined>;

interface MsgFile {
  readonly name: string;
  readonly path: string;
  readonly text: string;
}

class Assembler {
  readonly #dirs: readonly string[];
  readonly #msgDirs: readonly string[];
  readonly #texts: Texts;

  constructor(dirs: readonly string[], msgDirs: readonly string[], texts: Texts) {
    this.#dirs = dirs;
    this.#msgDirs = msgDirs;
    this.#texts = texts;
  }

  definition(name: string): Definition {
    if (!TYPE_NAME.test(name)) {
      throw new BadRecordError(`${quoted(name)} is not a type name such as sensor_msgs/msg/Imu`);
    }
    const files = new Map([[name, this.#find([name], undefined)]]);
    // The loop also reaches the files that it adds.
    for (const file of files.values()) {
      for (const written of typesUsedBy(file)) {
        const used = this.#find(meaningsOf(written, file.name), file.name);
        if (!files.has(used.name)) files.set(used.name, used);
      }
    }
    const sections = Array.from(files.values(), (file) =>
      file.name === name ? file.text : `MSG: ${file.name.replace("/msg/", "/")}\n${file.text}`,
    );
    const schema = { name, encoding: "ros2msg", text: sections.join(`\n${SECTION_RULE}\n`) };
    return { ...schema, typeHash: typeHash(schema) };
  }

  #find(meanings: readonly string[], neededBy: string | undefined): MsgFile {
    for (const name of meanings.filter((meaning) => TYPE_NAME.test(meaning))) {
      for (const dir of this.#dirs) {
        const path = join(dir, `${name}.msg`);
        const text = this.#read(path);
        if (text !== undefined) return { name, path, text };
        const part = this.#partOfAction(name, dir);
        if (part) return part;
      }
    }
    const wanted = neededBy ? `${meanings[0]}, which ${neededBy} needs` : meanings[0];
    const searched = [...this.#msgDirs, "the bundled definitions"].join(", ");
    throw new BadRecordError(
      `no definition of ${wanted} (searched: ${searched}); ` +
        `add the folder that holds ${meanings[0]}.msg to msg_dirs`,
    );
  }

  #read(path: string): string | undefined {
    if (!this.#texts.has(path)) this.#texts.set(path, readMsgFile(path));
    return this.#texts.get(path);
  }

  /** The types of an action have no files of their own. Its feedback topic has `…_FeedbackMessage`. */
  #partOfAction(name: string, dir: string): MsgFile | undefined {
    const [, action, part = ""] =
      /^(\w+\/action\/\w+)_(Goal|Result|Feedback|FeedbackMessage)$/.exec(name) ?? [];
    const path = join(dir, `${action}.action`);
    const sections = action && this.#read(path)?.split(/^[ \t]*---[ \t]*$/m);
    if (!sections) return undefined;
    const message = `unique_identifier_msgs/UUID goal_id\n${action}_Feedback feedback`;
    const text =
      part === "FeedbackMessage" ? message : sections[["Goal", "Result", "Feedback"].indexOf(part)];
    if (text === undefined)
      throw new BadRecordError(`${path} does not have the three parts of an action`);
    return { name, path, text };
  }
}

function typesUsedBy({ path, text }: MsgFile): string[] {
  try {
    const typeNames = declarationsOf(path, linesOf(text)).map(({ typeName }) => typeName);
    return typeNames.filter((typeName) => !isPrimitive(typeName));
  } catch (error) {
    throw new BadRecordError(messageOf(error));
  }
}

/** Without its byte order mark and with plain line ends, so that any copy gives the same schema. */
function readMsgFile(path: string): string | undefined {
  try {
    if (statSync(path).size > SCHEMA_LENGTH_MAX) {
      throw new Error(`it is larger than ${SCHEMA_LENGTH_MAX} bytes`);
    }
    const text = linesOf(new TextDecoder().decode(readFileSync(path))).join("\n");
    // A bundled file goes on with the types that it uses, each of which has a file of its own.
    return text.split(`\n${SECTION_RULE}\n`)[0];
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw new BadRecordError(`cannot read ${path}: ${messageOf(error)}`);
  }
}
