import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { z } from "zod";
import { stringifyJson } from "../../formats/json/json.js";
import { checkNesting, plainOf } from "../../formats/payload-value.js";
import { NESTING_MAX } from "../../record/record.js";
import { messageOf } from "../../support/errors.js";
import { defineCondition } from "../api/condition.js";
import { escapeStep, key, lookUp, stepsOfKey } from "./key.js";
import { regex, wholeMatcher } from "./regex.js";

/** A value of the sample, at any depth. */
interface Part {
  readonly key: string;
  /** The index of the parent part; -1 at the top. */
  readonly parent: number;
  /** Without the parts that it holds. */
  readonly json: string;
}

function entriesOf(value: unknown): [string, unknown][] {
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return [];
  const entries = Object.entries(value).filter(([, inner]) => inner !== undefined);
  return Array.isArray(value) ? entries : entries.sort(([a], [b]) => (a < b ? -1 : 1));
}

/** Each part comes before its children, in an order that ignores the order of keys. */
function partsOf(sample: unknown): Part[] {
  const parts: Part[] = [];
  const visit = (value: unknown, key: string, parent: number, ancestors: unknown[]): void => {
    const plain = plainOf(value);
    const entries = entriesOf(plain);
    if (entries.length === 0) return void parts.push({ key, parent, json: stringifyJson(plain) });
    const index = parts.push({ key, parent, json: Array.isArray(plain) ? "[]" : "{}" }) - 1;
    checkNesting(value, ancestors, NESTING_MAX);
    const [prefix, lineage] = [parent === -1 ? "" : `${key}/`, [...ancestors, value]];
    for (const [name, inner] of entries) visit(inner, prefix + escapeStep(name), index, lineage);
  };
  visit(sample, "", -1, []);
  return parts;
}

function digestOf(parts: readonly Part[], isIgnored: (part: Part, at: number) => boolean): string {
  const hash = createHash("sha256");
  const ignored: boolean[] = [];
  for (const [index, part] of parts.entries()) {
    ignored[index] = index > 0 && (ignored[part.parent] || isIgnored(part, index));
    if (!ignored[index]) hash.update(`${JSON.stringify(part.key)}${part.json}\n`);
  }
  return hash.digest("hex");
}

async function digestOfFile(path: string): Promise<string> {
  // A pipe or a device might never end.
  if (!(await stat(path)).isFile()) throw new Error(`${path} is not a regular file`);
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(path)) hash.update(chunk);
  return hash.digest("hex");
}

export const sameAsPrevious = defineCondition({
  kind: "same_as_previous",
  description: "Holds when the sample equals the one before it.",
  config: z.strictObject({
    keys: z
      .array(key)
      .default([])
      .describe("Fields that hold a file's path. The files' contents are compared in their place."),
    exclude: z
      .array(regex)
      .default([])
      .describe("Regular expressions for whole keys to ignore, such as `remote_paths/.*`."),
  }),
  create({ keys, exclude }, { id, clock, log, resolvePath }) {
    const files = keys.map(stepsOfKey);
    // DC leaves `tags` out as well.
    const skipped = new Set(["tags", ...files.map((steps) => steps.map(escapeStep).join("/"))]);
    const sources = exclude.map((source) => source.replace(/^\//, ""));
    const match = wholeMatcher(sources, clock);
    let hasWarned = false;

    /** Undefined when a file cannot be read: then nothing shows that the sample is the same. */
    async function fingerprint(sample: unknown): Promise<string | undefined> {
      const parts = partsOf(sample);
      const excluded = sources.length > 0 ? match(parts.map((part) => part.key)) : [];
      const digests = [digestOf(parts, (part, at) => excluded[at] || skipped.has(part.key))];
      try {
        for (const path of files.map((steps) => lookUp(sample, steps))) {
          const isPath = typeof path === "string" && path !== "";
          digests.push(isPath ? await digestOfFile(resolvePath(path)) : stringifyJson(path));
        }
        return digests.join();
      } catch (error) {
        if (!hasWarned) log.warn({}, `the Condition "${id}" is false when ${messageOf(error)}`);
        hasWarned = true;
        return undefined;
      }
    }

    let previous: Promise<string | undefined> | undefined;
    return {
      async holds(sample) {
        const [before, current] = [previous, fingerprint(sample)];
        previous = current.catch(() => undefined);
        return (await current) !== undefined && (await current) === (await before);
      },
    };
  },
});
