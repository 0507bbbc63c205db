/**
 * Stores rows of `records` compressed. PostgreSQL compresses only a row of about 2 kB or more, and
 * most ROS messages are just below that as `jsonb`. So they are copied into a temporary table, where
 * a filler takes each row past that size. A value stays compressed when it is inserted from there.
 */
import { quoteName } from "../sql-layout.js";
import type { Target } from "./insert.js";
import type { PostgresSession } from "./session.js";

const STAGING = "pg_temp.dc_engine_staging";

/** A smaller row has few repeats, so the second write would cost more than it saves. */
export const COMPRESSED_ROW_BYTES_MIN = 600;

/** Whether the table is there, or may be made. A pooler can give each transaction another backend. */
async function prepare(session: PostgresSession, { filled }: Target): Promise<boolean> {
  const [found] = await session.query<{ exists: boolean; allowed: boolean }>(
    `SELECT to_regclass($1) IS NOT NULL AS exists,
       has_database_privilege(current_database(), 'TEMP') AS allowed`,
    [STAGING],
  );
  if (!found?.allowed || found.exists) return found?.allowed ?? false;
  const lz4 = await session.query(
    "SELECT FROM pg_settings WHERE name = $1 AND 'lz4' = ANY (enumvals)",
    ["default_toast_compression"],
  );
  const columns = [...filled.map(({ column }) => column), { name: "filler", type: "text" }];
  const settings = columns
    .filter(({ type }) => type !== "bigint")
    .flatMap(({ name }) => [
      `ALTER ${quoteName(name)} SET STORAGE MAIN`,
      ...(lz4.length > 0 ? [`ALTER ${quoteName(name)} SET COMPRESSION lz4`] : []),
    ]);
  const definitions = columns.map(({ name, type }) => `${quoteName(name)} ${type}`);
  await session.query(
    `CREATE TABLE ${STAGING} (${definitions.join(", ")} DEFAULT repeat(' ', 2048))
       WITH (toast_tuple_target = 128) ON COMMIT DELETE ROWS;
     ALTER TABLE ${STAGING} ${settings.join(", ")}`,
  );
  return true;
}

/** Call it in a transaction. False, with nothing stored, for a role without temporary tables. */
export async function copyCompressed(
  session: PostgresSession,
  target: Target,
  rows: Buffer,
): Promise<boolean> {
  if (!(await prepare(session, target))) return false;
  const names = target.filled.map(({ column }) => quoteName(column.name)).join(", ");
  await session.copy(`COPY ${STAGING} (${names}) FROM STDIN (FORMAT binary)`, rows);
  await session.query(
    `INSERT INTO ${target.table.name} (${names}) SELECT ${names} FROM ${STAGING} ${target.onConflict}`,
  );
  return true;
}
