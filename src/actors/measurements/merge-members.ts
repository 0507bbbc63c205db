type Step = "*" | RegExp;

function stepOf(token: string): Step {
  if (token === "*") return token;
  if (token === "?") return /./su;
  const literal = (character: string): string => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  if (Array.from(token).length === 1) return new RegExp(literal(token), "u");
  const [, negation, listed = ""] = /^\[(!?)(.+)\]$/s.exec(token) ?? [];
  const ranges = Array.from(listed.matchAll(/(.)(?:-(.))?/gsu), ([, from = "", to = from]) =>
    from <= to ? `${literal(from)}-${literal(to)}` : "",
  );
  return new RegExp(`[${negation ? "^" : ""}${ranges.join("")}]`, "u");
}

/** Goes back only to the last `*`, so no pattern costs more than its length times the key's. */
function matches(steps: readonly Step[], key: readonly string[]): boolean {
  let [step, at, starStep, starAt] = [0, 0, -1, 0];
  while (at < key.length) {
    const current = steps[step];
    if (current === "*") [starStep, starAt] = [step++, at];
    else if (current?.test(key[at] as string)) [step, at] = [step + 1, at + 1];
    else if (starStep < 0) return false;
    else [step, at] = [starStep + 1, ++starAt];
  }
  return steps.slice(step).every((rest) => rest === "*");
}

/** A pattern is a prefix of the key or, if it has any of `*?[`, a shell glob for all of it. */
export function keyFilter(patterns: readonly string[]): (key: string) => boolean {
  const tests = patterns.map((pattern): ((key: string) => boolean) => {
    if (!/[*?[]/.test(pattern)) return (key) => key.startsWith(pattern);
    const steps = (pattern.match(/\[!?.[^\]]*\]|./gsu) ?? []).map(stepOf);
    return (key) => matches(steps, Array.from(key));
  });
  return (key) => tests.some((test) => test(key));
}

/** Merges a Group's members by dotted keys. Where two values want one key, both are kept. */

type Tree = Record<string, unknown>;
type Entries = (readonly [string, unknown])[];

export interface MergeOptions {
  isExcluded(dottedKey: string): boolean;
  /** Otherwise one level, with dotted keys. */
  readonly nested: boolean;
}

/** A key with more parts stays whole, since a Record's depth is limited. */
const KEY_PARTS_MAX = 8;

/** None for a value that holds no other. */
function entriesOf(value: unknown): Entries {
  const holdsNone = typeof value !== "object" || value === null || value instanceof Uint8Array;
  return holdsNone ? [] : Object.entries(value);
}

/** Without a prototype, so that `__proto__` is a key like any other. */
function newTree(): Tree {
  return Object.create(null);
}

class MemberMerger {
  readonly #options: MergeOptions;
  /** The objects that were made here, which a dotted key may add to. */
  readonly #trees = new WeakSet<object>();
  #clashes = 1;

  constructor(options: MergeOptions) {
    this.#options = options;
  }

  put(tree: Tree, key: string, value: unknown): void {
    let name = key;
    while (name in tree) name = `${key}~${++this.#clashes}`;
    tree[name] = value;
  }

  flatten(tree: Tree, key: string, value: unknown): void {
    const entries = entriesOf(value);
    if (entries.length === 0 && !this.#options.isExcluded(key)) this.put(tree, key, value);
    for (const [name, inner] of entries) this.flatten(tree, `${key}.${name}`, inner);
  }

  /** Undefined when all of it is excluded. */
  #nested(key: string, value: unknown): unknown {
    const entries = entriesOf(value);
    if (entries.length === 0) return this.#options.isExcluded(key) ? undefined : value;
    const kept = this.keptOf(entries, `${key}.`);
    if (kept.length === 0) return undefined;
    const isList = Array.isArray(value) && kept.at(-1)?.[0] === String(kept.length - 1);
    return isList ? kept.map(([, item]) => item) : this.nest(newTree(), kept);
  }

  keptOf(entries: Entries, prefix: string): Entries {
    return entries
      .map(([name, inner]) => [name, this.#nested(prefix + name, inner)] as const)
      .filter(([, inner]) => inner !== undefined);
  }

  /** Short keys go first, so that `a` keeps its place and `a.b` stays whole beside it. */
  nest(tree: Tree, entries: Entries): Tree {
    const paths = entries.map(([key, value]) => {
      const parts = key.split(".");
      return { parts: parts.length > KEY_PARTS_MAX || parts.includes("") ? [key] : parts, value };
    });
    for (const { parts, value } of paths.sort((a, b) => a.parts.length - b.parts.length)) {
      let parent = tree;
      for (; parts.length > 1; parts.shift()) {
        const step = parts[0] as string;
        if (!(step in parent)) parent[step] = this.nest(newTree(), []);
        if (!this.#trees.has(parent[step] as object)) break;
        parent = parent[step] as Tree;
      }
      this.put(parent, parts.join("."), value);
    }
    this.#trees.add(tree);
    return tree;
  }
}

/** `members` are pairs of a key and a decoded payload. The Group's `own` keys keep their names. */
export function mergeMembers(members: Entries, own: Tree, options: MergeOptions): Tree {
  const merger = new MemberMerger(options);
  const tree = Object.assign(newTree(), own);
  if (options.nested) merger.nest(tree, merger.keptOf(members, ""));
  else for (const [key, value] of members) merger.flatten(tree, key, value);
  for (const key of Object.keys(own)) delete tree[key];
  return Object.assign(tree, own);
}
