/** Finds the columns of values that have no schema, by looking at every one of them. */
import type { Path } from "../payload-value.js";
import { type CellType, COLUMNS_MAX, fieldOf, itemsOf, type Leaf } from "./columns.js";

const BOOL = 1;
const INTEGER = 2;
const FRACTION = 4;
/** An integer that a float does not hold. */
const LONG = 8;
const NEGATIVE = 16;
const UNSIGNED = 32;
/** `"NaN"` and the infinities, as JSON has them: numbers among numbers, and else text. */
const NOT_FINITE = 64;
const TEXT = 128;
const BYTES = 256;
const LIST = 512;
const OBJECT = 1024;
const OTHER = 2048;

/** All that has been seen at one place. */
interface Seen {
  kinds: number;
  item?: Seen;
  fields?: Map<string, Seen>;
}

function kindsOfBigint(value: bigint): number {
  if (value < -(2n ** 63n) || value >= 2n ** 64n) return OTHER;
  const size = Number.isSafeInteger(Number(value)) ? INTEGER : LONG;
  return size | (value < 0n ? NEGATIVE : 0) | (value >= 2n ** 63n ? UNSIGNED : 0);
}

function typeOf(kinds: number): CellType {
  const isOnly = (allowed: number): boolean => (kinds & ~allowed) === 0;
  if (isOnly(TEXT | NOT_FINITE)) return "str";
  if (isOnly(BOOL)) return "bool";
  if (isOnly(BYTES)) return "bytes";
  if (isOnly(INTEGER | LONG | NEGATIVE)) return "i64";
  if (isOnly(INTEGER | LONG | UNSIGNED)) return "u64";
  return isOnly(INTEGER | FRACTION | NEGATIVE | NOT_FINITE) ? "f64" : "json";
}

export interface InferenceOptions {
  /** For a part of a table, whose other parts may have fractions where this one has none. */
  readonly prefersFloats?: boolean;
  /** By key of the values: the type of a column of nulls, and a closer type for one of integers. */
  readonly declared?: ReadonlyMap<string, { readonly type: CellType; readonly depth: number }>;
}

/** A place with values of several kinds, or an object with too many keys, becomes JSON text. */
export class ColumnInference {
  readonly #root: Seen = { kinds: 0 };
  readonly #options: InferenceOptions;
  #fieldCount = 0;

  constructor(options: InferenceOptions = {}) {
    this.#options = options;
  }

  add(value: unknown): void {
    this.#see(this.#root, value);
  }

  leaves(): Leaf[] {
    const { kinds, fields } = this.#root;
    const { declared = new Map() } = this.#options;
    if (kinds !== 0 && kinds !== OBJECT) return this.#leavesOf(this.#root, [[]]);
    return [...new Set([...declared.keys(), ...(fields?.keys() ?? [])])].flatMap((name) =>
      this.#leavesOf(fields?.get(name) ?? { kinds: 0 }, [[name]]),
    );
  }

  #see(seen: Seen, value: unknown): void {
    if (value === null || value === undefined || seen.kinds & OTHER) return;
    if (typeof value === "number") {
      seen.kinds |= (Number.isSafeInteger(value) ? INTEGER : FRACTION) | (value < 0 ? NEGATIVE : 0);
    } else if (typeof value === "string") {
      seen.kinds |= /^(NaN|-?Infinity)$/.test(value) ? NOT_FINITE : TEXT;
    } else if (typeof value === "boolean") seen.kinds |= BOOL;
    else if (typeof value === "bigint") seen.kinds |= kindsOfBigint(value);
    else if (value instanceof Uint8Array) seen.kinds |= BYTES;
    else if (Array.isArray(value)) {
      seen.kinds |= LIST;
      seen.item ??= { kinds: 0 };
      for (const item of value) this.#see(seen.item, item);
    } else if (value instanceof Date) seen.kinds |= OTHER;
    else this.#seeObject(seen, value as object);
  }

  #seeObject(seen: Seen, value: object): void {
    seen.kinds |= OBJECT;
    seen.fields ??= new Map();
    for (const [name, item] of Object.entries(value)) {
      let field = seen.fields.get(name);
      if (!field) {
        if (this.#fieldCount >= COLUMNS_MAX) {
          this.#fieldCount -= seen.fields.size;
          Object.assign(seen, { kinds: OTHER, fields: undefined });
          return;
        }
        this.#fieldCount++;
        field = { kinds: 0 };
        seen.fields.set(name, field);
      }
      this.#see(field, item);
    }
  }

  #leavesOf({ kinds, item, fields }: Seen, paths: readonly Path[]): Leaf[] {
    if (kinds === LIST) return this.#leavesOf(item as Seen, itemsOf(paths, 1));
    if (kinds === OBJECT && fields?.size) {
      return [...fields].flatMap(([name, field]) => this.#leavesOf(field, fieldOf(paths, name)));
    }
    const declared = this.#options.declared?.get(paths.flat().join("."));
    if (declared && kinds === 0) {
      return [{ type: declared.type, paths: itemsOf(paths, declared.depth + 1 - paths.length) }];
    }
    const type = typeOf(kinds);
    if (type !== "i64") return [{ type, paths }];
    if (declared?.type === "ts") return [{ type: "ts", paths }];
    const isFloat = this.#options.prefersFloats || declared?.type === "f64";
    return [{ type: isFloat && !(kinds & LONG) ? "f64" : type, paths }];
  }
}
