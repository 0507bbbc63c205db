/** The link between a Bridge and a Shipper in another process. `requests.ts` lists its requests. */
import type { Schema } from "../../../record/record.js";
import type { ParkedRecord, RoutedBatch } from "../../../record/routed.js";
import { schemaId } from "../../../record/schema-id.js";
import { decodeBody, encodeBody } from "../../../storage/log/body.js";
import type { ChannelReader } from "../../../storage/log/channels.js";

export const LINK_VERSION = 1;
export const LINK_SOCKET = "shipper.sock";

export interface Hello {
  readonly version: number;
  /** New at each start of the Bridge. */
  readonly epoch: string;
  /** Whether the Bridge has a child Shipper, and so wants no other. */
  readonly isParent?: boolean;
  readonly destinations: readonly string[];
  readonly lanes: readonly string[];
}

export interface Reconfigure extends Hello {
  /** What a child Shipper parses. An external Shipper reads its own file. */
  readonly given?: { readonly input: unknown; readonly baseDir: string };
  /** Goes back to the configuration from before the last such request. */
  readonly isUndo: boolean;
}

/** The Records travel as a block's body does. */
export interface Append extends Omit<RoutedBatch, "records" | "parked"> {
  /** Counts the Bridge's batches, so that one which comes again is stored once. */
  readonly sequence: number;
  /** The schemas that have not crossed this link yet. */
  readonly schemas: readonly Schema[];
  readonly body: Buffer;
  /** Why each of the last Records of the body is a dead letter. */
  readonly parked: readonly Omit<ParkedRecord, "record">[];
}

/** Adds the ids of the schemas that it includes to `sent`. */
export function packAppend(batch: RoutedBatch, sequence: number, sent: Set<string>): Append {
  const { records, parked, ...rest } = batch;
  const all = [...records, ...parked.map(({ record }) => record)];
  const schemas = [...new Set(all.map(({ channel }) => channel.schema))].filter(
    (schema): schema is Schema => !!schema && sent.size < sent.add(schemaId(schema)).size,
  );
  const letters = parked.map(({ cause, reason }) => ({ cause, reason }));
  return { ...rest, sequence, schemas, body: encodeBody(all), parked: letters };
}

/** The schemas of `append` must have been stored. */
export async function unpackAppend(append: Append, channels: ChannelReader): Promise<RoutedBatch> {
  const { sequence: _, schemas: __, body, parked: letters, ...rest } = append;
  const records = await decodeBody(body, channels);
  if (!records) throw new Error("the Bridge has sent a damaged batch");
  const parked = records
    .splice(records.length - letters.length)
    .map((record, index) => ({ ...letters[index], record }) as ParkedRecord);
  return { ...rest, records, parked };
}
