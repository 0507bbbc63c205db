import {
  type AnyActor,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateNode,
  type AnyTransitionDefinition,
  getStateNodes,
  type InspectionEvent,
  isMachineSnapshot,
  type StateValue,
} from "xstate";
import type { ActorState, InspectedActor } from "../../record/trace.js";
import type { Mask } from "../../support/redact.js";
import type { Runtime } from "../runtime.js";
import { chartOf, triggerOf, triggerText } from "./chart.js";
import type { InspectorLog } from "./inspector-log.js";
import { cutShort, presentable } from "./presentable.js";

/** A pid alone comes again, and in a container it is always the same. */
export const PROCESS_ID = `${process.pid}.${Math.round(performance.timeOrigin).toString(36)}`;

interface RecorderDeps {
  /** The root of its actors' paths, such as `engine`. */
  readonly process: string;
  readonly inspectorLog: InspectorLog;
  readonly mask: Mask;
  readonly runtime: Pick<Runtime, "registry" | "clock">;
}

/** Such as `draining.bridge`. A later parallel region is named only once it has left its first state. */
function valueText(node: AnyStateNode, value: StateValue | undefined): string {
  if (typeof value !== "object") return value ?? "";
  const texts = Object.entries(value).flatMap(([key, inner], index) => {
    const child = node.states[key] as AnyStateNode;
    const text = valueText(child, inner);
    if (node.type === "parallel") return index > 0 && text === child.config.initial ? [] : text;
    return child.type === "parallel" ? text : [key, text].filter(Boolean).join(".");
  });
  return texts.join(", ");
}

function stateOf(snapshot: AnyMachineSnapshot, mask: Mask): ActorState {
  const nodes = getStateNodes(snapshot.machine.root, snapshot.value);
  return {
    active: [...new Set(nodes.map(({ id }) => id))],
    value: valueText(snapshot.machine.root, snapshot.value),
    status: snapshot.status,
    context: presentable(snapshot.context, mask),
  };
}

function titleOf({ context }: AnyMachineSnapshot, mask: Mask): Pick<InspectedActor, "title"> {
  return typeof context?.title === "string" ? { title: cutShort(mask(context.title), 200) } : {};
}

/** Writes one actor to the log, and returns the observer that writes its steps. */
function follow(
  actor: AnyActor,
  path: readonly string[],
  isNew: boolean,
  deps: RecorderDeps,
): (event: InspectionEvent) => void {
  const { inspectorLog, mask, runtime } = deps;
  const first: AnyMachineSnapshot = actor.getSnapshot();
  const { chart, transitionIds } = chartOf(first.machine);
  let known: InspectedActor = {
    id: `${PROCESS_ID}-${actor.sessionId}`,
    // A process's root actor has the name of the process.
    path: path[0] === deps.process ? path : [deps.process, ...path],
    chart: chart.id,
    ...stateOf(first, mask),
    ...titleOf(first, mask),
  };
  let taken: AnyTransitionDefinition[] = [];
  const step = (snapshot: AnyMachineSnapshot, { type, ...rest }: AnyEventObject): void => {
    const state = stateOf(snapshot, mask);
    const isFirst = type === "xstate.init";
    const before = known;
    known = { ...known, ...state, ...titleOf(snapshot, mask) };
    inspectorLog.setActor(known);
    inspectorLog.append({
      time_ms: Number(runtime.clock.wallNs() / 1000n) / 1000,
      actor: known.id,
      event: triggerText(triggerOf(type, taken[0]?.source)),
      data: presentable({ ...rest, actorId: undefined, input: undefined, logic: undefined }, mask),
      from: isFirst ? "" : before.value,
      from_active: isFirst ? [] : before.active,
      transitions: taken.flatMap((transition) => transitionIds.get(transition) ?? []),
      ...state,
    });
    taken = [];
  };
  inspectorLog.addChart(chart);
  inspectorLog.setActor(known);
  if (isNew) step(first, { type: "xstate.init" });
  return (seen) => {
    // XState has no other way to learn which transitions were taken, so package.json pins its version.
    if (seen.type === "@xstate.microstep") taken.push(...seen._transitions);
    if (seen.type === "@xstate.snapshot" && isMachineSnapshot(seen.snapshot)) {
      step(seen.snapshot, seen.event);
    }
  };
}

/** Records the runtime's statecharts, those that already run included, until it is stopped. */
export function recordActors(deps: RecorderDeps): () => void {
  const observers = new WeakMap<object, (event: InspectionEvent) => void>();
  /** One subscription for each tree, by its root. */
  const subscriptions = new Map<AnyActor, { unsubscribe(): void }>();
  const observe = (seen: InspectionEvent): void => {
    observers.get(seen.actorRef)?.(seen);
    if (seen.type !== "@xstate.snapshot" || seen.snapshot.status === "active") return;
    subscriptions.get(seen.actorRef as AnyActor)?.unsubscribe();
    subscriptions.delete(seen.actorRef as AnyActor);
  };
  const systems = new WeakSet<object>();
  const stopWatching = deps.runtime.registry?.watch((actor, path, isNew) => {
    observers.set(actor, follow(actor, path, isNew, deps));
    // A root is registered before its children.
    if (!systems.has(actor.system)) subscriptions.set(actor, actor.system.inspect(observe));
    systems.add(actor.system);
  });
  return () => {
    stopWatching?.();
    for (const subscription of subscriptions.values()) subscription.unsubscribe();
    subscriptions.clear();
  };
}
