/** Finds the definition that a publisher was built with: in `.msg` files, or else from its node. */
import {
  type Definition,
  installedMsgDirs,
  openDefinitions,
} from "../../../formats/msg/definitions.js";
import { codecFor } from "../../../formats/payload.js";
import { FLUSH_EVENT, flushEventDefinition } from "../../../protocols/ros/flush-event.js";
import { NO_TYPE_HASH, type TypeId } from "../../../protocols/ros/names.js";
import { STRING_STAMPED, stringStampedVersions } from "../../../protocols/ros/string-stamped.js";
import { type RosTransport, TOPICS_MAX } from "../../../protocols/ros/transport.js";
import { fetchDefinition } from "../../../protocols/ros/type-description.js";
import { withTimeout } from "../../../support/deadline.js";
import { BadRecordError, messageOf } from "../../../support/errors.js";
import { backoffMs } from "../../../support/retry.js";
import type { SourceContext } from "../../api/source.js";
import type { Ros2LiveConfig } from "./config.js";

/** A type's first messages wait this long for its node's answer, and are then parked. */
const WAIT_MS = 5000;
/** The search is repeated, so that a fix of `msg_dirs`, or a node that answers late, needs no restart. */
const SEARCH_AGAIN = { min_backoff: 4000, max_backoff: 60_000 };
/** A launch starts many publishers at once, and no workspace is rebuilt in less time. */
const FRESH_MS = 1000;
/** Each question to a node takes a reader and a writer. */
const FETCHES_MAX = 32;

/** One type name with one hash. All the topics that have it share it. */
export interface RosType {
  readonly typed: TypeId;
  /** With a hash, there is at most one. Without, these are the installed and bundled versions. */
  candidates: readonly Definition[];
  /** Why there is no candidate, and what to do about it. */
  fault: string | undefined;
  /** Set while the first search is going on. */
  wait: Promise<void> | undefined;
  /** Without a hash: some message has fitted none of the candidates. */
  lacksFit: boolean;
  searches: number;
  searchedMs: number;
  searchAtMs: number;
}

function keyOf({ type, typeHash }: TypeId): string {
  return `${type} ${typeHash}`;
}

function isWanting({ candidates, lacksFit }: RosType): boolean {
  return candidates.length === 0 || lacksFit;
}

export class RosTypes {
  /** The definitions that were found too late for some messages, or may have been in an earlier run. */
  readonly foundLate: Definition[] = [];
  /** Set while connected. */
  transport: RosTransport | undefined;
  onFoundLate: () => void = (): void => {};
  readonly #config: Ros2LiveConfig;
  readonly #context: SourceContext;
  readonly #dirs: readonly string[];
  /** By name and hash. A definition stays when its file changes, since nodes are updated one by one. */
  readonly #types = new Map<string, RosType>();
  #fetches = 0;

  constructor(config: Ros2LiveConfig, context: SourceContext) {
    this.#config = config;
    this.#context = context;
    this.#dirs = config.msg_dirs.map((dir) => context.resolvePath(dir));
  }

  get missingDirs(): readonly string[] {
    return openDefinitions(this.#dirs).missingDirs;
  }

  /** The usual version of a type. Throws `BadRecordError` when there is none, or it cannot be used. */
  named(type: string): Definition {
    const schema = openDefinitions([...this.#dirs, ...installedMsgDirs()]).schemaFor(type);
    codecFor({ encoding: "cdr", schema });
    const typed = { type: schema.name, typeHash: schema.typeHash };
    if (!this.#types.has(keyOf(typed))) this.#add(typed).candidates = [schema];
    return schema;
  }

  /** The first call for a type starts its search. */
  of(typed: TypeId): RosType {
    const known = this.#types.get(keyOf(typed));
    if (known) return known;
    const type = this.#add(typed);
    this.#searchFirst(type);
    return type;
  }

  /** Call it every few seconds while connected. */
  searchAgain(): void {
    const nowMs = this.#context.clock.monotonicMs();
    for (const type of this.#types.values()) {
      if (!isWanting(type) || nowMs < type.searchAtMs) continue;
      if (!this.#searchFilesAgain(type)) void this.#fetch(type);
    }
  }

  /** Call it for each new publisher without a hash, which may have been built from changed files. */
  refresh(type: RosType): void {
    if (this.#context.clock.monotonicMs() - type.searchedMs >= FRESH_MS)
      this.#searchFilesAgain(type);
  }

  #add(typed: TypeId): RosType {
    if (this.#types.size >= TOPICS_MAX) this.#types.clear();
    const type = {
      typed,
      candidates: [],
      fault: undefined,
      wait: undefined,
      lacksFit: false,
      searches: 0,
      searchedMs: 0,
      searchAtMs: 0,
    };
    this.#types.set(keyOf(typed), type);
    return type;
  }

  #searchFirst(type: RosType): void {
    if (this.#searchFiles(type) || type.typed.typeHash === NO_TYPE_HASH) return;
    type.wait = withTimeout(this.#context.clock, WAIT_MS, () => this.#fetch(type));
    // This is the first to run when the wait ends, so no sample can overtake those that are held.
    void type.wait.then(() => {
      type.wait = undefined;
    });
  }

  /** True when there is a candidate. */
  #searchFilesAgain(type: RosType): boolean {
    const wasWanting = isWanting(type);
    const known = new Set(type.candidates.map(({ typeHash }) => typeHash));
    const isFound = this.#searchFiles(type);
    const added = type.candidates.find(({ typeHash }) => !known.has(typeHash));
    if (added) type.lacksFit = false;
    if (added && wasWanting) this.#reportLate(added);
    return isFound;
  }

  /** True when there is a candidate. */
  #searchFiles(type: RosType): boolean {
    const { type: name, typeHash } = type.typed;
    const isHumble = typeHash === NO_TYPE_HASH;
    const definitions = openDefinitions([
      ...this.#dirs,
      ...installedMsgDirs(isHumble ? "humble" : undefined),
    ]);
    const ofDc =
      name === STRING_STAMPED
        ? stringStampedVersions()
        : name === FLUSH_EVENT
          ? [flushEventDefinition()]
          : [];
    const all = [...definitions.candidatesFor(name, isHumble ? "humble" : undefined), ...ofDc];
    const candidates = all.filter((one) => isHumble || one.typeHash === typeHash);
    type.searchedMs = this.#context.clock.monotonicMs();
    type.searchAtMs = type.searchedMs + backoffMs(SEARCH_AGAIN, type.searches++, 1);
    type.candidates = candidates;
    if (candidates.length === 0) type.fault ??= this.#whyNotInFiles(name);
    return candidates.length > 0;
  }

  #whyNotInFiles(name: string): string {
    try {
      return (
        `our definition has the hash ${this.named(name).typeHash}; add the folder with the publisher's ` +
        ".msg files to msg_dirs, or set verify_hash: false if the layout is the same"
      );
    } catch (error) {
      if (error instanceof BadRecordError) return error.message;
      throw error;
    }
  }

  async #fetch(type: RosType): Promise<void> {
    const { typed } = type;
    const { clock, log } = this.#context;
    if (!this.transport || typed.typeHash === NO_TYPE_HASH) return;
    if (this.#fetches >= FETCHES_MAX) {
      type.searchAtMs = 0;
      return;
    }
    this.#fetches++;
    try {
      const schema = await fetchDefinition(this.transport, typed, clock);
      codecFor({ encoding: "cdr", schema });
      type.candidates = [schema];
      log.info({ type: typed.type }, `got the definition of ${typed.type} from its node`);
    } catch (error) {
      type.fault = `${messageOf(error)}, and ${this.#whyNotInFiles(typed.type)}`;
      if (!this.#config.verify_hash) type.candidates = this.#byNameAlone(typed.type);
    } finally {
      this.#fetches--;
    }
    const [found] = type.candidates;
    if (found) this.#reportLate(found);
  }

  #byNameAlone(name: string): Definition[] {
    try {
      return [this.named(name)];
    } catch {
      return [];
    }
  }

  #reportLate(definition: Definition): void {
    this.foundLate.push(definition);
    this.onFoundLate();
  }
}
