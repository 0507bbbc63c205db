/** How a Dataset becomes a table, and how that table follows its changes, in any SQL store. */
import type { DatasetField, DatasetLayout, FieldType } from "../../record/dataset.js";
import type { DcRecord } from "../../record/record.js";
import { ConfigError } from "../../support/errors.js";
import { isFloat, isInteger, partsOf, typeOf } from "../datasets/field-type.js";
import { isSameUnit } from "../datasets/units.js";

/** Holds the Records of plain topics. */
export const RECORDS_TABLE = "records";

export interface Column {
  /** A field's id, or a negative one for what every Record has. */
  readonly id: number;
  readonly name: string;
  readonly type: FieldType;
  /** As `unitNote` gives it. Absent from a stored column whose unit was never saved. */
  readonly unit?: string | null;
}

const CONVERTED = " (converted)";

/** What a store saves of a field's unit: `V`, `mV (converted)`, or "" when it names none. */
export function unitNote({ unit = "", converted }: DatasetField): string {
  return converted ? unit + CONVERTED : unit;
}

/**
 * The note to save for a column that goes from one to the other, or undefined when it would then
 * mix units. A number without a unit is the payload's own, as is one whose unit is only a label.
 */
export function mergedUnit(stored: Column["unit"], wanted: string): string | undefined {
  if (stored === undefined || stored === null) return wanted;
  if (stored === "" || wanted === "") {
    const named = stored || wanted;
    return named.endsWith(CONVERTED) ? undefined : named;
  }
  const isSame = isSameUnit(stored.replace(CONVERTED, ""), wanted.replace(CONVERTED, ""));
  return isSame ? wanted : undefined;
}

/** The middle of the error for two notes that `mergedUnit` refuses. */
export function unitChange(stored: Column["unit"], wanted: string): string {
  const shown = (note: Column["unit"]): string =>
    note?.replace(CONVERTED, "") || "the payload's own unit";
  return `is stored in ${shown(stored)} and cannot change to ${shown(wanted)}`;
}

export const ID_COLUMN: Column = { id: -1, name: "id", type: "str" };
export const TIME_COLUMN: Column = { id: -4, name: "time", type: "ts" };

const RECORD_COLUMNS: readonly Column[] = [
  ID_COLUMN,
  { id: -2, name: "origin", type: "str" },
  { id: -3, name: "topic", type: "str" },
  TIME_COLUMN,
];

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** A float column rounds, as its user expects. But an integer past 2^53 is an id or a time. */
export function isFloatExactly(value: bigint): boolean {
  const float = Number(value);
  // JSON pads the digits of a large float with zeros.
  return `${float}` === `${value}` || (Number.isFinite(float) && BigInt(float) === value);
}

function foldedNames(named: readonly { name: string }[]): Set<string> {
  return new Set(named.map(({ name }) => name.toLowerCase()));
}

/**
 * The Record's id, origin, topic and time, then the fields. A field always has its own name: one
 * of the four that it clashes with gets a leading `_`, which no field's name has.
 */
export function columnsOf({ fields }: DatasetLayout): Column[] {
  const taken = foldedNames(fields);
  return [
    ...RECORD_COLUMNS.map((own) => (taken.has(own.name) ? { ...own, name: `_${own.name}` } : own)),
    ...fields.map((field) => ({
      id: field.id,
      name: field.name,
      type: field.type,
      unit: unitNote(field),
    })),
  ];
}

/** Refuses Datasets that would share a table with each other or with the plain topics. */
export function checkTableNames(
  datasets: readonly DatasetLayout[],
  plainTable: string = RECORDS_TABLE,
): void {
  const owners = new Map([[plainTable.toLowerCase(), "the plain topics"]]);
  for (const { id } of datasets) {
    const owner = owners.get(id.toLowerCase());
    if (owner) {
      throw new ConfigError(
        `the Dataset "${id}" would share its table with ${owner}: give it another id`,
      );
    }
    owners.set(id.toLowerCase(), `the Dataset "${id}"`);
  }
}

/** Types of one family share a column. u64 is alone, as no signed 64-bit column holds it. */
function familyOf(type: FieldType): FieldType {
  const { scalar, depth } = partsOf(type);
  if (isInteger(scalar) && scalar !== "u64") return typeOf({ scalar: "i64", depth });
  return isFloat(scalar) ? typeOf({ scalar: "f64", depth }) : type;
}

export interface TablePlan {
  /** To be made in this order, before any column is added. */
  readonly renames: readonly { readonly from: string; readonly to: string }[];
  readonly added: readonly Column[];
  /** All that the table then has, the columns of removed fields included. */
  readonly columns: readonly Column[];
}

/** The steps from the stored columns to the Dataset's. None of them loses a value or mixes units. */
export function planTable(dataset: DatasetLayout, stored: readonly Column[]): TablePlan {
  const wanted = new Map(columnsOf(dataset).map((column) => [column.id, column]));
  const taken = foldedNames([...wanted.values()]);
  const changes = stored.map((before) => {
    const { id, name, type } = before;
    const removed = taken.has(name.toLowerCase()) ? { ...before, name: `_${name}_${id}` } : before;
    const after = wanted.get(id) ?? removed;
    const refuse = (change: string): never => {
      throw new ConfigError(
        `the field "${after.name}" (id ${id}) of the Dataset "${dataset.id}" ${change}: ` +
          "give it a new id, and the stored values keep their own column",
      );
    };
    if (familyOf(after.type) !== familyOf(type)) {
      refuse(`is stored as ${type} and cannot become ${after.type}`);
    }
    if (!wanted.delete(id) || typeof after.unit !== "string") return { before, after };
    const unit = mergedUnit(before.unit, after.unit) ?? refuse(unitChange(before.unit, after.unit));
    return { before, after: { ...after, unit } };
  });
  const renamed = changes.filter(({ before, after }) => before.name !== after.name);
  const added = [...wanted.values()];
  return {
    // Through names that nothing else can have, so that two fields can swap theirs.
    renames: [
      ...renamed.map(({ before }) => ({ from: before.name, to: `__${before.id}` })),
      ...renamed.map(({ after }) => ({ from: `__${after.id}`, to: after.name })),
    ],
    added,
    columns: [...changes.map(({ after }) => after), ...added],
  };
}

/** A batch by table: under each Dataset's id its rows, and under undefined the plain Records. */
export function byDataset(records: readonly DcRecord[]): Map<string | undefined, DcRecord[]> {
  const groups = new Map<string | undefined, DcRecord[]>();
  for (const record of records) {
    const group = groups.get(record.dataset);
    if (group) group.push(record);
    else groups.set(record.dataset, [record]);
  }
  return groups;
}
