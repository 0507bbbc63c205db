import { randomBytes } from "node:crypto";
import pg from "pg";
import { onTestFinished } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import { pipeline, setting, watch } from "./delivery-rig.js";

export const serverUrl = new URL(setting("DC_TEST_POSTGRES_URL"));

const { INT8, NUMERIC, JSONB } = pg.types.builtins;
const exact = { [INT8]: BigInt, [NUMERIC]: String, [JSONB]: parseJson };
const types = { getTypeParser: (oid) => exact[oid] ?? pg.types.getTypeParser(oid) };

/** A schema and a role of that name, for the calling test. `url` logs in as the superuser. */
export async function database() {
  const name = `dc_${randomBytes(6).toString("hex")}`;
  const urlWith = (parts = {}, query = {}) => {
    const url = Object.assign(new URL(serverUrl), parts);
    const all = { options: `-c search_path=${name}`, application_name: name, ...query };
    url.search = String(new URLSearchParams(all));
    return url.href;
  };
  const open = async () => {
    const connectionString = urlWith({}, { application_name: "test" });
    const client = new pg.Client({ connectionString, types }).on("error", () => {});
    return client.connect();
  };
  /** On a connection of its own, since some tests kill the server. */
  const sql = async (text) => {
    const client = await open();
    return (await client.query(text).finally(() => client.end())).rows;
  };
  await sql(
    `CREATE SCHEMA ${name}; CREATE ROLE ${name} LOGIN; GRANT USAGE ON SCHEMA ${name} TO ${name}`,
  );
  onTestFinished(() =>
    sql(`DROP SCHEMA ${name} CASCADE; DROP OWNED BY ${name}; DROP ROLE ${name}`),
  );
  const url = urlWith();
  return {
    name,
    url,
    urlWith,
    open,
    sql,
    column: async (text) => (await sql(text)).map((row) => Object.values(row)[0]),
    async start(config = {}, rest = {}, inputs = ["/**"]) {
      const setUp = pipeline("postgres", { url, ...config }, rest);
      setUp.destinations[0].inputs = inputs;
      return { setUp, ...(await watch(setUp)) };
    },
  };
}
