/** What the system catalogs say of a table. Reading them takes no privilege. */
import type { PostgresSession } from "./session.js";

export interface TableColumn {
  readonly name: string;
  /** Stays the same when the column is renamed. */
  readonly number: number;
  /** As SQL spells it, such as `numeric(20,0)`. */
  readonly type: string;
  /** The short name of the type, or of a domain's base, such as `timestamptz`. */
  readonly base: string;
  /** The types in it, below any domain or array. `path` leads through composite types. */
  readonly scalars: readonly { readonly path: readonly string[]; readonly type: string }[];
  readonly isText: boolean;
  /** The SQL of the column's default. */
  readonly fallback: string | null;
  readonly generated: boolean;
  readonly comment: string | null;
}

export interface Table {
  readonly oid: number;
  /** Quoted for SQL. */
  readonly name: string;
  readonly comment: string | null;
  readonly owned: boolean;
  /** COPY refuses a table with row security, and ignores a table's rules. */
  readonly takesCopy: boolean;
  readonly columns: readonly TableColumn[];
  /** Differs once a column has been changed. */
  readonly fingerprint: string;
  /** The columns of each unique index; none where `ON CONFLICT` could not name it by them. */
  readonly uniqueKeys: readonly (readonly string[])[];
}

const FINGERPRINT = `(
  SELECT md5(c.oid || ' ' || coalesce(string_agg(
    (attnum, attname, atttypid, atttypmod, adbin::text, description)::text, '' ORDER BY attnum), ''))
  FROM pg_attribute
  LEFT JOIN pg_attrdef ON adrelid = c.oid AND adnum = attnum
  LEFT JOIN pg_description ON objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = attnum
  WHERE attrelid = c.oid AND attnum > 0)`;

/** `money` is given as the `numeric` that rounds as it does. */
const SCALARS = `(
  WITH RECURSIVE parts (path, id, modifier) AS (
    SELECT '{}'::text[] COLLATE "C", a.atttypid, a.atttypmod
    UNION ALL
    SELECT below.* FROM parts JOIN pg_type p ON p.oid = id, LATERAL (
      SELECT path, p.typbasetype, p.typtypmod WHERE p.typtype = 'd'
      UNION ALL SELECT path, p.typelem, modifier WHERE p.typtype = 'b' AND p.typcategory = 'A'
      UNION ALL SELECT path || attname::text, atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = p.typrelid AND attnum > 0 AND NOT attisdropped) AS below)
  SELECT coalesce(json_agg(json_build_object('path', path, 'type', CASE WHEN p.typname = 'money'
    THEN format('numeric(19,%s)', scale(0::money::numeric)) ELSE format_type(id, modifier) END)), '[]')
  FROM parts JOIN pg_type p ON p.oid = id WHERE p.typtype = 'b' AND p.typcategory <> 'A')`;

const DESCRIBE: string = `
  SELECT c.oid, c.oid::regclass::text AS name, obj_description(c.oid, 'pg_class') AS comment,
    pg_has_role(c.relowner, 'USAGE') AS owned, ${FINGERPRINT} AS fingerprint,
    NOT (c.relrowsecurity OR c.relhasrules) AS "takesCopy",
    (SELECT coalesce(json_agg(json_build_object(
        'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod), 'base', b.typname,
        'number', a.attnum, 'scalars', ${SCALARS},
        'isText', t.typcategory = 'S', 'comment', col_description(c.oid, a.attnum),
        'generated', a.attgenerated <> '' OR a.attidentity = 'a',
        'fallback', CASE WHEN a.attidentity = 'd'
          THEN format('nextval(%L)', pg_get_serial_sequence(c.oid::regclass::text, a.attname))
          ELSE coalesce(pg_get_expr(d.adbin, c.oid), pg_get_expr(t.typdefaultbin, 0)) END
      ) ORDER BY a.attnum), '[]')
      FROM pg_attribute a
      JOIN pg_type t ON t.oid = a.atttypid
      JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
      LEFT JOIN pg_attrdef d ON d.adrelid = c.oid AND d.adnum = a.attnum
      WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
    (SELECT coalesce(json_agg(ARRAY(
        SELECT attname FROM pg_attribute
        WHERE attrelid = c.oid AND attnum = ANY (i.indkey[0:i.indnkeyatts - 1])
          AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL AND i.indexprs IS NULL
      )), '[]')
      FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique) AS "uniqueKeys"
  FROM pg_class c WHERE c.oid = to_regclass($1)`;

/** `name` is SQL, and is looked up on the search path. */
export async function describeTable(
  session: PostgresSession,
  name: string,
): Promise<Table | undefined> {
  return (await session.query<Table>(DESCRIBE, [name]))[0];
}

/** A write was prepared for columns that have been changed since. */
export class TableChangedError extends Error {}

export async function haveChanged(
  session: PostgresSession,
  tables: readonly Table[],
): Promise<boolean> {
  const rows = await session.query<Pick<Table, "fingerprint">>(
    `SELECT ${FINGERPRINT} AS fingerprint FROM pg_class c
     WHERE c.oid = ANY (ARRAY(SELECT to_regclass(name)::oid FROM unnest($1::text[]) AS name))`,
    [tables.map(({ name }) => name)],
  );
  const found = new Set(rows.map(({ fingerprint }) => fingerprint));
  return !tables.every(({ fingerprint }) => found.has(fingerprint));
}

/**
 * The server casts our values to a column's new type, and rounds them. Call this after the write,
 * whose locks keep the tables as they are until the commit.
 */
export async function checkUnchanged(
  session: PostgresSession,
  tables: readonly Table[],
): Promise<void> {
  if (!(await haveChanged(session, tables))) return;
  throw new TableChangedError("the columns of a table were changed during the write");
}
