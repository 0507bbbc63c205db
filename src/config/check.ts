import type { z } from "zod";
import { didYouMean } from "../support/did-you-mean.js";
import type { KeyPath, Provenance } from "./entry-types.js";
import type { Fault } from "./faults.js";

/** A coerced value can uncover the keys below it, so there may be several rounds. */
const ROUNDS_MAX = 8;

const TRUTH: Readonly<Record<string, boolean>> = {
  true: true,
  yes: true,
  on: true,
  false: false,
  no: false,
  off: false,
};

const KINDS: Readonly<Record<string, string>> = {
  string: "text",
  number: "a number",
  bigint: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "keys and values",
  record: "keys and values",
};

type Issue = z.core.$ZodIssue;

function valueAt(value: unknown, path: KeyPath): unknown {
  return path.reduce((parent, step) => (parent as Record<string, unknown>)?.[step], value);
}

/** A copy with that value replaced. Undefined removes a key. */
function withValue(parent: unknown, [step, ...rest]: KeyPath, value: unknown): unknown {
  if (step === undefined) return value;
  const child = withValue(valueAt(parent, [step]), rest, value);
  if (Array.isArray(parent)) return parent.with(Number(step), child);
  const others = Object.entries(parent ?? {}).filter(([key]) => key !== step);
  return Object.fromEntries(child === undefined ? others : [...others, [step, child]]);
}

function isOtherType(issue: Issue): issue is z.core.$ZodIssueInvalidType {
  return issue.code === "invalid_type" && issue.path.length === 0;
}

/** What a value can only have meant: `"3"` from a variable, `yes`, `Block`, an empty key. */
function coerced(issue: Issue, value: unknown, typed: string | undefined): unknown {
  const word = typeof value === "string" ? value.trim().toLowerCase() : undefined;
  if (value === null && typeof issue.path.at(-1) === "string") return undefined;
  if (issue.code === "invalid_value" && word !== undefined) {
    const plain = (option: unknown): string => String(option).toLowerCase().replaceAll("-", "_");
    return issue.values.find((option) => plain(option) === plain(word)) ?? value;
  }
  if (issue.code === "invalid_union" && word !== undefined) {
    const wantsList = (inner: Issue): boolean => isOtherType(inner) && inner.expected === "array";
    const takesNoText = issue.errors.every((inner) => inner.some(isOtherType));
    return takesNoText && issue.errors.flat().some(wantsList) ? [value] : value;
  }
  if (issue.code !== "invalid_type") return value;
  const isScalar = ["number", "bigint", "boolean"].includes(typeof value);
  if (issue.expected === "string" && isScalar) return typed ?? String(value);
  if (word === undefined) return value;
  if (issue.expected === "number" && /^[+-]?\d+(\.\d+)?$/.test(word)) return Number(word);
  if (issue.expected === "boolean" && Object.hasOwn(TRUTH, word)) return TRUTH[word];
  return issue.expected === "array" ? [value] : value;
}

/** No message quotes a value, which may be a secret. */
function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "unrecognized_keys") {
    return JSON.stringify(Object.keys((issue.inst as z.ZodObject).shape));
  }
  if (issue.input === undefined) return "this key is required";
  if (issue.code === "invalid_value") return `expected one of: ${issue.values.join(", ")}`;
  if (issue.code !== "invalid_type") return undefined;
  const kind = Array.isArray(issue.input) ? "array" : typeof issue.input;
  const found = issue.input === null ? "nothing" : (KINDS[kind] ?? kind);
  const isBracketed = issue.expected === "string" && issue.input instanceof Object;
  const remedy = isBracketed ? "; text that starts with { or [ needs quotes" : "";
  return `expected ${KINDS[issue.expected] ?? issue.expected}, not ${found}${remedy}`;
}

function faultsOf(issue: Issue, base: KeyPath, otherKeys: readonly string[] = []): Fault[] {
  const path = [...base, ...(issue.path as KeyPath)];
  if (issue.code === "invalid_union") {
    // The one alternative that has the value's type is the one that was meant.
    const meant = issue.errors.filter((inner) => !inner.some(isOtherType));
    if (meant.length === 1) return meant.flat().flatMap((inner) => faultsOf(inner, path));
  }
  if (issue.code !== "unrecognized_keys") return [{ path, message: issue.message }];
  // A plugin's schema may have a message of its own in place of the list of keys.
  const known: string[] = issue.message.startsWith('["') ? JSON.parse(issue.message) : [];
  if (issue.path.length === 0) known.push(...otherKeys);
  return issue.keys.map((key) => ({
    path: [...path, key],
    message: `unknown key${didYouMean(key, known)}`,
  }));
}

interface Place {
  readonly base: KeyPath;
  readonly provenance: Provenance;
  readonly faults: Fault[];
  /** Keys that are allowed beside the schema's own, and were taken out before. */
  readonly otherKeys?: readonly string[];
}

/** Parses a part of a configuration. Undefined when it has faults, which are added to the list. */
export function check<Output>(
  schema: z.ZodType<Output>,
  input: unknown,
  { base, provenance, faults, otherKeys }: Place,
): Output | undefined {
  let value = input;
  for (let round = 1; ; round++) {
    const result = schema.safeParse(value, { error: explain });
    if (result.success) return result.data;
    const before = value;
    for (const issue of result.error.issues) {
      const path = issue.path as KeyPath;
      const given = valueAt(before, path);
      const meant = coerced(issue, given, provenance.textAt?.([...base, ...path]));
      if (!Object.is(meant, given)) value = withValue(value, path, meant);
    }
    if (value !== before && round < ROUNDS_MAX) continue;
    for (const issue of result.error.issues) faults.push(...faultsOf(issue, base, otherKeys));
    return undefined;
  }
}
