import { expect, test } from "vitest";
import { ManagedNode } from "../../src/actors/managed-node.js";

function node(failing = []) {
  const calls = [];
  const names = ["configure", "activate", "deactivate", "cleanup", "shutdown", "recover"];
  const hook = (name) => async () => {
    calls.push(name);
    if (failing.includes(name)) throw new Error(`${name} failed`);
  };
  return {
    calls,
    node: new ManagedNode("node", {}, Object.fromEntries(names.map((name) => [name, hook(name)]))),
  };
}

test("a node goes through the states of a ROS 2 managed node", async () => {
  const { node: managed, calls } = node();
  const steps = ["configure", "activate", "deactivate", "cleanup", "configure", "shutdown"];
  const states = [];
  for (const step of steps) states.push(await managed.go(step).then(() => managed.state));
  expect(states).toEqual([
    "inactive",
    "active",
    "inactive",
    "unconfigured",
    "inactive",
    "finalized",
  ]);
  expect(calls).toEqual(steps);
});

test("a transition that its state lacks does nothing", async () => {
  const { node: managed, calls } = node();
  for (const step of ["activate", "deactivate", "cleanup", "shutdown", "configure"])
    await managed.go(step);
  expect([managed.state, calls]).toEqual(["finalized", []]);
});

test.each([
  [["activate"], "unconfigured"],
  [["activate", "recover"], "finalized"],
])("when %j fail, the first error is thrown and the node is %s", async (failing, state) => {
  const { node: managed, calls } = node(failing);
  await managed.go("configure");
  await expect(managed.go("activate")).rejects.toThrow("activate failed");
  expect([managed.state, calls.at(-1)]).toEqual([state, "recover"]);
});

test("an active node that fails can be configured again", async () => {
  const { node: managed } = node();
  for (const step of ["configure", "activate"]) await managed.go(step);
  await managed.fail(new Error("lost"));
  await managed.go("configure");
  expect(managed.state).toBe("inactive");
});
