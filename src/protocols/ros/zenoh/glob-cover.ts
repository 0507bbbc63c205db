/**
 * Zenoh has no key expression for "all but". To subscribe to each topic of the graph instead would
 * miss every publisher without a token. So a glob with exclusions is one wildcard until an excluded
 * topic appears, and then the set of prefixes that differ from that topic's in some character.
 */
import { isGlob } from "../../../record/record.js";
import { TOPICS_MAX, type TopicSelector } from "../transport.js";
import { topicKeyExpr } from "./keys.js";

const NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
/** Each character that is cut out costs the router 65 subscribers. */
const CUT_CHARACTERS_MAX = 64;

export class GlobCover {
  readonly #domain: number;
  readonly #pattern: string;
  /** What every name that the glob matches starts with. */
  readonly #root: string;
  /** The `exclude` entries that are a whole topic, or all that starts with a prefix. */
  readonly #excluded: readonly string[];
  readonly #wanted = new Set<string>();
  /** A prefix of names, or one name followed by a NUL. */
  readonly #cuts = new Set<string>();
  /** Every proper prefix of a cut, from the root on. */
  readonly #branches = new Set<string>();

  constructor(domain: number, { name, exclude = [] }: TopicSelector) {
    this.#domain = domain;
    this.#pattern = name;
    this.#root = name.slice(0, name.indexOf("*"));
    this.#excluded = exclude.flatMap((pattern) => {
      const prefix = pattern.replace(/\*\*$/, "");
      return isGlob(prefix) ? [] : prefix === pattern ? `${pattern}\0` : prefix;
    });
  }

  /** Makes sure that a wanted topic is covered. True if the cover has changed. */
  include(name: string): boolean {
    if (this.#wanted.has(name) || this.#wanted.size >= TOPICS_MAX) return false;
    this.#wanted.add(name);
    return this.#needsOwnKey(name);
  }

  /**
   * A topic that no `exclude` entry names is cut out only if it is costly. Past the limit, the cut
   * is the shortest prefix that costs nothing, and the topics under it must be known to be wanted.
   * True if the cover has changed.
   */
  exclude(name: string, isCostly: boolean): boolean {
    const ended = `${name}\0`;
    const cut =
      this.#excluded.find((prefix) => ended.startsWith(prefix)) ?? (isCostly ? ended : "");
    if (!cut.startsWith(this.#root) || cut === this.#root || this.#isCut(cut)) return false;
    const lengths = Array.from(
      { length: cut.length - this.#root.length },
      (_, index) => this.#root.length + index,
    );
    const added = lengths
      .map((length) => cut.slice(0, length))
      .filter((prefix) => !this.#branches.has(prefix));
    const fits = this.#branches.size + added.length <= CUT_CHARACTERS_MAX;
    if (!fits && !isCostly) return false;
    const kept = fits ? added : added.filter((prefix) => prefix === this.#root);
    for (const prefix of kept) this.#branches.add(prefix);
    this.#cuts.add(added[kept.length] ?? cut);
    return true;
  }

  #isCut(text: string): boolean {
    return [...this.#cuts].some((cut) => text.startsWith(cut));
  }

  /** The prefixes miss a name under a cut, and one that leaves a branch with an unusual character. */
  #needsOwnKey(name: string): boolean {
    if (this.#cuts.size === 0 || !name.startsWith(this.#root)) return false;
    let end = this.#root.length;
    while (end < name.length && this.#branches.has(name.slice(0, end + 1))) end++;
    return this.#isCut(`${name}\0`) || !`${NAME_CHARACTERS}/`.includes(name[end] ?? "/");
  }

  /** No key matches two of them. A key ends in two chunks more, the type and its hash. */
  keyExprs(): string[] {
    if (this.#cuts.size === 0) return [topicKeyExpr(this.#domain, this.#pattern)];
    const isOpen = (next: string): boolean => !this.#branches.has(next) && !this.#cuts.has(next);
    const ownKeys = [...this.#wanted].filter((name) => this.#needsOwnKey(name));
    const prefixes = [...this.#branches].flatMap((branch) => {
      if (this.#isCut(branch)) return [];
      const start = this.#domain + branch;
      const longer = [...NAME_CHARACTERS].filter((character) => isOpen(branch + character));
      const keyExprs = longer.map((character) => `${start}${character}$*/*/*/**`);
      if (branch.endsWith("/")) return keyExprs;
      if (isOpen(`${branch}\0`)) keyExprs.push(`${start}/*/*`);
      if (isOpen(`${branch}/`)) keyExprs.push(`${start}/*/*/*/**`);
      return keyExprs;
    });
    return [...prefixes, ...ownKeys.map((name) => topicKeyExpr(this.#domain, name))];
  }
}
