import { readdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import type { Schema } from "../../record/record.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { quoted } from "../payload-value.js";
import {
  bundle,
  type Found,
  folder,
  isDirectory,
  type Provider,
  RELEASES,
  recordedSections,
} from "./providers.js";
import {
  declarationsOf,
  fullTypeName,
  isPrimitive,
  joinSections,
  linesOf,
  meaningsOf,
  partsOf,
} from "./syntax.js";
import { typeHash } from "./type-hash.js";

export { BUNDLED_DISTROS } from "./providers.js";

/** A `ros2msg` schema with its text, and the hash computed from that text. */
export interface Definition extends Schema {
  readonly text: string;
  readonly typeHash: string;
}

/** No folder and no bundle has a type. */
export class MissingDefinitionError extends BadRecordError {
  readonly packageName: string;

  constructor(message: string, typeName: string) {
    super(message);
    this.packageName = typeName.split("/")[0] as string;
  }

  /** The inherited test goes by name, and so would take every `BadRecordError`. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof BadRecordError && "packageName" in value;
  }
}

export interface Definitions {
  /** The given folders that do not exist. */
  readonly missingDirs: readonly string[];
  /**
   * Each type comes from `partial`, a `ros2msg` text that may lack types, else from the first folder
   * that has it, else from the bundle of `distro`, else from the newest bundle that has it. Throws
   * `BadRecordError` for a missing or faulty definition.
   */
  schemaFor(typeName: string, distro?: string, partial?: string): Definition;
  /** Every usable version of the type, one for each hash; `schemaFor`'s is first. Never throws. */
  candidatesFor(typeName: string, distro?: string, partial?: string): Definition[];
  /** Whether one of the given folders has a file of the type's package. */
  suppliesPackageOf(typeName: string): boolean;
}

/** Only names of this form are looked up, so none can lead out of a folder. */
const TYPE_NAME = /^\w{1,200}\/(msg|srv|action)\/\w{1,200}$/;

/** Each call reads the files as they are then. */
export function openDefinitions(msgDirs: readonly string[]): Definitions {
  const folders = msgDirs.map(folder);
  const assemble = (
    typeName: string,
    providers: readonly Provider[],
    partial?: string,
  ): Definition => {
    const name = fullTypeName(typeName);
    const own = partial === undefined ? [] : [recordedSections(name, partial)];
    return new Assembler([...own, ...providers], msgDirs).definition(name);
  };
  const havingPackageOf = (typeName: string): Provider[] => {
    const [packageName] = TYPE_NAME.test(fullTypeName(typeName)) ? typeName.split("/") : [];
    return folders.filter((one) => packageName !== undefined && one.hasPackage(packageName));
  };
  return {
    missingDirs: msgDirs.filter((dir) => !isDirectory(dir)),
    suppliesPackageOf: (typeName) => havingPackageOf(typeName).length > 0,
    schemaFor: (typeName, distro, partial) =>
      assemble(typeName, [...folders, bundle(distro)], partial),
    candidatesFor(typeName: string, distro?: string, partial?: string): Definition[] {
      const bundles = [distro, ...RELEASES].map(bundle);
      // Each folder with the package leads once, since two of them may hold two versions of it.
      const leading = new Set([...folders.slice(0, 1), ...havingPackageOf(typeName)]);
      const own = [...leading].flatMap((first) => bundles.map((one) => [first, ...folders, one]));
      const byHash = new Map<string, Definition>();
      for (const providers of [...own, ...bundles.map((one) => [one])]) {
        try {
          const definition = assemble(typeName, providers, partial);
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

interface MsgFile extends Found {
  readonly name: string;
}

const GOAL_ID = "unique_identifier_msgs/UUID goal_id";

/**
 * The types that ROS derives from a service or an action, by the ending of their names. A number is
 * a part of the file. In a text, `$` is the name of the service or action.
 */
const DERIVED: Readonly<Record<string, ReadonlyMap<string, number | string>>> = {
  srv: new Map<string, number | string>([
    ["Request", 0],
    ["Response", 1],
    ["Event", eventOf("$")],
  ]),
  action: new Map<string, number | string>([
    ["Goal", 0],
    ["Result", 1],
    ["Feedback", 2],
    ["FeedbackMessage", `${GOAL_ID}\n$_Feedback feedback`],
    ["SendGoal_Request", `${GOAL_ID}\n$_Goal goal`],
    ["SendGoal_Response", "bool accepted\nbuiltin_interfaces/Time stamp"],
    ["SendGoal_Event", eventOf("$_SendGoal")],
    ["GetResult_Request", GOAL_ID],
    ["GetResult_Response", "int8 status\n$_Result result"],
    ["GetResult_Event", eventOf("$_GetResult")],
  ]),
};

function eventOf(service: string): string {
  return `service_msgs/ServiceEventInfo info\n${service}_Request[<=1] request\n${service}_Response[<=1] response`;
}

/** The types of a service or an action have no files of their own. */
function derivedType(name: string, provider: Provider): Found | undefined {
  const [, owner = "", kind = "", ending = ""] = /^(\w+\/(\w+)\/[^_]+)_(\w+)$/.exec(name) ?? [];
  const recipe = DERIVED[kind]?.get(ending);
  const file = recipe === undefined ? undefined : provider.find(`${owner}.${kind}`);
  if (!file || recipe === undefined) return undefined;
  const parts = partsOf(file.text);
  if (parts.length !== (kind === "srv" ? 2 : 3)) {
    const wanted = kind === "srv" ? "two parts of a service" : "three parts of an action";
    throw new BadRecordError(`${file.path} does not have the ${wanted}`);
  }
  const text = typeof recipe === "string" ? recipe.replaceAll("$", owner) : parts[recipe];
  return { path: file.path, text: text as string };
}

/** Far more than any real type uses. It ends the search through a recording's own text early. */
const TYPES_MAX = 10_000;

class Assembler {
  readonly #providers: readonly Provider[];
  readonly #msgDirs: readonly string[];

  constructor(providers: readonly Provider[], msgDirs: readonly string[]) {
    this.#providers = providers;
    this.#msgDirs = msgDirs;
  }

  definition(name: string): Definition {
    if (!TYPE_NAME.test(name)) {
      throw new BadRecordError(`${quoted(name)} is not a type name such as sensor_msgs/msg/Imu`);
    }
    const files = new Map([[name, this.#find([name], undefined)]]);
    // The loop also reaches the files that it adds.
    for (const file of files.values()) {
      for (const written of typesUsedBy(file)) {
        const meanings = meaningsOf(written, file.name);
        if (files.has(meanings[0]) || files.size > TYPES_MAX) continue;
        const used = this.#find(meanings, file.name);
        if (!files.has(used.name)) files.set(used.name, used);
      }
    }
    const text = joinSections(
      Array.from(files.values(), (file) => [file.name, file.text] as const),
    );
    const schema = { name, encoding: "ros2msg", text };
    return { ...schema, typeHash: typeHash(schema) };
  }

  #find(meanings: readonly [string, ...string[]], neededBy: string | undefined): MsgFile {
    for (const name of meanings.filter((meaning) => TYPE_NAME.test(meaning))) {
      for (const provider of this.#providers) {
        const found = provider.find(`${name}.msg`) ?? derivedType(name, provider);
        if (found) return { ...found, name };
      }
    }
    const [name] = meanings;
    const wanted = neededBy ? `${name}, which ${neededBy} needs` : name;
    const searched = [...this.#msgDirs, "the bundled definitions"].join(", ");
    const file = name.includes("/msg/")
      ? `${name}.msg`
      : name.replace(/\/(srv|action)\/([^_]+).*/, "/$1/$2.$1");
    throw new MissingDefinitionError(
      `no definition of ${wanted} (searched: ${searched}); add the folder that holds ${file} to msg_dirs`,
      name,
    );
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
