import { type Sqlite, Statements } from "./sqlite.js";

const LAYOUT = `
  CREATE TABLE IF NOT EXISTS _dc_topics (
    table_name TEXT NOT NULL COLLATE NOCASE, topic TEXT NOT NULL, bytes INTEGER NOT NULL,
    first_row INTEGER NOT NULL, PRIMARY KEY (table_name, topic)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS _dc_measured (
    table_name TEXT PRIMARY KEY COLLATE NOCASE, last_row INTEGER NOT NULL) WITHOUT ROWID;
  DELETE FROM _dc_topics WHERE table_name NOT IN (SELECT name FROM sqlite_schema);
  DELETE FROM _dc_measured WHERE table_name NOT IN (SELECT name FROM sqlite_schema);`;

/** The most rows that one step reads. */
const STEP_ROWS = 4096;

/**
 * Topics of nearly the largest size lose their rows together. One at a time, each of a thousand
 * equal topics would rewrite the same pages, and free none of them.
 */
const NEARLY = 0.75;

/** A row's header, and its entries in the indexes. */
const ROW_OVERHEAD_BYTES = 64;

/** SQLite limits the depth of an expression to 1,000. */
const SUMMED_COLUMNS_MAX = 900;

/** Names and expressions in SQL. */
interface Table {
  readonly name: string;
  readonly topic: string;
  readonly bytes: string;
}

type TopicSize = [topic: string, bytes: number, firstRow: number];

export interface Removal {
  readonly table: string;
  readonly firstRow: number;
  readonly lastRow: number;
  /** How many of the rows between those two were removed. */
  readonly count: number;
}

const quoted = (name: string): string => `"${name.replaceAll('"', '""')}"`;

function describe(database: Sqlite, table: string, hasTopics: boolean): Table {
  const columns = database.pragma(`table_info(${quoted(table)})`) as Record<string, string>[];
  // `octet_length` reads only the row's header, however large the value is.
  const lengths = columns
    .filter(({ type }) => type === "TEXT" || type === "BLOB")
    .slice(0, SUMMED_COLUMNS_MAX)
    .map(({ name = "" }) => `ifnull(octet_length(${quoted(name)}), 0)`);
  const fixed = ROW_OVERHEAD_BYTES + 8 * (columns.length - lengths.length);
  const bytes = [fixed, ...lengths].join(" + ");
  return { name: quoted(table), topic: hasTopics ? "topic" : "''", bytes };
}

/**
 * Finds the topics that take the most room in a database, and removes their oldest rows.
 *
 * `_dc_topics` has each topic's size, and a row id before which it has no rows. Rows are measured
 * in bulk some time after their insertion, up to the row id in `_dc_measured`. So an insert costs
 * nothing more, and a file without these tables needs no migration. All calls need a transaction.
 */
export class TopicSizes {
  readonly #tables: ReadonlyMap<string, Table>;
  readonly #sql: Statements;

  /** `shared` has a column `topic`. Each table of `whole` counts as one topic. */
  constructor(database: Sqlite, shared: string, whole: readonly string[] = []) {
    database.exec(LAYOUT);
    this.#sql = new Statements(database);
    this.#tables = new Map(
      [shared, ...whole].map((name) => [
        name.toLowerCase(),
        describe(database, name, name === shared),
      ]),
    );
  }

  /** Takes one step. False once all rows are measured, or all but less than a step's if `lazily`. */
  measure({ lazily }: { lazily: boolean }): boolean {
    for (const [table, { name }] of this.#tables) {
      const [measured, last] = [this.#measured(table), this.#lastRow(table)];
      if (last - measured < (lazily ? STEP_ROWS : 1)) continue;
      const sql = `SELECT _rowid_ FROM ${name} WHERE _rowid_ > ? ORDER BY 1 LIMIT 1 OFFSET ?`;
      const end = this.#sql.number(sql, measured, STEP_ROWS - 1) ?? last;
      const add = this.#sql.of(`
        INSERT INTO _dc_topics VALUES (?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes`);
      for (const size of this.#sizes(table, measured + 1, end)) add.run(table, ...size);
      this.#sql.of("INSERT OR REPLACE INTO _dc_measured VALUES (?, ?)").run(table, end);
      if (end < last) return true;
    }
    return false;
  }

  /** Removes about that many bytes, or fewer where other topics lie between. Undefined if empty. */
  removeFromLargest(bytesMax: number): Removal | undefined {
    const largest = this.#sql.of(
      "SELECT table_name, first_row, bytes FROM _dc_topics ORDER BY bytes DESC LIMIT 1",
    );
    const found = largest.raw().get() as [string, number, number] | undefined;
    if (!found) return undefined;
    const [table, firstRow, largestBytes] = found;
    const { name, topic, bytes } = this.#table(table);
    // A topic with rows before `firstRow` would be left with a gap.
    const large = "table_name = ? AND bytes >= ? AND first_row >= ?";
    const bounds = [table, largestBytes * NEARLY, firstRow];
    const names = this.#sql.of(`SELECT topic FROM _dc_topics WHERE ${large}`).pluck();
    const removedBytes = new Map(names.all(...bounds).map((one) => [one as string, 0]));
    const scan = this.#sql
      .of(`
      SELECT _rowid_, ${topic}, ${bytes} FROM ${name}
      WHERE _rowid_ BETWEEN ? AND ? ORDER BY 1 LIMIT ${STEP_ROWS}`)
      .raw();
    const measured = this.#measured(table);
    const rows: number[] = [];
    let [lastRow, total] = [measured, 0];
    for (const row of scan.iterate(firstRow, measured) as Iterable<[number, string, number]>) {
      lastRow = row[0];
      const before = removedBytes.get(row[1]);
      if (before === undefined) continue;
      removedBytes.set(row[1], before + row[2]);
      rows.push(lastRow);
      total += row[2];
      if (total >= bytesMax) break;
    }
    const remove = `DELETE FROM ${name} WHERE _rowid_ IN (SELECT value FROM json_each(?))`;
    const count = this.#sql.of(remove).run(JSON.stringify(rows)).changes;
    const advance = `UPDATE _dc_topics SET first_row = max(first_row, ?) WHERE ${large}`;
    this.#sql.of(advance).run(lastRow + 1, ...bounds);
    this.#subtract(table, removedBytes);
    return { table, firstRow, lastRow, count };
  }

  /** Removes the rows of all topics before that row id, and gives their number. */
  removeBefore(table: string, row: number): number {
    const sizes = this.#sizes(table, 0, Math.min(row - 1, this.#measured(table)));
    const remove = this.#sql.of(`DELETE FROM ${this.#table(table).name} WHERE _rowid_ < ?`);
    const { changes } = remove.run(row);
    this.#subtract(table, sizes);
    return changes;
  }

  /** Precedes inserts. If someone else has deleted the last rows, new ones get their row ids. */
  check(table: string): void {
    if (this.#measured(table) > this.#lastRow(table)) this.reset(table);
  }

  /** Has the table measured again, after rows were deleted in another way. */
  reset(table: string): void {
    this.#sql.of("DELETE FROM _dc_topics WHERE table_name = ?").run(table);
    this.#sql.of("DELETE FROM _dc_measured WHERE table_name = ?").run(table);
  }

  #subtract(table: string, sizes: Iterable<readonly [string, number, ...unknown[]]>): void {
    const subtract = this.#sql.of(
      "UPDATE _dc_topics SET bytes = bytes - ? WHERE table_name = ? AND topic = ?",
    );
    for (const [topic, bytes] of sizes) if (bytes > 0) subtract.run(bytes, table, topic);
    const sql =
      "UPDATE _dc_measured SET last_row = $last WHERE table_name = ? AND last_row > $last";
    this.#sql.of(sql).run({ last: this.#lastRow(table) }, table);
    this.#sql
      .of("DELETE FROM _dc_topics WHERE table_name = ? AND (bytes <= 0 OR first_row > ?)")
      .run(table, this.#measured(table));
  }

  #sizes(table: string, firstRow: number, lastRow: number): TopicSize[] {
    const { name, topic, bytes } = this.#table(table);
    const sql = `
      SELECT topic, sum(bytes), min(row) FROM (
        SELECT ${topic} AS topic, ${bytes} AS bytes, _rowid_ AS row FROM ${name}
        WHERE _rowid_ BETWEEN ? AND ? LIMIT -1)
      GROUP BY topic`;
    // The LIMIT keeps SQLite from merging the two queries, and then sorting whole values.
    return this.#sql.of(sql).raw().all(firstRow, lastRow) as TopicSize[];
  }

  #measured(table: string): number {
    return this.#sql.number("SELECT last_row FROM _dc_measured WHERE table_name = ?", table) ?? 0;
  }

  #lastRow(table: string): number {
    return this.#sql.number(`SELECT max(_rowid_) FROM ${this.#table(table).name}`) ?? 0;
  }

  #table(name: string): Table {
    return this.#tables.get(name.toLowerCase()) as Table;
  }
}
