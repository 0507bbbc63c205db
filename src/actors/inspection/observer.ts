import { ConfigError } from "../../record/errors.js";
import type { Runtime } from "../runtime.js";

function checked(observer: unknown): Runtime["inspect"] {
  const next = (observer as { next?: unknown } | null)?.next ?? observer;
  if (observer === undefined || typeof next === "function") return observer as Runtime["inspect"];
  throw new ConfigError("inspect: it is an XState observer: a function, or an object with next");
}

/** `inspect` can stand among a configuration's keys, though it is none of them. */
export function takeObserver(
  config: unknown,
  option: unknown,
): { readonly keys: unknown; readonly observer: Runtime["inspect"] } {
  if (typeof config !== "object" || config === null || !("inspect" in config)) {
    return { keys: config, observer: checked(option) };
  }
  const { inspect, ...keys } = config;
  return { keys, observer: checked(option ?? inspect) };
}
