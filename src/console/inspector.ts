import { gatherActors } from "../actors/inspector/gather.js";
import { InspectorLog } from "../actors/inspector/inspector-log.js";
import { recordActors } from "../actors/inspector/recorder.js";
import type { Runtime } from "../actors/runtime.js";
import type { Mask } from "../support/redact.js";
import { KeptTimeline } from "./kept-timeline.js";

export interface InspectorDeps {
  readonly dataDir: string;
  readonly runtime: Runtime;
  readonly mask: Mask;
  /** Whether this process's engine has the data folder. Absent where it runs none. */
  ownsFolder?(): boolean;
}

/** The timeline of the folder's earlier runs, and then of this process and the folder's others. */
export class ActorsView {
  readonly log = new InspectorLog();
  readonly #deps: InspectorDeps;
  readonly #kept: KeptTimeline;

  private constructor(deps: InspectorDeps) {
    this.#deps = deps;
    this.#kept = new KeptTimeline(deps.dataDir, this.log, deps.runtime);
  }

  static async open(deps: InspectorDeps): Promise<ActorsView> {
    const view = new ActorsView(deps);
    await view.#kept.restore();
    return view;
  }

  /** Records from now until the signal. */
  async record(signal: AbortSignal): Promise<void> {
    const { dataDir, runtime, mask, ownsFolder } = this.#deps;
    const inspectorLog = this.log;
    const stopRecording = recordActors({ process: "engine", inspectorLog, mask, runtime });
    await Promise.all([
      gatherActors({ dataDir, inspectorLog, clock: runtime.clock, signal }),
      ownsFolder && this.#kept.keep(ownsFolder, signal),
    ]).finally(stopRecording);
  }
}
