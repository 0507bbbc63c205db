/** Follows each page of docs/guides/ as a user does: its own files and commands, beside a real ROS 2 node. */
import {
  chmodSync,
  copyFileSync,
  mkdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { readMcap } from "../blackbox/support.js";
import { pageAt, root } from "../docs/pages.js";
import { cliPath } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { newHost, startIn, startNode } from "./dds-rig.js";

const until = (check, interval = 1000) => vi.waitFor(check, { timeout: 45_000, interval });

/** One shell in a project that has the package. It keeps its jobs and variables from block to block. */
function openTerminal(host) {
  const dir = scratch();
  const bin = join(dir, "node_modules/.bin");
  mkdirSync(bin, { recursive: true });
  symlinkSync(root, join(dir, "node_modules/dc-engine"));
  writeFileSync(join(bin, "dc-engine"), `#!/bin/sh\nexec "${process.execPath}" "${cliPath}" "$@"`);
  chmodSync(join(bin, "dc-engine"), 0o755);
  const env = { PATH: `${bin}:${process.env.PATH}`, npm_config_update_notifier: "false" };
  const { child, output, ended } = startIn(host, "setsid", ["bash"], { cwd: dir, env });
  onTestFinished(async () => {
    process.kill(-child.pid, "SIGKILL");
    await ended;
  });
  child.stdin.write(`exec 2>&1; trap 'failed+=" $?"' ERR\n`);

  /** Resolves to what the commands have printed, and fails if one of them does. */
  async function run(commands) {
    output.stdout = "";
    child.stdin.write(`failed=; {\n${commands}} </dev/null; echo "<failed$failed>"\n`);
    await until(() => expect(output.stdout).toMatch(/<failed.*>/), 20);
    expect(output.stdout, commands).toContain("<failed>");
    return output.stdout;
  }
  return { dir, run };
}

/** A block that is no command is a file, which its first line names. */
function openGuide(name) {
  const blocks = pageAt(`docs/guides/${name}.md`).examples;
  function nextCommands({ dir }) {
    for (;;) {
      const { language, code } = blocks.shift();
      if (language === "sh") return code;
      writeFileSync(join(dir, code.match(/^(?:#|\/\/) (\S+)\n/)[1]), code);
    }
  }
  return {
    blocks,
    step: (terminal) => terminal.run(nextCommands(terminal)),
    /** For commands that a user repeats until they show something. */
    stepUntil(terminal, pattern) {
      const commands = nextCommands(terminal);
      return until(async () => expect(await terminal.run(commands)).toMatch(pattern));
    },
  };
}

/** A robot that is told to drive, and stays at (3.5, -2). */
async function startStuckRobot(host) {
  const node = startNode(host);
  const messages = {
    "/odom": ["nav_msgs/msg/Odometry", { pose: { pose: { position: { x: 3.5, y: -2 } } } }],
    "/cmd_vel": ["geometry_msgs/msg/Twist", { linear: { x: 0.5 } }],
  };
  for (const [topic, [type]] of Object.entries(messages)) await node("advertise", { topic, type });
  let isOn = true;
  const publishing = (async () => {
    for (; isOn; await delay(100)) {
      for (const [topic, [, values]] of Object.entries(messages)) {
        await node("publish", { topic, values });
      }
    }
  })();
  onTestFinished(() => {
    isOn = false;
    return publishing;
  });
}

const topicsOf = async (file) => [...new Set((await readMcap(file)).map(({ topic }) => topic))];

test("one robot", async () => {
  const host = await newHost();
  await startStuckRobot(host);
  const [guide, robot] = [openGuide("one-robot"), openTerminal(host)];

  expect(await guide.step(robot)).toMatch(/\/odom +nav_msgs\/msg\/Odometry/);
  await guide.step(robot);
  expect(await topicsOf(join(robot.dir, "last.mcap"))).toEqual(
    expect.arrayContaining(["/odom", "/cmd_vel"]),
  );
  expect(readFileSync(join(robot.dir, "odom.csv"), "utf8")).toContain(",3.5,-2,");
  await guide.step(robot);
  await guide.stepUntil(robot, /\d+ +3\.5 +-2 +0\n.*local .* connected/s);
  expect(await guide.step(robot)).toMatch(/rules/i);
  await guide.step(robot);
  expect(guide.blocks).toEqual([]);
}, 120_000);

test("a fleet with a server", async () => {
  const serverHost = await newHost();
  const robotHost = await newHost(serverHost);
  serverHost.link(robotHost);
  const hosts = join(scratch(), "hosts");
  writeFileSync(hosts, "127.0.0.1 localhost\n10.77.0.1 server.example.com\n");
  robotHost.shell(`mount --bind ${hosts} /etc/hosts`);
  const [guide, server, robot] = [openGuide("fleet"), ...[serverHost, robotHost].map(openTerminal)];

  await Promise.all([guide.step(server), startStuckRobot(robotHost)]);
  copyFileSync(join(server.dir, "r17.token"), join(robot.dir, "r17.token"));
  await guide.step(robot);
  await guide.stepUntil(server, /r17 .*\nr17 +\/odom +\d+/s);
  await guide.stepUntil(server, /1 +r17 +stuck_robot/);
  await guide.step(server);
  // The uplink does not send the commands.
  expect(await topicsOf(join(server.dir, "stuck.mcap"))).toContain("/cmd_vel");
  await until(async () => expect(await robot.run("dc-engine alerts\n")).toContain("acknowledged"));
  await guide.step(server);
  await until(async () => expect(await robot.run("dc-engine status\n")).toContain("revoked"));
  expect(guide.blocks).toEqual([]);
}, 120_000);

test("embedding in an app", async () => {
  const host = await newHost();
  await startStuckRobot(host);
  const [guide, app] = [openGuide("embedding"), openTerminal(host)];

  await guide.step(app);
  expect(await guide.step(app)).toMatch(/\/app\/delivery +\{"order":42,"x":3\.5,"y":-2\}/);
  expect(await topicsOf(join(app.dir, "run.mcap"))).toContain("/odom");
  expect(await guide.step(app)).toContain("/app/delivery { order: 42, x: 3.5, y: -2 }");
  expect(guide.blocks).toEqual([]);
}, 120_000);
