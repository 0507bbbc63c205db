import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { type Actor, toPromise } from "xstate";
import { BEAT_MS, type SupervisionInput, supervisionMachine } from "../../machines/supervision.js";
import { within, withTimeout } from "../../support/deadline.js";
import { messageOf } from "../../support/errors.js";
import type { Runtime } from "../runtime.js";
import { spawn as spawnActor } from "../spawn.js";

/** How long past the deadline a child may take to write its last checkpoint. */
const GRACE_MS = 2000;

interface ProcessPlan {
  /** For the log, such as "the Shipper". */
  readonly name: string;
  readonly command: string;
  readonly args: readonly string[];
  /** Whether it is a Node process of ours, with a channel for messages. */
  readonly ipc?: boolean;
  readonly silenceMs: number;
  /** Calls `answered` if the child is well. */
  probe(child: ChildProcess, answered: () => void): void;
  /** Called for each new process. */
  spawned?(child: ChildProcess, answered: () => void): void;
  /** Called at each exit. True says that it meant to end, and is not to be started again. */
  exited(cause: string, code: number | null): boolean;
}

let deathSignal: readonly string[] | undefined;

/** Has the kernel kill the child when this process dies, even if the child is hung. */
function deathSignalPrefix(): readonly string[] {
  const prefix = ["setpriv", "--pdeathsig", "KILL", "--"];
  deathSignal ??= spawnSync("setpriv", [...prefix.slice(1), "true"]).status === 0 ? prefix : [];
  return deathSignal;
}

/** A child process under the supervision machine. */
export class SupervisedProcess {
  /** Resolves when it has ended for good. */
  readonly ended: Promise<unknown>;
  readonly #actor: Actor<typeof supervisionMachine>;
  readonly #runtime: Runtime;
  #child: ChildProcess | undefined;

  constructor(plan: ProcessPlan, runtime: Runtime) {
    const { log, random } = runtime;
    const { name } = plan;
    const answered = (): void => this.#send({ type: "answered" });
    if (deathSignalPrefix().length === 0) {
      log.warn({}, `without setpriv (util-linux), ${name} may outlive a killed engine`);
    }
    const input: SupervisionInput = {
      spawn: () => this.#spawn(plan, answered),
      probe: () => this.#child && plan.probe(this.#child, answered),
      kill: (signal) => this.#child?.kill(signal),
      report(news, cause): void {
        if (news === "exited") log.warn({}, `${name} has ended (${cause}); starting it again`);
        else if (news === "hung") log.error({}, `${name} is hung (${cause}); killing it`);
        else log.error({}, `${name} is in a crash loop (${cause}); starting it again, less often`);
      },
      silentBeatsMax: Math.ceil(plan.silenceMs / BEAT_MS),
      random: random.fraction,
    };
    this.#runtime = runtime;
    this.#actor = spawnActor(
      supervisionMachine,
      { name: `supervision of ${name}`, input },
      runtime,
    ).actor;
    this.ended = toPromise(this.#actor);
  }

  /** Does nothing between two runs. */
  signal(signal: NodeJS.Signals): void {
    this.#child?.kill(signal);
  }

  /** SIGTERM now, and SIGKILL soon after the deadline. */
  async stop(deadline: AbortSignal): Promise<void> {
    const { clock } = this.#runtime;
    const ended = this.ended.then(() => true);
    this.#send({ type: "stop" });
    const isInTime =
      (await within(deadline, ended)) || (await withTimeout(clock, GRACE_MS, () => ended));
    if (!isInTime) this.#send({ type: "kill" });
    await ended;
  }

  #send(event: Parameters<Actor<typeof supervisionMachine>["send"]>[0]): void {
    if (this.#actor.getSnapshot().status === "active") this.#actor.send(event);
  }

  #spawn(plan: ProcessPlan, answered: () => void): void {
    const [command = "", ...args] = [...deathSignalPrefix(), plan.command, ...plan.args];
    const exited = (cause: string, code: number | null): void => {
      this.#child = undefined;
      this.#send({ type: "exited", cause, final: plan.exited(cause, code) });
    };
    let child: ChildProcess;
    try {
      // In a group of its own, so that Ctrl-C reaches the parent alone, which stops things in order.
      child = spawn(command, args, {
        stdio: ["ignore", "inherit", "inherit", ...(plan.ipc ? (["ipc"] as const) : [])],
        serialization: "advanced",
        detached: true,
      });
    } catch (error) {
      // Node throws some failures, such as ENOMEM, and emits the others.
      queueMicrotask(() => exited(messageOf(error), null));
      return;
    }
    let failure: string | undefined;
    this.#child = child;
    child.on("error", (error) => {
      if (child.pid === undefined) failure = messageOf(error);
    });
    child.on("close", (code, signal) => exited(failure ?? signal ?? `exit status ${code}`, code));
    plan.spawned?.(child, answered);
  }
}
