import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { createActor, createMachine, fromPromise, SimulatedClock, StateMachine } from "xstate";
import { getShortestPaths } from "xstate/graph";
import { WALKS, type Walk } from "./walks.js";

const folder = new URL("../../src/machines/", import.meta.url);
const files = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".ts"));
const modules = await Promise.all(files.map((name) => import(new URL(name, folder).href)));
const machines = modules.flatMap(Object.values).filter((value) => value instanceof StateMachine);

const nodesOf = (node) => [node, ...Object.values(node.states).flatMap(nodesOf)];

/**
 * A copy whose states and transitions strike their names off a list. It reads the nodes itself,
 * since `toDirectedGraph` leaves out `always`. Its steps never end, so that the walk can end them.
 */
function traced(machine) {
  const endless = fromPromise(() => new Promise(() => {}));
  const actors = Object.keys(machine.implementations.actors).map((name) => [name, endless]);
  const copy = machine.provide({ actors: Object.fromEntries(actors) });
  const unreached = new Set<string>();
  const mark = (name: string) => {
    unreached.add(name);
    return () => unreached.delete(name);
  };
  for (const node of nodesOf(copy.root)) {
    node.entry = [...node.entry, mark(node.id)];
    for (const [event, branches] of [...node.transitions, ["always", node.always ?? []]]) {
      for (const [index, branch] of branches.entries()) {
        const target = branch.target?.map(({ key }) => key) ?? "itself";
        const name = `${node.id} on ${event}, branch ${index + 1}, to ${target}`;
        branch.actions = [...branch.actions, mark(name)];
      }
    }
  }
  return { copy, unreached };
}

/** What can happen in a state: only the timers and the steps of its own nodes can end. */
function eventsIn(machine, snapshot, { payloads = {} }: Walk) {
  const active = nodesOf(machine.root).filter(
    ({ path }) => path.length === 0 || snapshot.matches(path.join(".")),
  );
  const types = new Set(active.flatMap((node) => [...node.transitions.keys()]));
  return [...(snapshot.status === "active" ? types : [])].flatMap((type) => {
    const part = Object.keys(payloads).find((each) => type.includes(each));
    return (payloads[part] ?? [{}]).map((payload) => ({ ...payload, type }));
  });
}

/** Takes a running actor to each state that the graph has, and from there through each event. */
function unreachedIn(machine, walk: Walk) {
  const { copy, unreached } = traced(machine);
  const events = (snapshot) => eventsIn(machine, snapshot, walk);
  const serializeState = ({ value, context }) =>
    JSON.stringify([value, walk.guarded?.map((key) => context[key])]);
  for (const input of walk.inputs) {
    const paths = getShortestPaths(machine, { input, events, serializeState, limit: 10_000 });
    for (const { state, steps } of paths) {
      for (const last of [undefined, ...events(state)]) {
        const actor = createActor(copy, { input, clock: new SimulatedClock() });
        actor.subscribe({ error() {} });
        actor.start();
        for (const { event } of steps.slice(1)) actor.send(event);
        expect(actor.getSnapshot().value).toEqual(state.value);
        if (last) actor.send(last);
        expect(actor.getSnapshot().error).toBeUndefined();
        actor.stop();
      }
      const isStuck = state.status === "active" && events(state).length === 0;
      expect(isStuck, `nothing leads on from ${JSON.stringify(state.value)}`).toBe(false);
    }
  }
  return [...unreached];
}

test("every machine in the folder has a walk", () => {
  expect(machines.map(({ id }) => id).sort()).toEqual(Object.keys(WALKS).sort());
});

test.each(machines.map((machine) => [machine.id, machine]))(
  "every state and transition of %s is reached",
  (id, machine) => {
    expect(unreachedIn(machine, WALKS[id] ?? { inputs: [] })).toEqual([]);
  },
);

test("what cannot be reached is named", () => {
  const never = () => false;
  const machine = createMachine({
    id: "m",
    initial: "a",
    states: {
      a: { always: { guard: never, target: "b" }, after: { 5: "c" }, on: { go: ["c", "a"] } },
      b: {},
      c: { type: "final" },
    },
  });
  expect(unreachedIn(machine, { inputs: [undefined] })).toEqual([
    "m.a on go, branch 2, to a",
    "m.a on always, branch 1, to b",
    "m.b",
  ]);
});
