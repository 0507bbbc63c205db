import { type Fault, refuse } from "../../config/faults.js";
import { isMapping } from "../../config/mapping.js";
import type { KeyPath, Provenance } from "../../config/model.js";
import { Origins, type Translated } from "../../config/origins.js";
import type { Plugin } from "../../config/plugins.js";
import type { Fleet } from "./load.js";

type List = "sources" | "datasets" | "destinations" | "rules" | "plugins";

/** A fleet file's own pipeline sections, and what is added to them, with the keys it came from. */
export class ConfigBuilder {
  readonly value: Record<string, unknown>;
  /** At the keys of the fleet file. */
  readonly faults: Fault[] = [];
  readonly #file: Provenance;
  readonly #origins = new Origins();

  constructor({ pipeline, written }: Fleet) {
    this.value = { ...pipeline };
    this.#file = written.provenance;
  }

  /** What the file has there, if that is a list. Anything else is left for the schema to refuse. */
  listed(list: List): readonly unknown[] | undefined {
    const given = this.value[list] ?? [];
    if (typeof given === "string" && list === "plugins") return [given];
    return Array.isArray(given) ? given : undefined;
  }

  /** After the file's own, which so keep their places. Returns the entry's path. */
  add(list: List, entry: unknown, from: KeyPath): KeyPath {
    const entries = this.listed(list);
    const { id } = entry as { id?: string };
    const twin =
      id === undefined ? -1 : (entries ?? []).findIndex((own) => isMapping(own) && own.id === id);
    if (twin >= 0 && !this.#origins.has([list, twin])) {
      const message =
        list === "rules"
          ? `${from[0]} defines ${id} too: remove one of them`
          : `the fleet has a "${id}" of its own: choose another id`;
      this.faults.push({ path: [list, twin, "id"], message });
    }
    const path = [list, entries?.length ?? -1];
    if (entries) this.value[list] = [...entries, entry];
    this.trace(path, from);
    return path;
  }

  addSource(id: string, plugin: Plugin, config: unknown, from: KeyPath): KeyPath {
    this.add("plugins", plugin, from);
    return this.add("sources", { id, kind: plugin.kind, config }, from);
  }

  trace(path: KeyPath, from: KeyPath): void {
    this.#origins.set(path, from);
  }

  /** Throws a `ConfigError` if there are faults. */
  finish(): Translated {
    refuse(this.#file, this.faults);
    const { baseDir, locate, textAt } = this.#file;
    const givenPath = (path: KeyPath): KeyPath => this.#origins.of(path) ?? path;
    return {
      value: this.value,
      provenance: {
        baseDir,
        givenPath,
        locate: (path) => locate(givenPath(path)),
        textAt: (path) => textAt?.(givenPath(path)),
      },
    };
  }
}
