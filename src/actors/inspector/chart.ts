import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from "xstate";
import type { Chart, ChartState, ChartTransition } from "../../record/trace.js";

interface Charted {
  readonly chart: Chart;
  readonly transitionIds: ReadonlyMap<AnyTransitionDefinition, string>;
}

type Trigger = Pick<ChartTransition, "kind" | "event">;

interface Named {
  readonly type?: string;
  readonly name?: string;
  readonly guards?: readonly unknown[];
  readonly params?: unknown;
}

const charted = new WeakMap<AnyStateMachine, Charted>();

/** An action or a guard is a name, an object with one, or a function such as `assign` or `not`. */
function nameOf(given: unknown): string {
  if (typeof given === "string") return given;
  const { type, name, guards, params } = given as Named;
  // The bundler adds a number to a name that two modules use.
  if (guards) return `${name?.replace(/\d+$/, "")}(${guards.map(nameOf).join(", ")})`;
  if (params !== undefined && typeof params !== "function") {
    return `${type}(${typeof params === "object" ? Object.values(params ?? {}).join(", ") : params})`;
  }
  return type?.replace(/^xstate\./, "") ?? (name || "inline");
}

function namesOf(given: unknown): string[] {
  return [given ?? []].flat().map(nameOf);
}

/** XState's own event types hold ids, which mean nothing to a reader. */
export function triggerOf(type: string, node: AnyStateNode | undefined): Trigger {
  if (type === "") return { kind: "always", event: "" };
  const delay = /^xstate\.after\.([^.]+)\./.exec(type)?.[1];
  if (delay !== undefined) return { kind: "after", event: delay };
  const [, kind, sort, id] = /^xstate\.(done|error)\.(actor|state)\.(.*)$/.exec(type) ?? [];
  if (kind !== "done" && kind !== "error") {
    return { kind: "event", event: type.replace(/^xstate\./, "") };
  }
  const src = node?.invoke.find((invoked) => invoked.id === id)?.src;
  return { kind, event: sort === "actor" && typeof src === "string" ? src : "" };
}

export function triggerText({ kind, event }: Trigger): string {
  return kind === "event" ? event : `${kind} ${event}`.trim();
}

function stateOf(node: AnyStateNode): ChartState {
  return {
    id: node.id,
    key: node.key,
    type: node.type,
    initial: node.type === "compound" ? (node.initial.target[0]?.id ?? null) : null,
    // The node's own lists also hold the timers of its `after`.
    entry: namesOf(node.config.entry),
    exit: namesOf(node.config.exit),
    invokes: node.invoke.map(({ src }) => (typeof src === "string" ? src : "inline")),
    states: Object.values(node.states).map(stateOf),
  };
}

function nodesOf(node: AnyStateNode): AnyStateNode[] {
  return [node, ...Object.values(node.states).flatMap(nodesOf)];
}

function transitionOf(id: string, definition: AnyTransitionDefinition): ChartTransition {
  const trigger = triggerOf(definition.eventType, definition.source);
  const guard = definition.guard ? nameOf(definition.guard) : null;
  return {
    id,
    source: definition.source.id,
    targets: definition.target?.map((target) => target.id) ?? [],
    ...trigger,
    guard,
    actions: namesOf(definition.actions),
    label: triggerText(trigger) + (guard ? ` [${guard}]` : ""),
  };
}

/** A machine's definition as plain data. `xstate/graph` would leave out `always`. */
export function chartOf(machine: AnyStateMachine): Charted {
  const known = charted.get(machine);
  if (known) return known;
  const transitionIds = new Map<AnyTransitionDefinition, string>();
  for (const node of nodesOf(machine.root)) {
    const definitions = [...[...node.transitions.values()].flat(), ...(node.always ?? [])];
    for (const [index, definition] of definitions.entries()) {
      transitionIds.set(definition, `${node.id}#${index}`);
    }
  }
  const transitions = Array.from(transitionIds, ([definition, id]) => transitionOf(id, definition));
  const chart = { id: machine.id, root: stateOf(machine.root), transitions };
  charted.set(machine, { chart, transitionIds });
  return { chart, transitionIds };
}
