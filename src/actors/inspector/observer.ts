import type { InspectionEvent } from "xstate";
import { ConfigError, messageOf } from "../../support/errors.js";
import type { Runtime } from "../runtime.js";

type Warn = (message: string) => void;

/** XState calls it in the middle of a transition, where a throw would end that statechart. */
function harmless(observer: unknown, warn: Warn): Runtime["inspect"] {
  if (observer === undefined) return undefined;
  const next = (observer as { next?: unknown } | null)?.next ?? observer;
  if (typeof next !== "function") {
    throw new ConfigError("inspect: it is an XState observer: a function, or an object with next");
  }
  let hasFailed = false;
  return (event: InspectionEvent): void => {
    try {
      next.call(observer, event);
    } catch (error) {
      if (!hasFailed) warn(`the inspect observer threw, which is ignored: ${messageOf(error)}`);
      hasFailed = true;
    }
  };
}

/** `inspect` can stand among a configuration's keys, though it is none of them. */
export function takeObserver(
  config: unknown,
  option: unknown,
  warn: Warn,
): { readonly keys: unknown; readonly observer: Runtime["inspect"] } {
  if (typeof config !== "object" || config === null || !("inspect" in config)) {
    return { keys: config, observer: harmless(option, warn) };
  }
  const { inspect, ...keys } = config;
  return { keys, observer: harmless(option ?? inspect, warn) };
}
