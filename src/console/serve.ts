import type { Observable } from "rxjs";
import { serveReadyHttp } from "../actors/ready-http.js";
import type { Runtime } from "../actors/runtime.js";
import type { Supervisor } from "../actors/supervisor.js";
import type { ConsoleSettings } from "../config/console.js";
import type { Config } from "../config/model.js";
import type { RoutedRecord } from "../record/routed.js";

/** The running engine, as the console sees it. */
export interface ConsoleSubject {
  readonly config: Config;
  readonly supervisor: Supervisor;
  readonly tap: Observable<readonly RoutedRecord[]>;
}

export interface EngineConsole {
  /** The runtime that the engine is to use, so that the console sees its actors. */
  readonly runtime: Runtime;
  /** Where it listens, once it does. */
  readonly url?: string;
  /** Resolves to its stop. */
  serve(subject: ConsoleSubject): Promise<() => Promise<void>>;
}

export function createConsole(settings: ConsoleSettings, runtime: Runtime): EngineConsole {
  return {
    runtime,
    serve: ({ supervisor }) => serveReadyHttp(settings.listen, () => supervisor.readiness()),
  };
}
