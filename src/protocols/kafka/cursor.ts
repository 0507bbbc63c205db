/** Reads the types of Kafka's protocol. Reading past the end throws a RangeError. */
export class KafkaCursor {
  readonly bytes: Buffer;
  at = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  /** Returns where the skipped bytes start. */
  skip(count: number): number {
    const start = this.at;
    if (count < 0 || start + count > this.bytes.length) throw new RangeError("it is cut short");
    this.at += count;
    return start;
  }

  take(count: number): Buffer {
    return this.bytes.subarray(this.skip(count), this.at);
  }

  int16(): number {
    return this.bytes.readInt16BE(this.skip(2));
  }

  int32(): number {
    return this.bytes.readInt32BE(this.skip(4));
  }

  /** Exact up to 2^53, which no offset or time reaches. */
  int64(): number {
    return this.int32() * 2 ** 32 + (this.int32() >>> 0);
  }

  unsignedVarint(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 64; scale *= 128) {
      const byte = this.bytes[this.skip(1)] as number;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw new RangeError("a number in it has more than 64 bits");
  }

  varint(): number {
    const zigzag = this.unsignedVarint();
    return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
  }

  /** A null list is an empty one. */
  list<Item>(item: () => Item): Item[] {
    const items: Item[] = [];
    for (let count = this.int32(); count > 0; count--) items.push(item());
    return items;
  }
}

/** Big-endian integers of 1, 2, 4 or 8 bytes, given as size and value. */
export function integers(...fields: readonly (readonly [1 | 2 | 4 | 8, number])[]): Buffer {
  const bytes = Buffer.alloc(fields.reduce((sum, [size]) => sum + size, 0));
  let at = 0;
  for (const [size, value] of fields) {
    at = size === 8 ? bytes.writeBigInt64BE(BigInt(value), at) : bytes.writeIntBE(value, at, size);
  }
  return bytes;
}

export function shortText(text: string): Buffer {
  return Buffer.concat([integers([2, Buffer.byteLength(text)]), Buffer.from(text)]);
}
