/** What the statecharts share: steps that they invoke, and children that come and go. */
import {
  type AnyActorLogic,
  type AnyEventObject,
  enqueueActions,
  fromPromise,
  stopChild,
} from "xstate";

export type Step = (signal: AbortSignal) => unknown;

/**
 * Runs the function that it is given. A chart lists it under the name of each of its steps, which
 * is what the inspector shows. It starts after the transition, so that it can spawn a child.
 */
export const step = fromPromise<void, { readonly run: Step | undefined }>(
  async ({ input, signal }) => {
    await Promise.resolve().then(() => input.run?.(signal));
  },
);

/** Like `step`, for a step whose result chooses the next state. The inspector shows the result. */
export const stepWithResult = fromPromise<unknown, { readonly run: Step }>(({ input, signal }) =>
  Promise.resolve().then(() => input.run(signal)),
);

export interface SpawnEvent {
  readonly type: "spawn";
  readonly id: string;
  readonly logic: AnyActorLogic;
  readonly input: unknown;
}

const spawnChild = enqueueActions(({ enqueue, event }) => {
  const { logic, id, input } = event as SpawnEvent;
  enqueue.spawnChild(logic, { id, input } as never);
});

/** For the root of a chart that has children. XState keeps an ended child until it is stopped. */
export const CHILD_TRANSITIONS = {
  spawn: { actions: spawnChild },
  "xstate.done.actor.*": { actions: stopChild(({ event }) => (event as AnyEventObject).actorId) },
} as object;
