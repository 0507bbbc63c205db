/**
 * The attributes that a channel's Records have in common are stored once, in `_dc_attrs`. A row of
 * `_dc_records` has their id and its own attributes, and the view `records` joins the two texts.
 */
import { type Sqlite, Statements } from "../../../storage/sqlite.js";
import { ROWS_TABLE } from "./tables.js";

/** Some thousands of channels. Past that, or a 32nd of the store, rows keep all their attributes. */
const SHARED_BYTES_MAX: number = 1024 * 1024;
const SHARE_OF_STORE: number = 1 / 32;

/** `last_row` is set this far ahead, which spares most commits a page. */
const ROWS_AHEAD = 4096;

/** All calls need a transaction. No row past an entry's `last_row` refers to that entry. */
export class SharedAttributes {
  readonly #sql: Statements;
  readonly #bytesMax: number;

  constructor(database: Sqlite, storeBytesMax: number) {
    this.#sql = new Statements(database);
    this.#bytesMax = Math.min(SHARED_BYTES_MAX, storeBytesMax * SHARE_OF_STORE);
  }

  /** For a batch of so many rows: each text's id, or null where there is no room for it. */
  idsOf(texts: readonly string[], rowCount: number): (number | null)[] {
    if (texts.length === 0) return [];
    const lastRow = (this.#sql.number(`SELECT max(_rowid_) FROM ${ROWS_TABLE}`) ?? 0) + rowCount;
    const find = this.#sql.of("SELECT id, last_row FROM _dc_attrs WHERE attrs = ?").raw();
    const extend = this.#sql.of("UPDATE _dc_attrs SET last_row = ? WHERE id = ?");
    const add = "INSERT INTO _dc_attrs (attrs, last_row) VALUES (?, ?) RETURNING id";
    let bytes: number | undefined;
    return texts.map((text) => {
      const [id, known = 0] = (find.get(text) as [number, number] | undefined) ?? [];
      if (id !== undefined) {
        if (known < lastRow) extend.run(lastRow + ROWS_AHEAD, id);
        return id;
      }
      bytes ??= this.#sql.number("SELECT sum(octet_length(attrs)) FROM _dc_attrs") ?? 0;
      if (bytes + text.length > this.#bytesMax) return null;
      bytes += text.length;
      return this.#sql.number(add, text, lastRow + ROWS_AHEAD) ?? null;
    });
  }

  /** Follows a removal of rows, and never comes between `idsOf` and the rows of its batch. */
  removeUnused(): void {
    const firstRow = this.#sql.number(`SELECT min(_rowid_) FROM ${ROWS_TABLE}`);
    const remove = this.#sql.of("DELETE FROM _dc_attrs WHERE last_row < ?");
    remove.run(firstRow ?? Number.MAX_SAFE_INTEGER);
  }
}
