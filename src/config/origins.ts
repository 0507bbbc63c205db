import type { KeyPath, Provenance } from "./model.js";

/** A DC params file or a fleet file, in the pipeline's form. */
export interface Translated {
  readonly value: Record<string, unknown>;
  /** Finds, for a path in the value, the line and the key of the file. */
  readonly provenance: Provenance;
}

/** For the parts of a translated configuration, the keys of the file that they came from. */
export class Origins {
  readonly #byPath = new Map<string, KeyPath>();

  set(path: KeyPath, from: KeyPath): void {
    this.#byPath.set(JSON.stringify(path), from);
  }

  has(path: KeyPath): boolean {
    return this.#byPath.has(JSON.stringify(path));
  }

  /** By the nearest part above that has one. The file has an entry's keys without `config`. */
  of(path: KeyPath): KeyPath | undefined {
    for (let length = path.length; length > 0; length--) {
      const origin = this.#byPath.get(JSON.stringify(path.slice(0, length)));
      if (origin)
        return [...origin, ...path.slice(path[length] === "config" ? length + 1 : length)];
    }
    return undefined;
  }
}
