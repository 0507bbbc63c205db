/** TLS, against a PostgreSQL of these tests' own and with libpq beside us; and PgBouncer. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { postgresConfig } from "../../src/plugins/destinations/postgres/config.js";
import { PostgresSession } from "../../src/plugins/destinations/postgres/session.js";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { settled } from "../destinations/engine.js";
import { opening } from "../fleet-store/contract.js";
import { range } from "../support/basics.js";
import { cli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { pipeline, run, setting, watch } from "./delivery-rig.js";
import { database, serverUrl } from "./postgres-rig.js";
import { tcpRelay } from "./tcp-relay.js";

const bin = (name) => join(setting("DC_TEST_POSTGRES_BIN"), name);

/** Neither server runs as root. */
const owner = process.getuid() === 0 ? { uid: 65_534, gid: 65_534 } : {};
const dir = mkdtempSync(join(tmpdir(), "dc-engine-tls-"));
const file = (name) => join(dir, name);
const children = [];
let port;

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

async function launch(program, args, url) {
  const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin` };
  const child = spawn(program, args, { ...owner, env, cwd: dir, stdio: "ignore" });
  await once(child, "spawn");
  children.push({ child, ended: once(child, "close") });
  await vi.waitFor(() => run(bin("pg_isready"), ["-d", url]), 60_000);
}

const RULES = `
  local all all trust
  hostssl all tls 127.0.0.1/32 trust
  hostnossl all plain 127.0.0.1/32 trust
  host all either 127.0.0.1/32 trust
  host all scram 127.0.0.1/32 scram-sha-256
  host all clear 127.0.0.1/32 password
  hostssl all holder 127.0.0.1/32 cert`;

beforeAll(async () => {
  chmodSync(dir, 0o777);
  const asOwner = (program, args) => run(program, args, { ...owner, cwd: dir });
  for (const name of ["server", "holder"]) {
    const options = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name}
      -addext subjectAltName=IP:127.0.0.1 -out ${name}.pem -keyout ${name}.key`;
    await asOwner("openssl", options.split(/\s+/));
  }
  await asOwner(bin("initdb"), ["-D", "data", "-U", "postgres", "-A", "trust", "--no-sync"]);
  writeFileSync(file("data/pg_hba.conf"), RULES);
  port = await freePort();
  const settings = {
    ssl_cert_file: "server.pem",
    ssl_key_file: "server.key",
    ssl_ca_file: "holder.pem",
  };
  const args = Object.entries(settings).map(([key, name]) => `--${key}=${file(name)}`);
  const local = `host=${dir} port=${port} user=postgres`;
  const address = ["-h", "127.0.0.1", "-p", `${port}`, "-k", dir];
  await launch(bin("postgres"), ["-D", "data", "-l", ...address, ...args], local);
  const roles = ["tls", "plain", "either", "scram", "clear", "holder"];
  const create = roles.map((role) => `CREATE ROLE ${role} LOGIN SUPERUSER PASSWORD 'secret';`);
  await run(bin("psql"), ["-d", local, "-c", create.join("")]);
}, 120_000);

afterAll(async () => {
  for (const { child } of children) child.kill("SIGQUIT");
  await Promise.all(children.map(({ ended }) => ended));
  rmSync(dir, { recursive: true });
});

const IS_SECURE = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

/** "tls", "plain", or why not. */
async function connect(keys) {
  const server = { ...postgresConfig.parse(keys), resolvePath: file };
  try {
    const session = await PostgresSession.open(server, new AbortController().signal);
    const [{ ssl }] = await session.query(IS_SECURE, []).finally(() => session.close());
    return ssl ? "tls" : "plain";
  } catch (error) {
    return error.message;
  }
}

function libpq(url) {
  return run(bin("psql"), ["-XAtw", "-d", url, "-c", IS_SECURE], {
    cwd: dir,
    env: { HOME: dir },
  }).then(
    ({ stdout }) => (stdout.trim() === "t" ? "tls" : "plain"),
    () => "refused",
  );
}

const urlOf = (user, query = "", at = `127.0.0.1:${port}`) =>
  `postgres://${user}:secret@${at}/postgres?${query}`;

describe("TLS", () => {
  test.each([
    "",
    ...["disable", "allow", "prefer", "require", "verify-ca", "verify-full"].map(
      (mode) => `sslmode=${mode}`,
    ),
    ...["require", "verify-ca", "verify-full"].flatMap((mode) =>
      ["server", "holder"].map((root) => `sslmode=${mode}&sslrootcert=${root}.pem`),
    ),
    "channel_binding=require",
    "channel_binding=require&sslmode=disable",
    "channel_binding=disable",
  ])("?%s connects as libpq does", async (query) => {
    const urls = [
      ...["tls", "plain", "either", "scram", "clear"].map((user) => urlOf(user, query)),
      urlOf("either", query, `localhost:${port}`),
      urlOf("either", query, `${encodeURIComponent(dir)}:${port}`),
      urlOf("postgres", query, serverUrl.host),
    ];
    for (const url of urls) {
      const ours = (await connect({ url })).replace(/^(?!(tls|plain)$).*/s, "refused");
      expect([url, ours]).toEqual([url, await libpq(url)]);
    }
  });

  test.each([
    ["sslrootcert=server.pem", /^tls$/],
    ["sslrootcert=holder.pem", /self-signed/],
    ["ssl=true", /self-signed/],
    ["sslrootcert=system", /self-signed/],
  ])("?%s verifies without an sslmode", async (query, outcome) => {
    expect(await connect({ url: urlOf("either", query) })).toMatch(outcome);
    expect(await connect({ url: urlOf("postgres", query, serverUrl.host) })).toContain(
      "does not support SSL",
    );
  });

  test("has keys beside host and user, and libpq's variables behind them", async () => {
    const keys = { port, user: "either", database: "postgres" };
    expect(await connect(keys)).toBe("tls");
    expect(await connect({ ...keys, sslmode: "verify-full" })).toContain("self-signed");
    const files = { sslrootcert: "server.pem", sslcert: "holder.pem", sslkey: "holder.key" };
    expect(await connect({ ...keys, user: "holder", ...files })).toBe("tls");
    expect(await connect({ ...keys, sslkey: "none" })).toContain("that sslkey names: ENOENT");
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("PGSSLMODE", "disable");
    expect([await connect(keys), await connect({ ...keys, sslmode: "require" })]).toEqual([
      "plain",
      "tls",
    ]);
  });

  test("sends no password in plain text, when it is wrong or the login cannot be bound", async () => {
    const relay = await tcpRelay(port);
    let sent = "";
    relay.onRequest = (bytes) => (sent += bytes);
    const url = (query) => urlOf("clear", query, relay.address);
    expect(await connect({ url: url(), password: "secret?" })).toContain("authentication failed");
    expect(await connect({ url: url("sslmode=disable&channel_binding=require") })).toContain(
      "SCRAM-SHA-256-PLUS",
    );
    expect(sent).toContain("clear");
    expect(sent).not.toContain("secret");
  });

  test("carries Records, and a silent server is an outage", async () => {
    const relay = await tcpRelay(port);
    const config = { url: urlOf("tls", "", relay.address), timeout: "2s" };
    const { engine, emit, outage } = await watch(pipeline("postgres", config));
    await emit([0]);
    expect(await settled(engine)).toMatchObject({ delivered: 1 });
    relay.onAnswer = () => false;
    await emit([1]);
    await outage("no answer within");
  });

  test("holds for the commands, by a fleet file and by the data folder", async () => {
    const dataDir = scratch();
    const tls = { sslrootcert: "server.pem", sslcert: "holder.pem", sslkey: "holder.key" };
    const keys = { host: "127.0.0.1", port, user: "holder", database: "postgres", ...tls };
    const store = await openFleetStore({
      dataDir,
      postgres: postgresConfig.parse(keys),
      resolvePath: file,
    });
    onTestFinished(() => store.close());
    await store.apply([opening("tb2", 1)]);
    writeFileSync(file("fleet.yaml"), JSON.stringify({ robots: [], postgres: keys }));
    for (const args of [
      ["--data-dir", dataDir],
      ["--config", file("fleet.yaml")],
    ]) {
      const { stdout, stderr } = await cli(["alerts", "--json", ...args], { cwd: scratch() });
      expect([stderr, JSON.parse(stdout)]).toEqual(["", await store.alert(1)]);
    }
  });
});

describe("PgBouncer, in transaction mode with one connection,", () => {
  let pooled;

  beforeAll(async () => {
    pooled = await freePort();
    writeFileSync(file("users.txt"), '"postgres" "secret"\n');
    const lines = `[databases]
      postgres = host=${serverUrl.hostname} port=${serverUrl.port}
      [pgbouncer]
      listen_addr = 127.0.0.1
      listen_port = ${pooled}
      unix_socket_dir =
      auth_type = scram-sha-256
      auth_file = users.txt
      client_tls_sslmode = require
      client_tls_cert_file = server.pem
      client_tls_key_file = server.key
      pool_mode = transaction
      default_pool_size = 1
      max_db_connections = 1\n`;
    writeFileSync(file("pgbouncer.ini"), lines.replace(/^ +/gm, ""));
    await launch("pgbouncer", ["pgbouncer.ini"], urlOf("postgres", "", `127.0.0.1:${pooled}`));
  }, 120_000);

  const through = (query) => urlOf("postgres", query, `127.0.0.1:${pooled}`);

  test("takes two Destinations and the fleet's store at once, each in its schema", async () => {
    const [own, existing, fleet] = [await database(), await database(), await database()];
    await existing.sql("CREATE TABLE t (n int)");
    const datasets = [
      { id: "d", match: { topic: "/n" }, fields: [{ id: 1000, name: "n", type: "i32" }] },
    ];
    const engines = [
      await own.start({ url: through(`options=-c%20search_path=${own.name}`) }, { datasets }, [
        "d",
        "/n",
      ]),
      await existing.start({ url: through(), schema: existing.name, table: "t" }),
    ];
    const dataDir = scratch();
    const store = await openFleetStore({
      dataDir,
      postgres: postgresConfig.parse({ url: through(), schema: fleet.name }),
    });
    onTestFinished(() => store.close());
    for (const n of range(5)) {
      await Promise.all([
        ...engines.map(({ emit }) => emit([n])),
        store.apply([opening(`tb${n}`, 1)]),
      ]);
    }
    for (const { engine, warnings } of engines) {
      await settled(engine);
      expect(warnings()).toEqual([]);
    }
    expect(await own.column("SELECT (data->>'n')::int FROM records ORDER BY 1")).toEqual(range(5));
    expect(await own.column("SELECT n::int FROM d ORDER BY 1")).toEqual(range(5));
    expect(await existing.column("SELECT n FROM t ORDER BY 1")).toEqual(range(5));
    expect(await fleet.column("SELECT count(*)::int FROM alerts")).toEqual([5]);
    const { stdout } = await cli(["alerts", "--json", "--data-dir", dataDir], {
      env: { PG_PASSWORD: "secret" },
    });
    expect(stdout.trim().split("\n")).toHaveLength(5);
    const { stdout: path } = await run(bin("psql"), [
      "-XAt",
      "-d",
      through(),
      "-c",
      "SHOW search_path",
    ]);
    expect(path.trim()).toBe('"$user", public');
  });
});
