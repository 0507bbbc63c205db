/** Both ends of the channel between the engine and a `dc-engine` command that it runs. */
import { createRequire } from "node:module";
import { join } from "node:path";
import { errorOf, type PortableError, portableError } from "../../support/errors.js";
import type { Logger, LogLevel } from "../../support/logger.js";
import type { Runtime } from "../runtime.js";
import { SupervisedProcess } from "./supervised.js";

/** From the package's root, since this module also lies in the CLI's bundle. */
const CLI = join(
  createRequire(import.meta.url).resolve("dc-engine/package.json"),
  "../dist/cli/main.js",
);

/** A program that merely forks the CLI has a channel too, so a supervisor says that it is one. */
const SUPERVISED_FLAG = "--supervised";

type Level = Exclude<LogLevel, "silent">;
/** `briefing` is the name of `childConfig` in messages. A parent may be of an older release. */
type ToChild = "beat" | { readonly briefing: unknown };
type ToParent =
  | "beat"
  | "briefing"
  | "ready"
  | "done"
  | { readonly log: readonly [Level, object, string] }
  | { readonly failure: PortableError };

/** What a child has told of itself. */
interface Said {
  ready: boolean;
  /** The child has ended on purpose. */
  done: boolean;
  failure?: Error;
}

interface OwnChildPlan {
  readonly name: string;
  readonly args: readonly string[];
  readonly silenceMs: number;
  /** What the child gets from `childConfig()`. It is kept off the command line, which is public. */
  readonly childConfig?: unknown;
  /** True ends the supervision. */
  exited(exit: Readonly<Said> & { cause: string; code: number | null }): boolean;
}

export function superviseOwnChild(plan: OwnChildPlan, runtime: Runtime): SupervisedProcess {
  const { name, silenceMs, childConfig } = plan;
  const ignore = (): void => undefined;
  let said: Said = { ready: false, done: false };
  return new SupervisedProcess(
    {
      name,
      silenceMs,
      command: process.execPath,
      ipc: true,
      args: [CLI, plan.args[0] ?? "", SUPERVISED_FLAG, ...plan.args.slice(1)],
      probe: (child) => child.connected && child.send("beat" satisfies ToChild, ignore),
      spawned(child, answered): void {
        said = { ready: false, done: false };
        child.on("message", (message: ToParent) => {
          if (message === "beat") answered();
          else if (message === "briefing")
            child.send({ briefing: childConfig } satisfies ToChild, ignore);
          else if (message === "ready" || message === "done") said[message] = true;
          else if ("failure" in message) said.failure = errorOf(message.failure);
          else runtime.log[message.log[0]](message.log[1], message.log[2]);
        });
      },
      exited(cause, code): boolean {
        // The CLI ends like this when its output, which is ours too, has lost its reader.
        if (code === 0 && !said.done) runtime.outputGone?.();
        return plan.exited({ ...said, cause, code });
      },
    },
    runtime,
  );
}

function tell(message: ToParent): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, undefined, undefined, resolve));
}

function loggerWith(bound: object): Logger {
  const at = (level: Level) => (fields: object, message: string) =>
    // A plugin's fields may hold what cannot be cloned, such as a client with its functions.
    void tell({ log: [level, { ...bound, ...fields }, message] }).catch(() =>
      tell({ log: [level, {}, String(message)] }),
    );
  const child = (fields: object): Logger => loggerWith({ ...bound, ...fields });
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error"), child };
}

interface Parent {
  /** Logs through the parent's logger. */
  readonly log: Logger;
  childConfig(): Promise<unknown>;
  /** Says that the start has succeeded. */
  ready(): void;
  failed(error: unknown): Promise<unknown>;
  /** Says that the coming exit is meant, and lets it come. */
  done(): Promise<void>;
}

/** For the child: answers heartbeats, and ends the process when the parent has gone. */
export function followParent(): Parent {
  const orphaned = (): never => process.exit(1);
  if (!process.connected) orphaned();
  process.on("disconnect", orphaned);
  process.on("message", (message: ToChild) => message === "beat" && tell("beat"));
  void tell("beat");
  return {
    log: loggerWith({}),
    childConfig: () =>
      new Promise((resolve) => {
        process.on(
          "message",
          (message: ToChild) => message !== "beat" && resolve(message.briefing),
        );
        void tell("briefing");
      }),
    ready: () => void tell("ready"),
    failed: (error) => tell({ failure: portableError(error) }),
    async done(): Promise<void> {
      await tell("done");
      process.channel?.unref();
    },
  };
}
