import {
  type AnyActor,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateNode,
  type AnyTransitionDefinition,
  type InspectionEvent,
  isMachineSnapshot,
  type StateValue,
} from "xstate";
import type { ActorState, InspectedActor } from "../../record/trace.js";
import type { Mask } from "../../support/redact.js";
import type { Runtime } from "../runtime.js";
import { chartOf, triggerOf, triggerText } from "./chart.js";
import type { InspectorLog } from "./inspector-log.js";
import { presentable } from "./presentable.js";

interface RecorderDeps {
  /** The root of its actors' paths, such as `engine`. */
  readonly process: string;
  readonly inspectorLog: InspectorLog;
  readonly mask: Mask;
  readonly runtime: Pick<Runtime, "registry" | "clock">;
}

function valueText(value: StateValue | undefined): string {
  if (typeof value !== "object") return value ?? "";
  const texts = Object.entries(value).map(([key, inner]) =>
    [key, valueText(inner)].filter(Boolean).join("."),
  );
  return texts.join(", ");
}

function stateOf(snapshot: AnyMachineSnapshot, mask: Mask): ActorState {
  return {
    active: (snapshot._nodes as AnyStateNode[]).map(({ id }) => id),
    value: valueText(snapshot.value),
    status: snapshot.status,
    context: presentable(snapshot.context, mask),
  };
}

/** Writes one actor's steps to the journal, and returns the way to stop. */
function follow(actor: AnyActor, name: string, deps: RecorderDeps, ended: () => void): () => void {
  const { inspectorLog, mask, runtime } = deps;
  const first: AnyMachineSnapshot = actor.getSnapshot();
  const { chart, transitionIds } = chartOf(first.machine);
  let known: InspectedActor = {
    id: `${process.pid}-${actor.sessionId}`,
    path: [deps.process, ...name.split("/")],
    chart: chart.id,
    ...stateOf(first, mask),
  };
  let taken: AnyTransitionDefinition[] = [];
  inspectorLog.addChart(chart);
  inspectorLog.setActor(known);
  const step = (snapshot: AnyMachineSnapshot, { type, ...rest }: AnyEventObject): void => {
    const state = stateOf(snapshot, mask);
    const isFirst = type === "xstate.init";
    const before = known;
    known = { ...known, ...state };
    inspectorLog.setActor(known);
    inspectorLog.append({
      time_ms: Number(runtime.clock.wallNs() / 1000n) / 1000,
      actor: known.id,
      event: triggerText(triggerOf(type, taken[0]?.source)),
      data: presentable({ ...rest, actorId: undefined, input: undefined }, mask),
      from: isFirst ? "" : before.value,
      from_active: isFirst ? [] : before.active,
      transitions: taken.flatMap((transition) => transitionIds.get(transition) ?? []),
      ...state,
    });
    taken = [];
    if (state.status !== "active") ended();
  };
  const observe = (seen: InspectionEvent): void => {
    // The promises that a machine invokes are in its system too.
    if (seen.actorRef !== actor) return;
    if (seen.type === "@xstate.microstep") taken.push(...seen._transitions);
    if (seen.type === "@xstate.snapshot" && isMachineSnapshot(seen.snapshot)) {
      step(seen.snapshot, seen.event);
    }
  };
  return actor.system.inspect(observe).unsubscribe;
}

/** Records the runtime's statecharts, those that already run included, until it is stopped. */
export function recordActors(deps: RecorderDeps): () => void {
  const following = new Map<AnyActor, () => void>();
  const stopWatching = deps.runtime.registry?.watch((actor, name) => {
    following.set(
      actor,
      follow(actor, name, deps, () => following.delete(actor)),
    );
  });
  return () => {
    stopWatching?.();
    for (const stop of following.values()) stop();
    following.clear();
  };
}
