#!/usr/bin/env node
// Takes Vector's command line, listens where its file says, and notes what happens beside that file.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import toml from "@iarna/toml";
import { addExtension, pack, UnpackrStream, unpackMultiple } from "msgpackr";

const args = process.argv.slice(2);
const file = args.at(-1);
const beside = (name) => join(dirname(file), name);
const note = (event) =>
  appendFileSync(beside("events.jsonl"), `${JSON.stringify({ ...event, pid: process.pid })}\n`);
const text = readFileSync(file, "utf8");
const config = toml.parse(text);

note({ args });
if (args[0] === "validate") {
  const isRefused = existsSync(beside("refuse")) || text.includes("dc.refused");
  if (isRefused) console.log(`x unknown field in\n${text}`);
  process.exit(isRefused ? 78 : 0);
}

addExtension({ type: 0, unpack: (bytes) => Buffer.from(bytes).readUInt32BE() });
const options = { useRecords: false, int64AsType: "string" };
const server = createServer((socket) => {
  socket.on("error", () => undefined);
  socket.pipe(new UnpackrStream(options)).on("data", ([tag, packed, { chunk }]) => {
    const entries = Array.isArray(packed) ? packed : unpackMultiple(packed);
    for (const [seconds, record] of entries) note({ tag, seconds, record });
    socket.write(pack({ ack: chunk }));
  });
});
const [host, port] = config.sources.dc_bridge_in.address.split(":");
if (!existsSync(beside("deaf"))) server.listen(Number(port), host);

setInterval(() => undefined, 1000);
process.on("SIGUSR2", () => server.close());
process.on("SIGTERM", () => {
  note({ stopped: true });
  process.exit(0);
});
