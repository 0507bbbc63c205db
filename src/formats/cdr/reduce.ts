/** Takes fields out of CDR messages. The other fields keep their exact bytes. */
import { RECORD_BYTES_MAX, type Schema } from "../../record/record.js";
import { bytesMinOf, type Field, messageTypeOf, type Struct } from "../msg/message-type.js";
import { SECTION_RULE } from "../msg/syntax.js";
import { type Path, ValueFault } from "../payload-value.js";
import { CdrCursor, explain } from "./cursor.js";

const HEADER_BYTES = 4;

/** Opens the definition of a type that has lost fields. */
const REDUCED_NOTE = "# Some fields of this type are left out.\n";

/** By a field's name: the fields to take out below it, or "all" of it. */
type Cuts = Map<string, Cuts | "all">;

function cutsOf(paths: readonly Path[]): Cuts {
  const cuts: Cuts = new Map();
  for (const name of new Set(paths.map(([first]) => first as string))) {
    const below = paths.filter(([first]) => first === name).map((path) => path.slice(1));
    cuts.set(name, below.some(({ length }) => length === 0) ? "all" : cutsOf(below));
  }
  return cuts;
}

/** A name goes through an array to all its items. One item cannot lose a field, so no index does. */
export function hasField({ fields }: Struct, [name, ...rest]: Path): boolean {
  const type = fields.find((field) => field.name === name)?.type;
  if (type === undefined) return false;
  return rest.length === 0 || (typeof type !== "string" && hasField(type, rest));
}

/** Whether the schema has the name of a ROS type, but not all its fields. */
export function isReduced({ text }: Schema): boolean {
  return text?.startsWith(REDUCED_NOTE) ?? false;
}

function shapeText({ array, stringBound }: Field): string {
  const bound = stringBound > 0 ? `<=${stringBound}` : "";
  if (!array) return bound;
  return `${bound}[${array.kind === "bounded" ? "<=" : ""}${array.length || ""}]`;
}

/** A nested type that loses fields gets a name of its own, since other fields may use it whole. */
function reducedText(root: Struct, cuts: Cuts): string {
  const sections = new Map<string, string>();
  const nameOf = (type: Struct, below?: Cuts): string => {
    const whole = type.name.replace("/msg/", "/");
    const name = below ? `${whole}Reduced${sections.size}` : whole;
    if (!sections.has(name)) sections.set(name, "").set(name, linesOf(type, below));
    return name;
  };
  const linesOf = ({ fields }: Struct, below?: Cuts): string =>
    fields
      .map((field) => {
        const { name, type } = field;
        const cut = below?.get(name);
        if (cut === "all") return "";
        return `${typeof type === "string" ? type : nameOf(type, cut)}${shapeText(field)} ${name}\n`;
      })
      .join("");
  const own = linesOf(root, cuts);
  const used = Array.from(sections, ([name, lines]) => `${SECTION_RULE}\nMSG: ${name}\n${lines}`);
  return [REDUCED_NOTE, own, ...used].join("");
}

/** One message on its way from its own alignment to that of the fields that are left. */
class MessageCopy {
  readonly #from: CdrCursor;
  #bytes: Buffer;
  #length: number = HEADER_BYTES;

  constructor(message: Uint8Array, wideBytes: number) {
    this.#from = CdrCursor.over(message, wideBytes);
    this.#bytes = Buffer.alloc(Math.min(message.length, 4096) + 8);
    this.#bytes[1] = Number(this.#from.littleEndian);
  }

  of(root: Struct, cuts: Cuts): Uint8Array {
    this.#struct(root, cuts, true);
    this.#from.finish();
    return this.#bytes.subarray(0, this.#length);
  }

  #struct({ fields }: Struct, cuts: Cuts | undefined, isKept: boolean): void {
    const before = this.#length;
    if (fields.length === 0) this.#from.take(1);
    for (const field of fields) {
      const cut = cuts?.get(field.name);
      this.#field(field, cut === "all" ? undefined : cut, isKept && cut !== "all");
    }
    // A type without fields is one byte.
    if (isKept && this.#length === before) this.#reserve(1, 1);
  }

  #field({ type, array }: Field, cuts: Cuts | undefined, isKept: boolean): void {
    let count = array?.length ?? 1;
    if (array && array.kind !== "fixed") count = this.#count(isKept);
    this.#from.admit(count, bytesMinOf(type), 0);
    if (typeof type !== "string") {
      for (let index = 0; index < count; index++) this.#struct(type, cuts, isKept);
    } else if (type === "string" || type === "wstring") {
      const unitBytes = type === "string" ? 1 : this.#from.wideBytes;
      for (let index = 0; index < count; index++) this.#run(this.#count(isKept), unitBytes, isKept);
    } else this.#run(count, bytesMinOf(type), isKept);
  }

  #count(isKept: boolean): number {
    this.#run(1, 4, isKept);
    return this.#from.view.getUint32(this.#from.at - 4, this.#from.littleEndian);
  }

  /** Primitives that follow each other. An empty run is not aligned. */
  #run(count: number, itemBytes: number, isKept: boolean): void {
    if (count === 0) return;
    const from = this.#from;
    const start = from.take(itemBytes);
    from.admit(count - 1, itemBytes, 0);
    from.at = start + count * itemBytes;
    if (!isKept) return;
    const at = this.#reserve(count * itemBytes, itemBytes);
    from.bytes.copy(this.#bytes, at, start, from.at);
  }

  #reserve(bytes: number, alignment: number): number {
    const at = ((this.#length - HEADER_BYTES + alignment - 1) & -alignment) + HEADER_BYTES;
    this.#length = at + bytes;
    if (this.#length > RECORD_BYTES_MAX) throw new ValueFault("it is larger than a Record");
    if (this.#length > this.#bytes.length) {
      this.#bytes = Buffer.concat([this.#bytes], Math.max(this.#length, 2 * this.#bytes.length));
    }
    return at;
  }
}

export interface CdrReducer {
  /** This schema has the type's name, for the Rules and Datasets, and no type hash. */
  readonly schema: Schema;
  reduce(message: Uint8Array): Uint8Array;
}

/** The type must have every path. This and `reduce` throw `BadRecordError`. */
export function cdrReducer(schema: Schema, paths: readonly Path[]): CdrReducer {
  const [root, cuts] = [messageTypeOf(schema), cutsOf(paths)];
  const text = reducedText(root, cuts);
  const hasWstring = schema.text?.includes("wstring");
  const reduce = (message: Uint8Array, wideBytes: number): Uint8Array => {
    try {
      return new MessageCopy(message, wideBytes).of(root, cuts);
    } catch (error) {
      // Nothing in a message says which width its wstrings have.
      if (hasWstring && wideBytes === 4) return reduce(message, 2);
      throw explain(root, message, error);
    }
  };
  return {
    schema: { name: schema.name, encoding: schema.encoding, text },
    reduce: (message) => reduce(message, 4),
  };
}
