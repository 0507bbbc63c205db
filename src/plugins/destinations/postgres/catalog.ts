/** What the system catalogs say of a table. Reading them takes no privilege. */
import type { Session } from "./session.js";

export interface TableColumn {
  readonly name: string;
  /** As SQL spells it, such as `numeric(20,0)`. */
  readonly type: string;
  /** The short name of the type, or of a domain's base, such as `timestamptz`. */
  readonly base: string;
  readonly isText: boolean;
  /** The SQL of its default. */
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
  /** COPY refuses a table with row security, and passes its rules over. */
  readonly takesCopy: boolean;
  readonly columns: readonly TableColumn[];
  /** The columns of each unique index; none where `ON CONFLICT` could not name it by them. */
  readonly uniqueKeys: readonly (readonly string[])[];
}

const DESCRIBE: string = `
  SELECT c.oid, c.oid::regclass::text AS name, obj_description(c.oid, 'pg_class') AS comment,
    pg_has_role(c.relowner, 'USAGE') AS owned,
    NOT (c.relrowsecurity OR c.relhasrules) AS "takesCopy",
    (SELECT coalesce(json_agg(json_build_object(
        'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod), 'base', b.typname,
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
export async function describeTable(session: Session, name: string): Promise<Table | undefined> {
  return (await session.query<Table>(DESCRIBE, [name]))[0];
}
