import { secondsBetween } from "./messages.js";

/** A float32 has about seven digits; the rest would be noise such as 62.00000047. */
export function roundFloat32(value: number): number {
  return Number(value.toPrecision(7));
}

/** Whole millionths add up without the error that would make 100 points fall short of a cycle. */
const STEPS_PER_POINT = 1e6;

interface Session {
  readonly id: number;
  readonly started: bigint;
  readonly percentage: number | undefined;
}

/** Follows one pack's charging sessions and wear. */
export class ChargeHistory {
  #percentage: number | undefined;
  #drainedSteps = 0;
  #drainedStepsAtUndock = 0;
  #sessions = 0;
  #open: Session | undefined;

  /** Every 100 points that the pack has lost, in however many discharges. */
  get completedCycles(): number {
    return Math.floor(this.#drainedSteps / (100 * STEPS_PER_POINT));
  }

  get sessionId(): number | undefined {
    return this.#open?.id;
  }

  /** Gives the event when a session starts or ends. An unknown status changes neither. */
  note(time: bigint, status: string, percentage: number | undefined): object | undefined {
    if (percentage !== undefined) {
      const drop = (this.#percentage ?? percentage) - percentage;
      if (drop > 0) this.#drainedSteps += Math.round(drop * STEPS_PER_POINT);
      this.#percentage = percentage;
    }
    if (status === "charging") return this.#open ? undefined : this.#start(time);
    return this.#open && status !== "unknown" ? this.#end(this.#open, time) : undefined;
  }

  #start(time: bigint): object {
    this.#open = { id: ++this.#sessions, started: time, percentage: this.#percentage };
    return {
      event: "charge_session_start",
      session_id: this.#open.id,
      percentage: this.#percentage,
      discharge_depth_percent: (this.#drainedSteps - this.#drainedStepsAtUndock) / STEPS_PER_POINT,
    };
  }

  #end(session: Session, time: bigint): object {
    this.#open = undefined;
    this.#drainedStepsAtUndock = this.#drainedSteps;
    const [from, to] = [session.percentage, this.#percentage];
    return {
      event: "charge_session_end",
      session_id: session.id,
      duration_sec: Math.max(0, secondsBetween(session.started, time)),
      start_percentage: from,
      end_percentage: to,
      charged_percent: from === undefined || to === undefined ? undefined : roundFloat32(to - from),
    };
  }
}
