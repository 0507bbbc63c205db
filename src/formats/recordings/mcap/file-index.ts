/** The summary of an MCAP file that is being written. */
import { crc32 } from "node:zlib";
import { McapRecordBuilder, type McapTypes } from "@mcap/core";
import { Opcode } from "./records.js";

/** The checksum and the closing magic, which the checksum does not cover. */
const UNCHECKED_TAIL_BYTES = 12;

export class FileIndex {
  readonly schemas: McapTypes.Schema[] = [];
  readonly channels: McapTypes.Channel[] = [];
  readonly #chunks: McapTypes.ChunkIndex[] = [];
  readonly #counts = new Map<number, bigint>();

  /** `counts` has the number of the chunk's messages for each channel. */
  addChunk(chunk: McapTypes.ChunkIndex, counts: ReadonlyMap<number, number>): void {
    this.#chunks.push(chunk);
    for (const [id, count] of counts) {
      this.#counts.set(id, (this.#counts.get(id) ?? 0n) + BigInt(count));
    }
  }

  /** All that follows the last chunk, which ends at `position`. */
  ending(position: number, metadata: Readonly<Record<string, string>> = {}): Uint8Array {
    const out = new McapRecordBuilder();
    const here = (): bigint => BigInt(position + out.length);
    const described: McapTypes.MetadataIndex[] = [];
    if (Object.keys(metadata).length > 0) {
      const [name, offset] = ["dc-engine", here()];
      const length = out.writeMetadata({ name, metadata: new Map(Object.entries(metadata)) });
      described.push({ name, offset, length });
    }
    // Each chunk has a checksum of its own.
    out.writeDataEnd({ dataSectionCrc: 0 });
    const summaryStart = here();
    const groups: McapTypes.SummaryOffset[] = [];
    const group = <Item>(groupOpcode: number, items: Item[], write: (item: Item) => void): void => {
      const groupStart = here();
      for (const item of items) write.call(out, item);
      const groupLength = here() - groupStart;
      if (groupLength > 0n) groups.push({ groupOpcode, groupStart, groupLength });
    };
    group(Opcode.schema, this.schemas, out.writeSchema);
    group(Opcode.channel, this.channels, out.writeChannel);
    group(Opcode.statistics, [this.#statistics(described.length)], out.writeStatistics);
    group(Opcode.metadataIndex, described, out.writeMetadataIndex);
    group(Opcode.chunkIndex, this.#chunks, out.writeChunkIndex);
    const summaryOffsetStart = here();
    for (const offset of groups) out.writeSummaryOffset(offset);
    out.writeFooter({ summaryStart, summaryOffsetStart, summaryCrc: 0 });
    out.writeMagic();
    const bytes = Buffer.from(out.buffer);
    const crcAt = bytes.length - UNCHECKED_TAIL_BYTES;
    bytes.writeUInt32LE(crc32(bytes.subarray(Number(summaryStart) - position, crcAt)), crcAt);
    return bytes;
  }

  #statistics(metadataCount: number): McapTypes.Statistics {
    let { messageStartTime = 0n, messageEndTime = 0n } = this.#chunks[0] ?? {};
    for (const chunk of this.#chunks) {
      if (chunk.messageStartTime < messageStartTime) messageStartTime = chunk.messageStartTime;
      if (chunk.messageEndTime > messageEndTime) messageEndTime = chunk.messageEndTime;
    }
    return {
      messageCount: [...this.#counts.values()].reduce((sum, count) => sum + count, 0n),
      schemaCount: this.schemas.length,
      channelCount: this.channels.length,
      attachmentCount: 0,
      metadataCount,
      chunkCount: this.#chunks.length,
      messageStartTime,
      messageEndTime,
      channelMessageCounts: this.#counts,
    };
  }
}
