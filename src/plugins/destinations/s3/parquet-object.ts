/** The Records of one partition as a Parquet object. */
import { codecFor } from "../../../formats/payload.js";
import { RecordView } from "../../../formats/record-view.js";
import {
  columnsOf,
  itemsOf,
  type Leaf,
  leavesOfType,
  type OwnColumn,
} from "../../../formats/tables/columns.js";
import { ColumnInference } from "../../../formats/tables/infer.js";
import { loadParquet } from "../../../formats/tables/parquet.js";
import type { DatasetLayout } from "../../../record/dataset.js";
import type { DcRecord } from "../../../record/record.js";
import { BadRecordError } from "../../../support/errors.js";
import { partsOf } from "../../datasets/field-type.js";

/** Readers make these columns from the key, and refuse or hide one of that name in the object. */
const PARTITION_KEYS: readonly string[] = ["origin", "topic", "date"];

const OWN_COLUMNS: readonly OwnColumn[] = [
  ["id", "str"],
  ["time", "ts"],
  ["attrs", "str"],
];

function leavesOf(records: readonly DcRecord[], datasets: readonly DatasetLayout[]): Leaf[] {
  const first = records[0] as DcRecord;
  const dataset = datasets.find(({ id }) => id === first.dataset);
  if (dataset) {
    return dataset.fields.map(({ name, type }) => {
      const { scalar, depth } = partsOf(type);
      return { type: scalar, paths: itemsOf([[name]], depth) };
    });
  }
  const typed = leavesOfType(codecFor(RecordView.rawOf(first).channel));
  if (typed) return typed;
  const inference = new ColumnInference({ prefersFloats: true });
  for (const { data } of records) inference.add(data);
  return inference.leaves();
}

/** The Records have one origin, one topic and one type. */
export async function parquetObject(
  records: readonly DcRecord[],
  datasets: readonly DatasetLayout[],
): Promise<Buffer[]> {
  const { origin, topic } = records[0] as DcRecord;
  const body: Uint8Array[] = [];
  const columns = columnsOf(OWN_COLUMNS, leavesOf(records, datasets), PARTITION_KEYS);
  const writer = (await loadParquet())(columns, (bytes) => body.push(bytes), { origin, topic });
  try {
    for (const record of records) {
      writer.add([record.id, record.time, record.attrsJson(), record.data]);
    }
  } catch (error) {
    throw error instanceof RangeError ? new BadRecordError(error.message) : error;
  }
  writer.end();
  return [Buffer.concat(body)];
}
