/**
 * Exactly once into a table that has no key on the id. A batch gets a random receipt, which is
 * noted in our log and then committed with its rows. When the batch comes again, we look for it.
 *
 * The receipt is the comment of an empty large object, one for each Destination: nothing else that
 * commits with a transaction is open to a role that may only insert. A transaction's id would not
 * do, as a server that crashes gives it out again.
 */
import { randomBytes } from "node:crypto";
import type { DestinationBatch } from "../../api/destination.js";
import type { Table } from "./catalog.js";
import { PostgresError, type PostgresSession } from "./session.js";

export type Receipt = { readonly version: 2; readonly key: string; readonly batch: string };

/** The note that the first release wrote, which a log may still hold. */
type TransactionNote = { readonly version: 1; readonly txid: string; readonly table: number };

/** `txid_status` has not come to that id: the server has lost it, or is another one. */
const IN_THE_FUTURE = "22023";

const RECEIPTS = `pg_description JOIN pg_largeobject_metadata AS object ON object.oid = objoid
  WHERE classoid = 'pg_largeobject'::regclass`;

const LOCK = "pg_advisory_xact_lock(hashtextextended($1, 0))";

const prefixOf = ({ key }: Receipt): string => `dc-engine receipt ${key} `;

async function didCommit(session: PostgresSession, { txid }: TransactionNote): Promise<boolean> {
  const [row] = await session
    .query<{ status: string | null }>("SELECT txid_status($1) AS status", [txid])
    .catch((error: unknown) => {
      if (error instanceof PostgresError && error.cause.code === IN_THE_FUTURE) return [];
      throw error;
    });
  if (row?.status === "in progress") {
    throw new Error(`the transaction ${txid} of an earlier attempt has not ended yet`);
  }
  return row?.status === "committed";
}

export async function wasCommitted(
  session: PostgresSession,
  table: Table,
  { remembered }: DestinationBatch,
): Promise<boolean> {
  const note = remembered as Receipt | TransactionNote | undefined;
  if (note?.version === 1) return note.table === table.oid && didCommit(session, note);
  if (note?.version !== 2) return false;
  return session.transaction(async () => {
    // Waits for an earlier attempt whose commit is still on its way.
    await session.query(`SELECT ${LOCK}`, [prefixOf(note)]);
    const text = prefixOf(note) + note.batch;
    return (await session.query(`SELECT FROM ${RECEIPTS} AND description = $1`, [text])).length > 0;
  });
}

/** Call this before the transaction, which then never waits for our disk. */
export async function noteReceipt(key: string, batch: DestinationBatch): Promise<Receipt> {
  const receipt: Receipt = { version: 2, key, batch: randomBytes(16).toString("hex") };
  await batch.remember(receipt);
  return receipt;
}

/** Call this in the batch's transaction. */
export async function storeReceipt(session: PostgresSession, receipt: Receipt): Promise<void> {
  const [row] = await session.query<{ oid: number }>(
    `SELECT ${LOCK}, coalesce((
       SELECT min(objoid) FROM ${RECEIPTS}
       AND starts_with(description, $1) AND pg_has_role(lomowner, 'USAGE')), lo_create(0)) AS oid`,
    [prefixOf(receipt)],
  );
  await session.query(
    `COMMENT ON LARGE OBJECT ${row?.oid} IS '${prefixOf(receipt)}${receipt.batch}'`,
  );
}
