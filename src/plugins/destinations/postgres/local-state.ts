/**
 * What a Destination keeps in the data folder, because it may not write this into the user's
 * tables.
 */
import { randomBytes } from "node:crypto";
import { dirname, join } from "node:path";
import type { DatasetField } from "../../../record/dataset.js";
import {
  makeDirDurably,
  readIfPresent,
  replaceDurably,
  systemDisk,
} from "../../../storage/disk.js";
import type { DestinationContext } from "../../api/destination.js";
import { isNumeric } from "../../datasets/field-type.js";
import { mergedUnit, quoteName, unitChange, unitNote } from "../sql-layout.js";
import type { Table, TableColumn } from "./catalog.js";

const FORMAT = 1;

interface State {
  readonly version: number;
  /** Tells this Destination's receipt from those of others. */
  readonly key: string;
  /** By the table's oid, the column's number and the Dataset. */
  readonly units: Readonly<Record<string, string>>;
  /** The partitioned tables that this Destination has written to, and so may drop from. */
  readonly retained?: readonly string[];
}

export class LocalState {
  readonly #context: DestinationContext;
  #state: State | undefined;

  constructor(context: DestinationContext) {
    this.#context = context;
  }

  async receiptKey(): Promise<string> {
    return (await this.#load()).key;
  }

  async retainedTables(): Promise<readonly string[]> {
    return (await this.#load()).retained ?? [];
  }

  async noteRetained({ name }: Table): Promise<void> {
    const state = await this.#load();
    const { retained = [] } = state;
    if (!retained.includes(name)) await this.#save({ ...state, retained: [...retained, name] });
  }

  /** Throws when a column has had another unit from this Dataset. */
  async keepUnits(
    table: Table,
    dataset: string,
    filled: readonly { field: DatasetField; column: TableColumn }[],
  ): Promise<void> {
    const numbers = filled.filter(({ field }) => isNumeric(field.type));
    if (numbers.length === 0) return;
    const state = await this.#load();
    const units = { ...state.units };
    for (const { field, column } of numbers) {
      const [key, wanted] = [`${table.oid} ${column.number} ${dataset}`, unitNote(field)];
      const unit = mergedUnit(units[key], wanted);
      if (unit === undefined) {
        throw new Error(
          `the column ${quoteName(column.name)} of ${table.name} ${unitChange(units[key], wanted)}: ` +
            `give the field "${field.name}" of the Dataset "${dataset}" a new column`,
        );
      }
      units[key] = unit;
    }
    if (JSON.stringify(units) !== JSON.stringify(state.units))
      await this.#save({ ...state, units });
  }

  get #path(): string {
    const { dataDir, id } = this.#context;
    return join(dataDir, "postgres", `${encodeURIComponent(id)}.json`);
  }

  async #load(): Promise<State> {
    if (this.#state) return this.#state;
    const text = (await readIfPresent(systemDisk, this.#path))?.toString();
    if (text === undefined) {
      return this.#save({ version: FORMAT, key: randomBytes(16).toString("hex"), units: {} });
    }
    try {
      const state: State = JSON.parse(text);
      if (state.version === FORMAT && /^[0-9a-f]{32}$/.test(state.key)) this.#state = state;
    } catch {
      // Refused below, like a file of another version.
    }
    if (this.#state) return this.#state;
    throw new Error(`${this.#path} is damaged, or from a newer dc-engine: delete it`);
  }

  async #save(state: State): Promise<State> {
    await makeDirDurably(systemDisk, dirname(this.#path));
    await replaceDurably(systemDisk, this.#path, `${JSON.stringify(state)}\n`);
    this.#state = state;
    return state;
  }
}
