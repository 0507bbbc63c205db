/** A robot's Silences, and the form that starts one. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RobotDetail, Silence, SilenceBody } from "../../api.js";
import { post, useAction } from "../client.js";
import { dateTime, duration } from "../format.js";

const HOUR_MS = 3_600_000;

const DURATIONS: readonly (readonly [ms: number, text: string])[] = [
  [HOUR_MS / 4, "15 min"],
  [HOUR_MS, "1 h"],
  [4 * HOUR_MS, "4 h"],
  [24 * HOUR_MS, "1 d"],
  [168 * HOUR_MS, "7 d"],
];

/** As `NOTE_LENGTH_MAX` on the server. */
const REASON_LENGTH_MAX = 1000;

interface SilencesProps {
  readonly robot: RobotDetail;
  /** The Alert types that a Silence can be limited to. */
  readonly types: readonly string[];
  readonly nowMs: number;
  onChange(): void;
}

function SilenceItem(
  props: Pick<SilencesProps, "nowMs" | "onChange"> & { silence: Silence },
): JSX.Element {
  const { id, alert_type, reason, ends_at } = props.silence;
  const { busy, error, run } = useAction();
  const endMs = Date.parse(ends_at);
  return (
    <li class="item row file">
      <p class="wrap">
        <strong>{alert_type ?? "Every Alert"}</strong>{" "}
        <span class="muted" title={`${duration(endMs - props.nowMs)} left`}>
          until {dateTime(endMs)}
        </span>
        {reason && <q class="note">{reason}</q>}
      </p>
      <button
        type="button"
        class="button"
        aria-disabled={busy}
        onClick={() => run(() => post(`/api/silences/${id}/end`).then(props.onChange))}
      >
        End
      </button>
      {error && (
        <p class="toned bad whole-line" role="alert">
          {error}
        </p>
      )}
    </li>
  );
}

export function Silences({ robot, types, nowMs, onChange }: SilencesProps): JSX.Element {
  const { busy, error, run } = useAction();
  const [type, setType] = useState("");
  const [durationMs, setDurationMs] = useState(HOUR_MS);
  const [reason, setReason] = useState("");
  const submit = (event: Event): void => {
    event.preventDefault();
    const body: SilenceBody = {
      robot_id: robot.id,
      duration_ms: durationMs,
      alert_type: type || undefined,
      reason: reason.trim() || undefined,
    };
    run(async () => {
      await post("/api/silences", body);
      setReason("");
      onChange();
    });
  };
  return (
    <>
      {robot.silences.length > 0 && (
        <ul class="items">
          {robot.silences.map((silence) => (
            <SilenceItem key={silence.id} silence={silence} nowMs={nowMs} onChange={onChange} />
          ))}
        </ul>
      )}
      <form class="silence-form" onSubmit={submit}>
        <select
          class="field"
          aria-label="Alerts to silence"
          value={type}
          onChange={({ currentTarget }) => setType(currentTarget.value)}
        >
          <option value="">Every Alert</option>
          {[...new Set([...types, type])].filter(Boolean).map((one) => (
            <option key={one}>{one}</option>
          ))}
        </select>
        <select
          class="field"
          aria-label="For how long"
          value={durationMs}
          onChange={({ currentTarget }) => setDurationMs(Number(currentTarget.value))}
        >
          {DURATIONS.map(([ms, text]) => (
            <option key={ms} value={ms}>{`for ${text}`}</option>
          ))}
        </select>
        <input
          class="field"
          aria-label="Reason"
          placeholder="Reason"
          size={6}
          maxLength={REASON_LENGTH_MAX}
          value={reason}
          onInput={({ currentTarget }) => setReason(currentTarget.value)}
        />
        <button type="submit" class="button" aria-disabled={busy}>
          Silence
        </button>
        {error && (
          <p class="toned bad whole-line" role="alert">
            {error}
          </p>
        )}
        <p class="muted whole-line">
          New Alerts are still recorded, and page nobody
          {robot.uplinks.length > 0 ? " from here. The server needs a Silence of its own." : "."}
        </p>
      </form>
    </>
  );
}
