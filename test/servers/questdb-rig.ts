import { randomBytes } from "node:crypto";
import { onTestFinished } from "vitest";
import { parseJson } from "../../src/formats/json/json.js";
import { setting } from "./delivery-rig.js";

export const url = setting("DC_TEST_QUESTDB_HTTP_URL");
export const { port } = new URL(url);
export const tcp_port = Number(setting("DC_TEST_QUESTDB_ILP").split(":")[1]);

export async function sql(query) {
  const response = await fetch(`${url}/exec?${new URLSearchParams({ query })}`, {
    headers: { connection: "close" },
  });
  // QuestDB leaves a NUL unescaped.
  const text = (await response.text()).replaceAll("\0", "\\u0000");
  const { error, columns = [], dataset = [] } = parseJson(text);
  if (error) throw new Error(error);
  return dataset.map((row) =>
    Object.fromEntries(row.map((value, at) => [columns[at].name, value])),
  );
}

export const column = async (query) => (await sql(query)).map((row) => Object.values(row)[0]);

/** The name of a table that is dropped when the calling test ends. */
export function scratchTable(name = `t${randomBytes(6).toString("hex")}`) {
  onTestFinished(() => sql(`DROP TABLE IF EXISTS "${name}"`));
  return name;
}
