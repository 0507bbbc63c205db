import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Pair,
  parseDocument,
  type Scalar,
  visit,
  type YAMLError,
} from "yaml";
import { NESTING_MAX } from "../record/record.js";
import { ConfigError, messageOf } from "../support/errors.js";
import { SECRET_KEY, secretOf } from "../support/redact.js";
import type { KeyPath, Provenance } from "./model.js";
import { expandVariables, mayReveal, UNSET_IN_SECRET } from "./variables.js";

export interface YamlFile extends Pick<Provenance, "locate" | "textAt"> {
  readonly value: unknown;
  /** A line for each variable that has no value. They are left as they were written. */
  readonly unset: readonly string[];
}

const NO_BREAK_SPACE = "YAML takes a no-break space (U+00A0) for a letter: type a plain space";

const QUOTE = "put the value in quotes";

/** The parser's own messages for these quote the text, which may be a secret. */
const QUOTING_CAUSES: Partial<Record<YAMLError["code"], string>> = {
  BAD_DQ_ESCAPE: "a backslash in double quotes starts an escape: put the value in single quotes",
  BAD_SCALAR_START: `YAML reserves this value's first character: ${QUOTE}`,
  TAG_RESOLVE_FAILED: `YAML reads ! as the start of a tag: ${QUOTE}`,
  BAD_COLLECTION_TYPE: `YAML reads ! as the start of a tag: ${QUOTE}`,
};

/** Also looks in what `<<` merges. */
function pairOf(document: Document, map: unknown, name: string): Pair | undefined {
  const parent = isAlias(map) ? map.resolve(document) : map;
  if (!isMap(parent)) return undefined;
  const own = parent.items.find(({ key }) => isScalar(key) && String(key.value) === name);
  if (own) return own;
  const merged = parent.items.find(({ key }) => isScalar(key) && key.source === "<<")?.value;
  return (isSeq(merged) ? merged.items : [merged])
    .map((source) => pairOf(document, source, name))
    .find(Boolean);
}

/** The value at the path, and the deepest key or item that exists on the way to it. */
function follow(document: Document, path: KeyPath): { value: unknown; place: unknown } {
  let value: unknown = document.contents;
  let place = value;
  for (const step of path) {
    const pair = pairOf(document, value, String(step));
    const member = isSeq(value) ? value.items[Number(step)] : pair?.value;
    place = pair?.key ?? member ?? place;
    value = isAlias(member) ? member.resolve(document) : member;
  }
  return { value, place };
}

function causeOf({ code, message }: YAMLError, line: string): string {
  if (code === "MULTIPLE_DOCS") return 'a configuration is one document: remove the second "---"';
  if (code === "RESOURCE_EXHAUSTION") return `it is nested more than ${NESTING_MAX} deep`;
  if (line.startsWith("```"))
    return "this line is a Markdown fence: remove it, and the closing one";
  if (line.includes("\u00a0")) return NO_BREAK_SPACE;
  const known = QUOTING_CAUSES[code];
  if (known) return known;
  // The parser's message may end with the text that it could not read, which may be a secret.
  const cause = message.replace(/(?<=\w): .*$/s, "");
  if (/[[{].*[^"']\$\{/.test(line)) return `${cause}; inside { } or [ ], put \${…} in quotes`;
  const hasSecret = SECRET_KEY.test(line) || line.includes("://");
  return hasSecret ? `${cause}; if a value has punctuation, ${QUOTE}` : cause;
}

/** The parser reports a missing bracket or quote where it gives up, which can be lines later. */
function unclosedIn(document: Document, text: string, { pos }: YAMLError): Node | undefined {
  let innermost: Node | undefined;
  visit(document, {
    Node(_, node: Node): void {
      const [start = 0, end = 0] = node.range ?? [];
      const isWrapped = isScalar(node)
        ? node.type?.startsWith("QUOTE")
        : "flow" in node && node.flow;
      const closer = { "{": "}", "[": "]" }[text.charAt(start)] ?? text[start];
      if (isWrapped && start < pos[0] && text[end - 1] !== closer) innermost = node;
    },
  });
  return innermost;
}

function keysOf(ancestors: readonly unknown[]): unknown[] {
  return ancestors.filter(isPair).map(({ key }) => (isScalar(key) ? key.value : undefined));
}

/**
 * Finds a value that is valid YAML, but that YAML ends early. The rest would be lost, or be shown
 * as an unknown key. `tail` is the text after the value.
 */
function cutShort(node: Scalar, ancestors: readonly unknown[], tail: string): string | undefined {
  const [map, pair] = ancestors.slice(-2);
  if (!isMap(map) || !isPair(pair) || pair.value !== node) return undefined;
  const isPlain = node.type === "PLAIN";
  const next = map.items[map.items.indexOf(pair) + 1];
  const comma = `inside { }, a comma ends this value: ${QUOTE}`;
  if (isPlain && map.flow && next?.value === null) {
    return /^,\s/.test(tail)
      ? `what follows this value's comma is no key and value: if it belongs to it, ${QUOTE}`
      : comma;
  }
  const value = node.source ?? "";
  const isSecret =
    secretOf(value, keysOf(ancestors)) !== undefined ||
    (/:\/\/[^/]*:/.test(value) && /^(,[^,\n]*|\s+#\S*)@/.test(tail));
  if (!isSecret) return undefined;
  if (node.tag === "!") return QUOTING_CAUSES.TAG_RESOLVE_FAILED;
  if (node.type?.startsWith("BLOCK") && value === "")
    return `YAML reads | and > as the start of a block: ${QUOTE}`;
  if (!isPlain) return undefined;
  if (map.flow && /^,[^\s"']/.test(tail)) return comma;
  if (/^[ \t]*#\S/.test(tail))
    return `YAML reads # as the start of a comment: ${QUOTE}, or put a space after the #`;
  return undefined;
}

/** Faults of syntax are thrown as a `ConfigError`. Without `variables`, none is expanded. */
export function parseYaml(file: string, saved: string, variables?: NodeJS.ProcessEnv): YamlFile {
  // YAML also ends a line at a lone CR, which the parser does not.
  const text = saved.replace(/\r(?!\n)/g, "\n");
  const lineCounter = new LineCounter();
  const options = { lineCounter, merge: true, intAsBigInt: true, prettyErrors: false };
  const document = parseDocument(text, options);
  const placeAt = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${file}:${line}:${col}`;
  };
  const placeOf = (node: unknown): string => placeAt((isNode(node) && node.range?.[0]) || 0);
  const [error] = [...document.errors, ...document.warnings];
  if (error) {
    const unclosed = /closing|end with a/.test(error.message) && unclosedIn(document, text, error);
    if (unclosed) {
      const remedy =
        "if a value in it has # or starts with a bracket or a quote, put that in quotes";
      throw new ConfigError(`${placeOf(unclosed)}: ${error.message}; ${remedy}`);
    }
    const line = text.split("\n")[lineCounter.linePos(error.pos[0]).line - 1] ?? "";
    throw new ConfigError(`${placeAt(error.pos[0])}: ${causeOf(error, line.slice(0, 1000))}`);
  }
  const unset: string[] = [];
  const aliased = new Set<string>();
  visit(document, { Alias: (_, { source }) => void aliased.add(source) });
  visit(document, {
    Node(key, node: Node, ancestors): void {
      const fault = (message: string): string => `${placeOf(node)}: ${message}`;
      if (ancestors.length > 2 * NESTING_MAX) {
        throw new ConfigError(fault(`it is nested more than ${NESTING_MAX} deep`));
      }
      const target = isAlias(node) ? node.resolve(document) : node;
      if (target && ancestors.includes(target)) throw new ConfigError(fault("it contains itself"));
      if (!target) {
        throw new ConfigError(
          fault("there is no such anchor; text that starts with * needs quotes"),
        );
      }
      if (!isScalar(node)) return;
      if (node.type === "PLAIN" && /^-?\u00a0|:\u00a0/.test(node.source ?? "")) {
        throw new ConfigError(fault(NO_BREAK_SPACE));
      }
      const { value, anchor } = node;
      const end = node.range?.[1] ?? 0;
      const cut = cutShort(node, ancestors, text.slice(end, end + 1000));
      if (cut) throw new ConfigError(fault(cut));
      const keys = keysOf(ancestors);
      if (anchor && !aliased.has(anchor) && secretOf("", keys) !== undefined) {
        throw new ConfigError(fault(`YAML reads & as the start of an anchor: ${QUOTE}`));
      }
      // Such as `{ password:secret }`, which must not be shown as an unknown key.
      const pair = ancestors.at(-1);
      const mayBeSecret = !/^\w+$/.test(String(value)) || SECRET_KEY.test(String(keys.at(-2)));
      if (key === "key" && isPair(pair) && pair.value === null && mayBeSecret) {
        const remedy =
          "write a colon and a space after a key; text that starts with { needs quotes";
        throw new ConfigError(fault(`this key has no value: ${remedy}`));
      }
      if (typeof value === "bigint" && Number.isSafeInteger(Number(value))) {
        node.value = Number(value);
      } else if (variables && typeof value === "string" && key !== "key") {
        node.value = expandVariables(value, variables, (message) =>
          unset.push(fault(mayReveal(value, keys) ? UNSET_IN_SECRET : message)),
        );
      }
    },
  });
  try {
    return {
      value: document.toJS(),
      unset,
      locate: (path) => placeOf(follow(document, path).place),
      textAt(path): string | undefined {
        const { value } = follow(document, path);
        return isScalar(value) && typeof value.value !== "string" ? value.source : undefined;
      },
    };
  } catch (error) {
    throw new ConfigError(`${file}: ${messageOf(error)}`);
  }
}
