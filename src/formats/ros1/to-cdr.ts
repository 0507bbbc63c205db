/**
 * Rewrites ROS 1 messages as CDR, so that one decoder and one writer serve both.
 *
 * ROS 1 packs little-endian fields without padding. CDR aligns each number to its size, ends a
 * string with a zero, and gives a type without fields one byte. A Header loses its `seq`.
 */
import { RECORD_BYTES_MAX } from "../../record/record.js";
import type { Field, Struct } from "../msg/message-type.js";
import { PRIMITIVE_BYTES } from "../msg/syntax.js";
import { badValue, ValueFault } from "../payload-value.js";
import { HEADER } from "./schema.js";

/** Messages are written one behind the other into buffers of this size. */
const SLAB_BYTES: number = 256 * 1024;

const CDR_HEADER_BYTES = 4;
const SEQ_BYTES = 4;

/** Up to this size a loop is quicker than making the view that a copy needs. */
const LOOP_BYTES_MAX = 48;

/** A place in a ROS 1 message, and in the CDR that is made of it. */
class Transcription {
  #input: Uint8Array = new Uint8Array(0);
  #at = 0;
  #slab: Uint8Array = new Uint8Array(0);
  /** Of the message being written. What lies before it has been given out. */
  #start = 0;
  #end = 0;

  begin(input: Uint8Array): void {
    // A message that failed has left bytes behind, and padding must be zero.
    if (this.#end > this.#start) this.#slab.fill(0, this.#start, this.#end);
    this.#input = input;
    this.#at = 0;
    this.#end = this.#start;
    this.#reserve(CDR_HEADER_BYTES);
    this.#slab[this.#end + 1] = 1;
    this.#end += CDR_HEADER_BYTES;
  }

  finish(): Uint8Array {
    const left = this.#input.length - this.#at;
    if (left > 0 && this.#input.subarray(this.#at).some((byte) => byte !== 0)) {
      throw new ValueFault(
        `${left} bytes follow the last field, so it was written with another definition`,
      );
    }
    const cdr = this.#slab.subarray(this.#start, this.#end);
    this.#start = this.#end;
    return cdr;
  }

  /** Steps over input, and gives its offset. */
  skip(size: number): number {
    const left = this.#input.length - this.#at;
    if (size > left) throw new ValueFault(`${size} bytes are needed, and ${left} are left`);
    this.#at += size;
    return this.#at - size;
  }

  copy(size: number, alignment: number): void {
    const from = this.skip(size);
    const padding = (this.#start + CDR_HEADER_BYTES - this.#end) & (alignment - 1);
    this.#reserve(padding + size);
    const input = this.#input;
    const slab = this.#slab;
    const to = this.#end + padding;
    if (size > LOOP_BYTES_MAX) slab.set(input.subarray(from, from + size), to);
    else
      for (let index = 0; index < size; index++) slab[to + index] = input[from + index] as number;
    this.#end = to + size;
  }

  zero(): void {
    this.#reserve(1);
    this.#end++;
  }

  /** Copies the count that starts an array or a string. */
  count(): number {
    this.copy(4, 4);
    return this.#written(4) >>> 0;
  }

  string(): void {
    const size = this.count();
    this.#rewrite(4, size + 1);
    this.copy(size, 1);
    this.zero();
  }

  /** In ROS 1 the nanoseconds of a duration can be negative. */
  duration(): void {
    this.copy(8, 4);
    const carry = Math.floor(this.#written(4) / 1e9);
    if (carry === 0) return;
    this.#rewrite(8, this.#written(8) + carry);
    this.#rewrite(4, this.#written(4) - carry * 1e9);
  }

  /** The int32 that starts so many bytes before the end of the output. */
  #written(back: number): number {
    let value = 0;
    for (let index = 3; index >= 0; index--)
      value = (value << 8) | (this.#slab[this.#end - back + index] as number);
    return value;
  }

  #rewrite(back: number, value: number): void {
    for (let index = 0; index < 4; index++)
      this.#slab[this.#end - back + index] = value >> (8 * index);
  }

  #reserve(size: number): void {
    if (this.#end + size <= this.#slab.length) return;
    const written = this.#end - this.#start;
    if (written + size > RECORD_BYTES_MAX) {
      throw new ValueFault(`as CDR it is larger than ${RECORD_BYTES_MAX / 2 ** 20} MiB`);
    }
    const likely = 2 * written + size + this.#input.length - this.#at + 64;
    const slab = new Uint8Array(Math.min(Math.max(SLAB_BYTES, likely), RECORD_BYTES_MAX));
    slab.set(this.#slab.subarray(this.#start, this.#end));
    this.#slab = slab;
    this.#start = 0;
    this.#end = written;
  }
}

type Step = (transcription: Transcription) => void;

/** Numbers that need no padding between them, once the first is aligned. */
interface Run {
  readonly size: number;
  readonly alignment: number;
}

const isRun = (part: Run | Step | undefined): part is Run => typeof part === "object";

function stepOf(part: Run | Step): Step {
  if (!isRun(part)) return part;
  const { size, alignment } = part;
  return (transcription) => transcription.copy(size, alignment);
}

class Planner {
  readonly #planned = new Map<Struct, Run | Step>();

  struct(struct: Struct): Run | Step {
    const plan = this.#planned.get(struct) ?? this.#plan(struct);
    this.#planned.set(struct, plan);
    return plan;
  }

  #plan({ name, fields }: Struct): Run | Step {
    if (fields.length === 0) return (transcription) => transcription.zero();
    if (name === "builtin_interfaces/msg/Duration")
      return (transcription) => transcription.duration();
    const parts: (Run | Step)[] = name === HEADER ? [(one): void => void one.skip(SEQ_BYTES)] : [];
    const names: string[] = name === HEADER ? ["seq"] : [];
    for (const field of fields) {
      const [last, part] = [parts.at(-1), this.#field(field)];
      if (
        isRun(last) &&
        isRun(part) &&
        part.alignment <= last.alignment &&
        last.size % part.alignment === 0
      ) {
        parts[parts.length - 1] = { size: last.size + part.size, alignment: last.alignment };
      } else {
        parts.push(part);
        names.push(field.name);
      }
    }
    if (parts.length === 1 && isRun(parts[0])) return parts[0];
    const steps = parts.map(stepOf);
    return (transcription) => {
      let index = 0;
      try {
        for (; index < steps.length; index++) (steps[index] as Step)(transcription);
      } catch (error) {
        throw ValueFault.within(names[index] as string, error);
      }
    };
  }

  #item({ type }: Field): Run | Step {
    if (typeof type !== "string") return this.struct(type);
    if (type === "string" || type === "wstring") return (transcription) => transcription.string();
    return { size: PRIMITIVE_BYTES[type], alignment: PRIMITIVE_BYTES[type] };
  }

  #field(field: Field): Run | Step {
    const item = this.#item(field);
    if (!field.array) return item;
    const fixed = field.array.kind === "fixed" ? field.array.length : undefined;
    if (isRun(item) && item.size % item.alignment === 0) {
      const { size, alignment } = item;
      if (fixed !== undefined) return { size: size * fixed, alignment };
      return (transcription) => {
        const count = transcription.count();
        if (count > 0) transcription.copy(count * size, alignment);
      };
    }
    const step = stepOf(item);
    return (transcription) => {
      // Each item takes input or gives output, and both are bounded.
      for (let left = fixed ?? transcription.count(); left > 0; left--) step(transcription);
    };
  }
}

const shared = new Transcription();

/** `root` is the type's ROS 2 form. The result throws `BadRecordError`, and its bytes stay valid. */
export function cdrConverter(root: Struct): (message: Uint8Array) => Uint8Array {
  const step = stepOf(new Planner().struct(root));
  return (message) => {
    try {
      shared.begin(message);
      step(shared);
      return shared.finish();
    } catch (error) {
      throw badValue(`cannot decode the ROS 1 message ${root.name}`, error);
    }
  };
}

/** Reads the `seq` of a message that starts with a Header. Undefined for any other type. */
export function seqReader({
  fields: [first],
}: Struct): ((message: Uint8Array) => number) | undefined {
  if (typeof first?.type !== "object" || first.type.name !== HEADER || first.array)
    return undefined;
  return (bytes) =>
    ((bytes[0] ?? 0) |
      ((bytes[1] ?? 0) << 8) |
      ((bytes[2] ?? 0) << 16) |
      ((bytes[3] ?? 0) << 24)) >>>
    0;
}
