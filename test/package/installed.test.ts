/** The life of the .deb on one robot, under a real systemd. Each test goes on from the one before. */
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { readMcap } from "../blackbox/support.js";
import { startNode } from "../servers/dds-rig.js";
import { padding, range } from "../support/basics.js";
import { textMessage, writeMcap } from "../support/recordings.js";
import { debOf, folderOf, version } from "./packages.js";
import { bootSystem, SLOWLY } from "./system.js";

const CONFIG = "/etc/dc-engine/robot.yaml";
const DEB = `/mnt/${debOf("amd64")}`;
const NOT_THE_SERVICES = "find /var/lib/dc-engine ! -user dc-engine";

let system;
let node;
let shipped;

beforeAll(async () => {
  system = await bootSystem();
  node = startNode(system.host);
});
afterAll(() => system?.close());

const shell = (script) => system.shell(script);
const json = async (command) => JSON.parse(await shell(`dc-engine ${command} --json`));
const property = (name) => shell(`systemctl show --value --property ${name} dc-engine`);
const as = (user, command) => `setpriv --reuid ${user} --regid ${user} --init-groups ${command}`;
const configure = (keys) =>
  writeFileSync(system.outside(CONFIG), JSON.stringify({ ...shipped, ...keys }));

async function exported(topic) {
  await shell(`dc-engine export all.mcap --force --topic ${topic} || [ $? = 3 ]`);
  const messages = await readMcap(system.outside("/srv/all.mcap"));
  return messages.map(({ payload }) => payload.toString("utf8", 8, 7 + payload.readUInt32LE(4)));
}

async function recorded(topic, records) {
  const isThere = async () =>
    expect((await json("history")).topics).toContainEqual(
      expect.objectContaining({ topic, records }),
    );
  await vi.waitFor(isThere, SLOWLY);
}

test("the tarball runs for an ordinary user on a system without Node", async () => {
  expect(await shell("find / -xdev -name node -o -name nodejs")).toBe("");
  await shell(`useradd --create-home guest; tar -xf /mnt/${folderOf("amd64")}.tar.gz -C /opt
    ln -s /opt/${folderOf("amd64")}/bin/dc-engine /home/guest/dc-engine`);
  await writeMcap(system.outside("/home/guest/run.mcap"), [textMessage("/a", 1, "hello")]);
  const dc = as("guest", "./dc-engine");
  await shell(`cd /home/guest; ${dc} replay run.mcap`);
  expect(await shell(`cd /home/guest; ${dc} query "SELECT data FROM records"`)).toContain("hello");
  await shell("rm -r /opt/*");
});

test("once installed, it records a ROS 2 node with no configuration, and exports it", async () => {
  await shell(`dpkg --install ${DEB}`);
  shipped = parse(readFileSync(system.outside(CONFIG), "utf8"));
  expect(await shell("systemctl is-enabled dc-engine; systemctl is-active dc-engine")).toBe(
    "enabled\nactive",
  );
  expect(await shell("dc-engine ready --timeout 0; dc-engine --version")).toBe(`ready\n${version}`);

  await node("advertise", { topic: "/chatter", depth: 100 });
  await node("await_reader", { topic: "/chatter" });
  await node("count", { topics: ["/chatter"], times: 50, hz: 100 });
  await recorded("/chatter", 50);
  await shell("dc-engine export last.mcap --last 5m || [ $? = 3 ]");
  const last = await readMcap(system.outside("/srv/last.mcap"));
  expect(last.filter(({ topic }) => topic === "/chatter")).toHaveLength(50);
  expect(await exported("/chatter")).toEqual(range(50, 1).map(String));
  expect(await json("status")).toMatchObject({ running: true, sources: { robot: { gaps: 0 } } });
  expect(await shell("journalctl --unit dc-engine --output cat")).not.toMatch(
    /"level":(40|50|"warn|"error)/,
  );
});

test("the service has its own user, no capability, and a system that it cannot write", async () => {
  const pid = await property("MainPID");
  expect(await shell(`stat -c %U /proc/${pid}`)).toBe("dc-engine");
  expect(await shell(`cat /proc/${pid}/status`)).toMatch(
    /CapEff:\s0+\n.*NoNewPrivs:\s1\nSeccomp:\s2/s,
  );
  const writes = (path) => system.attempt(`nsenter --target ${pid} --mount touch ${path}`);
  expect((await writes("/var/tmp/x")).stderr).toContain("Read-only file system");
});

test("the group's members read the data without sudo, and others are told how", async () => {
  const refused = await system.attempt(as("guest", "dc-engine status"));
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("join the group") });
  await shell("adduser guest dc-engine");
  const member = (command) => shell(`install -d -o guest mine; cd mine; ${as("guest", command)}`);
  expect(await member("dc-engine status")).toMatch(/^robot /m);
  expect(await member("dc-engine history")).toContain("/chatter");
  expect(await member("dc-engine export x.csv --topic /chatter; wc -l <x.csv")).toMatch(/51$/);
  expect((await system.attempt(as("guest", "cat /etc/dc-engine/environment"))).code).toBe(1);
});

test("a working folder with data of its own is not taken for the service's", async () => {
  const status = JSON.parse(await shell("cd /home/guest; dc-engine status --json"));
  expect(Object.keys(status.sources)).toEqual(["replay"]);
});

test("the limit on receive buffers is raised", async () => {
  expect(await shell("cat /proc/sys/net/core/rmem_max")).toBe("16777216");
});

test("a reload applies a changed file, and a wrong one leaves the engine running", async () => {
  const pid = await property("MainPID");
  configure({ histroy: {} });
  expect((await system.attempt("systemctl reload dc-engine")).code).toBe(1);
  configure({ destinations: [{ id: "local", kind: "sqlite", inputs: ["/chatter"] }] });
  await shell("systemctl reload dc-engine");
  await node("count", { topics: ["/chatter"], times: 10, hz: 100 });
  const rows = () => shell('dc-engine query "SELECT count(*) AS n FROM records" --json');
  await vi.waitFor(async () => expect(await rows()).toMatch(/"n": ?10\b/), SLOWLY);
  expect(await property("MainPID")).toBe(pid);
});

test("a child Shipper, a plugin, a secret and the computer's Measurements work in the sandbox", async () => {
  // This setting is the test host's own, and its value is Ubuntu's.
  system.host.shell("echo 0 2147483647 >/proc/sys/net/ipv4/ping_group_range");
  appendFileSync(system.outside("/etc/dc-engine/environment"), "WORD=secret\n");
  writeFileSync(
    system.outside("/etc/dc-engine/plugins.mjs"),
    `import { defineSource, z } from "dc-engine";
    export const word = defineSource({ kind: "word", config: z.object({ text: z.string() }),
      create: (data) => ({ async *read(signal) {
        yield { records: [{ topic: "/word", data }] };
        // The engine would end with its last Source.
        await new Promise((resolve) => signal.addEventListener("abort", resolve));
      } }) });`,
  );
  await shell(
    "mkdir /etc/dc-engine/node_modules; ln -s /usr/lib/dc-engine /etc/dc-engine/node_modules/",
  );
  configure({
    shipper: { mode: "child" },
    plugins: ["./plugins.mjs"],
    sources: [{ id: "word", kind: "word", config: { text: "$".concat("{WORD}") } }],
    measurements: [
      { id: "cpu", kind: "cpu" },
      { id: "network", kind: "network", config: { ping_address: "127.0.0.1" } },
    ],
    destinations: [{ id: "local", kind: "sqlite", inputs: ["/**"] }],
  });
  await shell("systemctl restart dc-engine");
  // The file now has no data_dir, so this also shows that the commands find the service's default.
  const stored = () => shell('dc-engine query "SELECT topic, data FROM records"');
  const patterns = [/word.*secret/, /measurement\/cpu/, /network.*"online":true/];
  await vi.waitFor(async () => {
    const rows = await stored();
    for (const pattern of patterns) expect(rows).toMatch(pattern);
  }, SLOWLY);
});

test("a start succeeds though a full backlog makes the engine unready at once", async () => {
  const messages = range(400).map((n) => textMessage("/bulk", n + 1, padding(20_000)));
  await writeMcap(system.outside("/srv/bulk.mcap"), messages);
  configure({
    shipper: { ...shipped.shipper, max_size: "1MiB", when_full: "block" },
    sources: [{ id: "bag", kind: "mcap", config: { paths: ["/srv/bulk.mcap"] } }],
    destinations: [
      { id: "away", kind: "forward", inputs: ["/bulk"], config: { address: "127.0.0.1:9" } },
    ],
  });
  const isUnready = async () =>
    expect((await system.attempt("dc-engine ready --timeout 0")).code).toBe(1);
  for (const _ of ["to fill the backlog", "with the backlog full"]) {
    await shell("systemctl restart dc-engine");
    await vi.waitFor(isUnready, SLOWLY);
    expect(await property("ActiveState,NRestarts")).toBe("0\nactive");
  }
});

test("a wrong configuration fails the start, and is not tried again", async () => {
  configure({ histroy: {} });
  expect((await system.attempt("systemctl restart dc-engine")).code).toBe(1);
  expect(await property("ActiveState,ExecMainStatus")).toBe("2\nfailed");
  expect(await shell("journalctl --unit dc-engine --lines 10")).toContain("histroy");
});

test("root's commands leave no file of root's, whether or not the service runs", async () => {
  configure({ fleet: {} });
  const commands = `dc-engine status; dc-engine history; dc-engine buffer verify
    dc-engine query "SELECT 1"; dc-engine dead-letters list; dc-engine dead-letters retry
    dc-engine export all.mcap --force || [ $? = 3 ]
    dc-engine enroll r1 --replace; dc-engine alerts; dc-engine robots; dc-engine fetches
    dc-engine silence r1 --for 1h`;
  await shell(`dc-engine buffer forget away
    dc-engine run ${CONFIG} & dc-engine ready; kill $!; wait $!
    ${commands}
    dc-engine record --config ${CONFIG} --duration 100ms || [ $? = 3 ]`);
  expect(await shell(NOT_THE_SERVICES)).toBe("");
  await shell("systemctl start dc-engine; dc-engine enroll r2; dc-engine silence r2 --for 1h");
  expect(await shell(NOT_THE_SERVICES)).toBe("");
});

test("a killed service is started again", async () => {
  await shell("systemctl kill --signal KILL dc-engine");
  const isBack = async () => expect(await property("ActiveState,NRestarts")).toBe("1\nactive");
  await vi.waitFor(isBack, SLOWLY);
});

test("an upgrade restarts the service, and keeps the configuration, the data and a higher limit", async () => {
  const [config, pid] = [await shell(`cat ${CONFIG}`), await property("MainPID")];
  await shell(`echo 2147483647 >/proc/sys/net/core/rmem_max
    dpkg-deb --raw-extract ${DEB} next
    sed -i 's/^Version: .*/Version: 99/' next/DEBIAN/control
    dpkg-deb -Znone --build next next.deb; dpkg --install next.deb; rm -r next next.deb`);
  expect(await shell(`cat ${CONFIG}`)).toBe(config);
  expect(await shell("cat /etc/dc-engine/environment")).toContain("WORD=secret");
  expect(await shell("cat /proc/sys/net/core/rmem_max")).toBe("2147483647");
  expect(await property("ActiveState")).toBe("active");
  expect(await property("MainPID")).not.toBe(pid);
  await node("advertise", { topic: "/later", depth: 100 });
  await node("await_reader", { topic: "/later" });
  await node("count", { topics: ["/later"], times: 5, hz: 100 });
  await recorded("/later", 5);
  expect(await exported("/chatter")).toEqual(range(60, 1).map(String));
});

test("a removal and a purge stop the service and keep the data, which a new install goes on with", async () => {
  await shell("dpkg --remove dc-engine");
  expect(await property("ActiveState")).toBe("inactive");
  await shell(`test -f ${CONFIG}; test ! -e /usr/lib/dc-engine; test ! -e /usr/bin/dc-engine`);
  expect(await shell("dpkg --purge dc-engine")).toContain("stays in /var/lib/dc-engine");
  await shell(`test ! -e ${CONFIG}`);
  expect(await shell("find /etc/systemd -name 'dc-engine*'")).toBe("");

  await shell(`dpkg --install ${DEB}`);
  expect(await property("ActiveState")).toBe("active");
  expect(await exported("/chatter")).toEqual(range(60, 1).map(String));
});

test("systemd finds no fault in the unit, and an exposure under 4", async () => {
  const unit = "/lib/systemd/system/dc-engine.service";
  expect(await system.attempt(`systemd-analyze verify ${unit}`)).toEqual({
    code: 0,
    stdout: "",
    stderr: "",
  });
  const report = await shell(`systemd-analyze security --offline=true ${unit}`);
  expect(Number(/exposure level for dc-engine.service: ([\d.]+)/.exec(report)[1])).toBeLessThan(4);
});
