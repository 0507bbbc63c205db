import { expect, test } from "vitest";
import { ActorRegistry } from "../../src/actors/inspector/actor-registry.js";
import { GROUP_SIZE_MAX } from "../../src/actors/rules/alert-actors.js";
import { range, until } from "../support/basics.js";
import { scratch } from "../support/files.js";
import { configFor, memoryStore, started } from "../support/rig.js";
import { alertsIn, during, emitAll, nanos, odometryRecords, visit } from "./support.js";

const FAR = { id: "far", kind: "threshold", config: { field: "x", above: 5, reopen_after: "10s" } };

async function inspected(dir = scratch()) {
  const registry = new ActorRegistry();
  const shown = [];
  registry.watch((actor) => actor.logic.id === "alert" && shown.push(actor));
  let root;
  const states = [];
  const inspect = ({ type, actorRef, snapshot }) => {
    root ??= actorRef;
    if (type === "@xstate.snapshot" && snapshot.machine?.id === "alert")
      states.push(snapshot.value);
  };
  const config = configFor(dir, [memoryStore()], { rules: [FAR] });
  const engine = await started(config, { inspect, registry });
  const childrenOf = (actor) => actor.getSnapshot().children;
  const groupSizes = () =>
    Object.values(childrenOf(childrenOf(childrenOf(root).bridge).rules)).map(
      (group) => Object.keys(childrenOf(group)).length,
    );
  const report = (robots, samples) =>
    emitAll(
      engine,
      robots.flatMap((robot) => odometryRecords(`/${robot}/odom`, samples)),
    );
  return { engine, dir, shown, states, groupSizes, report };
}

test("a quiet Rule has no actor, and an Alert's actor gets only its changes of state", async () => {
  const { dir, states, groupSizes, report } = await inspected();
  await report(["a"], during(0, 2));
  expect([states, groupSizes()]).toEqual([[], []]);
  await report(["a"], during(2, 4, { x: 6 }));
  await visit(dir, (store) => store.resolve(1, nanos(4)));
  await until(() => expect(states.at(-1)).toBe("snoozed"));
  await report(["a"], [...during(4, 20, { x: 6 }), ...during(20, 22)]);
  expect(states).toEqual(["new", "open", "snoozed", "open", "resolved"]);
  expect(groupSizes()).toEqual([0]);
});

test("a stored Alert is taken over only after the history before it is read again", async () => {
  const samples = [...during(0, 1, { x: 6 }), ...during(1, 100), ...during(100, 101, { x: 6 })];
  const first = await inspected();
  await first.report(["a"], samples);
  await visit(first.dir, (store) => store.acknowledge(2, nanos(101)));
  await first.engine.stop();
  const { dir, states, report } = await inspected(first.dir);
  await report(["a"], [...samples, ...during(101, 102)]);
  const changes = states.filter((state, index) => state !== states[index - 1]);
  expect(changes.slice(0, 3)).toEqual(["new", "stored", "open"]);
  expect(changes.slice(-3)).toEqual(["stored", "acknowledged", "resolved"]);
  expect(await alertsIn(dir)).toEqual([
    ["a", "far", 0, 1],
    ["a", "far", 100, 101],
  ]);
});

test("a storm fills bounded groups, which are used again and end with the engine", async () => {
  const { engine, shown, groupSizes, report } = await inspected();
  const robots = range(2 * GROUP_SIZE_MAX + 1).map((n) => `r${n}`);
  await report(robots, [{ t: 0, x: 6 }]);
  expect(groupSizes()).toEqual([GROUP_SIZE_MAX, GROUP_SIZE_MAX, 1]);
  expect(shown).toHaveLength(2 * GROUP_SIZE_MAX);
  await report(robots, [{ t: 1 }]);
  await report(["r0"], [{ t: 100, x: 6 }]);
  expect(groupSizes()).toEqual([1, 0, 0]);
  await engine.stop();
  expect(shown.at(-1).getSnapshot().status).toBe("stopped");
});
