/** Shortens names for a place that cannot grow, without making two of them read alike. */

/** Each ends at a separator, or after eight characters. */
function partsOf(name: string): string[] {
  return name.match(/[^/_.\- ]{1,8}[/_.\- ]*|[/_.\- ]+/gu) ?? [];
}

/** By the start of a name: the parts that follow it in any of the names. */
function continuationsOf(names: Iterable<string>): Map<string, Set<string>> {
  const continuations = new Map<string, Set<string>>();
  for (const name of names) {
    let start = "";
    for (const part of [...partsOf(name), ""]) {
      continuations.set(start, (continuations.get(start) ?? new Set<string>()).add(part));
      start += part;
    }
  }
  return continuations;
}

/**
 * Gives each of the names in about `max` characters. It leaves out parts that tell the name from no
 * other, so a name that needs more stays longer.
 */
export function shortNames(names: Iterable<string>, max: number): (name: string) => string {
  const all = new Set(names);
  if (![...all].some((name) => name.length > max)) return (name) => name;
  const continuations = continuationsOf(all);
  const shorten = (name: string): string => {
    const parts = partsOf(name);
    const kept = [...parts];
    const text = (): string => kept.join("").replace(/…+/g, "…");
    // The first part says what the name is of, so it is the last to go.
    for (const index of [...parts.keys()].slice(1, -1).concat(parts.length > 1 ? 0 : [])) {
      if (text().length <= max) break;
      if (continuations.get(parts.slice(0, index).join(""))?.size === 1) kept[index] = "…";
    }
    return text();
  };
  const short = new Map([...all].map((name) => [name, shorten(name)]));
  const uses = new Map<string, number>();
  for (const text of short.values()) uses.set(text, (uses.get(text) ?? 0) + 1);
  return (name) => {
    const text = short.get(name) ?? name;
    return uses.get(text) === 1 ? text : name;
  };
}
