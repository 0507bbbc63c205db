/** A configuration of our own form whose parts know the DC key that they came from. */

import type { Fault } from "../faults.js";
import type { KeyPath } from "../model.js";
import { Origins } from "../origins.js";
import { escapeVariables } from "../variables.js";

const DC_VARIABLE = /\$(?:([A-Za-z_]\w*)|(\{[^{}]*\}))/g;

export class Placed<Value> {
  readonly value: Value;
  readonly from: KeyPath;
  readonly hasVariables: boolean;

  constructor(value: Value, from: KeyPath, { hasVariables = false } = {}) {
    this.value = value;
    this.from = from;
    this.hasVariables = hasVariables;
  }

  /** Another value from the same place. */
  with<Other>(value: Other): Placed<Other> {
    return new Placed(value, this.from, this);
  }
}

interface Settled {
  /** Plain, with variables as `${NAME}`. Undefined members, and blocks of only those, are gone. */
  readonly value: Record<string, unknown>;
  readonly origins: Origins;
}

function ownReferences({ value, from }: Placed<string>, faults: Fault[]): string {
  if (/\$\$[A-Za-z_{]/.test(value)) {
    const message = "a $ cannot come right before a variable: move it into the variable";
    faults.push({ path: from, message });
  }
  return value.replace(DC_VARIABLE, (_, name, braced) => `$${braced ?? `{${name}}`}`);
}

export function settle(draft: object, faults: Fault[]): Settled {
  const origins = new Origins();
  const plain = (part: unknown, path: KeyPath): unknown => {
    if (part instanceof Placed) {
      origins.set(path, part.from);
      const expands = part.hasVariables && typeof part.value === "string";
      return expands ? ownReferences(part, faults) : plain(part.value, path);
    }
    if (typeof part === "string") return escapeVariables(part);
    if (Array.isArray(part)) return part.map((item, index) => plain(item, [...path, index]));
    if (typeof part !== "object" || part === null) return part;
    const members = Object.entries(part).map(([key, member]) => [
      key,
      plain(member, [...path, key]),
    ]);
    const present = members.filter(([, member]) => member !== undefined);
    return present.length === 0 && members.length > 0 ? undefined : Object.fromEntries(present);
  };
  return { value: (plain(draft, []) ?? {}) as Record<string, unknown>, origins };
}

/** For a key that is left out when its list is empty. */
export function unlessEmpty<Item>(list: readonly Item[]): readonly Item[] | undefined {
  return list.length > 0 ? list : undefined;
}
