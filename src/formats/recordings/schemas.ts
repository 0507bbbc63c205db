/** Decides which definition the messages of a recorded type are read with. */
import type { Schema } from "../../record/record.js";
import { schemaId } from "../../record/schema-id.js";
import { BadRecordError } from "../../support/errors.js";
import {
  type Definitions,
  installedMsgDirs,
  MissingDefinitionError,
  openDefinitions,
} from "../msg/definitions.js";
import { msgTextOfIdl } from "../msg/idl.js";
import { type Field, messageTypeOf, type Struct } from "../msg/message-type.js";
import { RELEASES } from "../msg/providers.js";
import { typeHash } from "../msg/type-hash.js";
import { ros2NameOf, ros2SchemaOf } from "../ros1/schema.js";
import type { Release } from "./recording.js";

/** The definitions that only a channel's messages can decide between. */
export interface Choice {
  /** The likeliest first. No two have the same fields. */
  readonly candidates: readonly Schema[];
  /** The first is the recording's own. */
  readonly hasOwn: boolean;
  /** The first is the recording's, the user's or that of the named release, and so no guess. */
  readonly isStated: boolean;
  /** Takes the place of an empty definition that turns out not to be that of an empty type. */
  readonly missing?: Schema;
}

interface Missing {
  readonly error: BadRecordError;
  readonly release: Release | undefined;
}

function attempt<T>(work: () => T): T | BadRecordError {
  try {
    return work();
  } catch (error) {
    if (error instanceof BadRecordError) return error;
    throw error;
  }
}

const failed = (result: unknown): result is BadRecordError => result instanceof BadRecordError;

/** IDL and ROS 1 have no word for ROS 2's `byte`. ROS 1 uses its signed one for a diagnostic level. */
function hasSameType(own: Field, standard: Field): boolean {
  if (typeof own.type !== "string" && typeof standard.type !== "string") {
    return hasSameLayout(own.type, standard.type);
  }
  const isByte = own.type === "uint8" || (own.type === "int8" && own.name === "level");
  return own.type === standard.type || (standard.type === "byte" && isByte);
}

/** ROS 2 has no capitals in field names, so `CameraInfo.K` became `k`. */
function hasSameLayout({ fields }: Struct, standard: Struct): boolean {
  const shapeOf = ({ name, array }: Field): string =>
    `${name.toLowerCase()} ${array?.kind} ${array?.length}`;
  return (
    fields.length === standard.fields.length &&
    standard.fields.every((other, at) => {
      const own = fields[at] as Field;
      return shapeOf(own) === shapeOf(other) && hasSameType(own, other);
    })
  );
}

/** Equal schemas become one object, so the files of a split recording share them and their decoders. */
export class RecordedSchemas {
  /** Faults in the given folders that no undecodable message would show. */
  readonly warnings: Set<string> = new Set();
  readonly #definitions: Definitions;
  readonly #withInstalled: Definitions | undefined;
  readonly #resolved = new Map<string, Schema>();
  readonly #converted = new Map<Schema, Schema | undefined>();
  readonly #choices = new Map<Schema | undefined, Choice>();
  readonly #missing = new Map<Schema | undefined, Missing>();

  constructor(msgDirs: readonly string[]) {
    const installed = installedMsgDirs();
    this.#definitions = openDefinitions(msgDirs);
    this.#withInstalled =
      installed.length > 0 ? openDefinitions([...msgDirs, ...installed]) : undefined;
  }

  get missingDirs(): readonly string[] {
    return this.#definitions.missingDirs;
  }

  /** The likeliest definition. `choiceFor` has the others. */
  readonly resolve = (recorded: Schema, release?: Release): Schema => {
    const key = `${schemaId(recorded)} ${release?.name} ${release?.isStated}`;
    const schema = this.#resolved.get(key) ?? this.#lookUp(recorded, release);
    this.#resolved.set(key, schema);
    return schema;
  };

  choiceFor(schema: Schema | undefined): Choice | undefined {
    return this.#choices.get(schema);
  }

  /** Why no definition was found, where that is so. */
  whyMissing(schema: Schema | undefined): string | undefined {
    return this.#missing.get(schema)?.error.message;
  }

  /** One message for all the packages that these schemas lack. `option` is `--msg-dir` or `msg_dirs`. */
  howToSupply(schemas: Iterable<Schema | undefined>, option: string): string | undefined {
    const names = new Set<string>();
    let distro = process.env.ROS_DISTRO ?? "jazzy";
    for (const schema of schemas) {
      const { error, release } = this.#missing.get(schema) ?? {};
      if (error instanceof MissingDefinitionError) names.add(error.packageName);
      if (!process.env.ROS_DISTRO && release?.isStated && /^[a-z]+$/.test(release.name))
        distro = release.name;
    }
    if (names.size === 0) return undefined;
    const packages = [...names].sort();
    const debs = packages.map((name) => `ros-${distro}-${name.replaceAll("_", "-")}`);
    return (
      `the definitions of ${packages.join(", ")} are missing: give ${option} a source checkout or a ` +
      `workspace that has them, or install those that ROS has released: sudo apt install ${debs.join(" ")}`
    );
  }

  /** The ROS 2 form of a `ros1msg` schema. Undefined when that cannot be used. */
  ros2FormOf(schema: Schema): Schema | undefined {
    if (!this.#converted.has(schema)) {
      // Some writers leave the definition out. Galactic's are the nearest to those of ROS 1.
      const standard = schema.text?.trim()
        ? undefined
        : attempt(() => this.#definitions.schemaFor(ros2NameOf(schema.name), "galactic"));
      const form =
        standard && !failed(standard)
          ? standard
          : attempt(() => this.#standardized(ros2SchemaOf(schema)));
      this.#converted.set(schema, failed(form) ? undefined : form);
    }
    return this.#converted.get(schema);
  }

  /** A translated type gets the names and the hash that ROS 2 nodes know it by, if it is the same. */
  #standardized(translated: Schema): Schema {
    const type = messageTypeOf(translated);
    const candidates = this.#definitions.candidatesFor(translated.name);
    return candidates.find((one) => hasSameLayout(type, messageTypeOf(one))) ?? translated;
  }

  #lookUp(recorded: Schema, release: Release | undefined): Schema {
    const { name, encoding } = recorded;
    const text = recorded.text?.trim() ? recorded.text : undefined;
    const isRos2 = text
      ? encoding === "ros2msg" || encoding === "ros2idl"
      : encoding !== "ros1msg" && encoding !== "protobuf";
    if (!isRos2) return recorded;
    const own = text === undefined ? [] : this.#ownVersions(recorded, text, release);
    const known = this.#versions(name, release);
    const usable = [own, known].flatMap((versions) => (failed(versions) ? [] : versions));
    const [first] = usable;
    if (first) {
      if (
        failed(known) &&
        !(known instanceof MissingDefinitionError) &&
        this.#definitions.suppliesPackageOf(name)
      ) {
        this.warnings.add(`the given definition of ${name} is ignored: ${known.message}`);
      }
      const byHash = new Map<string, Schema>();
      for (const one of usable) {
        const hash = one.typeHash ?? typeHash(one);
        if (!byHash.has(hash)) byHash.set(hash, one);
      }
      const hasOwn = !failed(own) && own.length > 0;
      const isNamed = release?.isStated === true && RELEASES.includes(release.name);
      const isStated =
        first === recorded ||
        isNamed ||
        this.#definitions.suppliesPackageOf(name) ||
        (hasOwn && own.length === 1);
      if (byHash.size > 1)
        this.#choices.set(first, {
          candidates: [...byHash.values()],
          hasOwn: hasOwn && own.length === 1,
          isStated,
        });
      return first;
    }
    const error = (failed(own) ? own : known) as BadRecordError;
    if (text !== undefined && encoding === "ros2msg") {
      if (error instanceof MissingDefinitionError) this.#missing.set(recorded, { error, release });
      return recorded;
    }
    const missing: Schema = { name, encoding: "ros2msg", text: null };
    this.#missing.set(missing, { error, release });
    if (encoding !== "ros2msg") return missing;
    // A type without fields has an empty definition.
    this.#choices.set(recorded, { candidates: [recorded], hasOwn: true, isStated: true, missing });
    return recorded;
  }

  /** The recording's text as it is, or else completed with the types that it leaves out. */
  #ownVersions(
    recorded: Schema,
    text: string,
    release: Release | undefined,
  ): Schema[] | BadRecordError {
    if (recorded.encoding === "ros2msg") {
      const isWhole = !failed(attempt(() => messageTypeOf(recorded)));
      return isWhole ? [recorded] : this.#versions(recorded.name, release, text);
    }
    const translated = attempt(() => msgTextOfIdl(recorded.name, text));
    const versions = failed(translated)
      ? translated
      : this.#versions(recorded.name, release, translated);
    return failed(versions) ? versions : versions.map((one) => this.#standardized(one));
  }

  /** An installed ROS is asked last, so that it changes no result that can be had without it. */
  #versions(
    name: string,
    release: Release | undefined,
    partial?: string,
  ): Schema[] | BadRecordError {
    const from = (definitions: Definitions): Schema[] | BadRecordError =>
      attempt(() => {
        definitions.schemaFor(name, release?.name, partial);
        return definitions.candidatesFor(name, release?.name, partial);
      });
    const versions = from(this.#definitions);
    return versions instanceof MissingDefinitionError && this.#withInstalled
      ? from(this.#withInstalled)
      : versions;
  }
}
