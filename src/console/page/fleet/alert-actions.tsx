/** Acknowledge and Resolve. Each keeps its place and its size in every state of its Alert. */
import type { JSX } from "preact";
import type { Alert } from "../../api.js";
import { post, useAction } from "../client.js";
import { IconButton } from "../ui/icon.js";
import { Badge, Notice } from "../ui/parts.js";
import { dropResolve, resolveSoon, UNDO_MS, useResolving } from "./resolving.js";
import { ALERT_TONES } from "./standing.js";

/** What the operator is doing to one Alert. */
export interface Handling {
  /** It runs ahead of the event stream. */
  readonly status: Alert["status"] | "resolving";
  readonly busy: boolean;
  readonly error: string | undefined;
  acknowledge(note?: string, done?: () => void): void;
  resolve(note?: string): void;
  undo(): void;
}

export function useHandling(alert: Alert): Handling {
  const { busy, error, run } = useAction();
  const resolving = useResolving().get(alert.id);
  const state = resolving?.state;
  const isResolving = state === "waiting" || state === "sending";
  const hasEnded = state === "sent" || alert.status === "resolved";
  return {
    status: hasEnded ? "resolved" : isResolving ? "resolving" : alert.status,
    busy: busy || state === "sending",
    error: resolving?.state === "failed" ? `Not resolved: ${resolving.error.message}` : error,
    acknowledge(note, done) {
      dropResolve(alert.id);
      run(() => post(`/api/alerts/${encodeURIComponent(alert.id)}/ack`, { note }).then(done));
    },
    resolve: (note) => resolveSoon(alert, note),
    undo: () => dropResolve(alert.id),
  };
}

export function StatusBadge({ status }: Pick<Handling, "status">): JSX.Element {
  return <Badge tone={status === "resolving" ? "accent" : ALERT_TONES[status]}>{status}</Badge>;
}

interface AlertActionsProps {
  readonly handling: Handling;
  readonly note?: string | undefined;
  /** The row has only just come to its place, so a press was meant for another. */
  readonly hasMoved?: boolean;
  onAcknowledged?(): void;
}

export function AlertActions(props: AlertActionsProps): JSX.Element {
  const { handling, note, hasMoved, onAcknowledged } = props;
  const { status, busy } = handling;
  const button = (text: string, isPossible: boolean, press: () => void): JSX.Element => {
    const isEnabled = isPossible && !busy && !hasMoved;
    return (
      <button
        type="button"
        class={`button ${text === "Undo" ? "undo" : ""} ${isPossible && hasMoved ? "moved" : ""}`}
        style={{ "--undo": `${UNDO_MS}ms` }}
        aria-disabled={!isEnabled}
        // The second half of a double click on Resolve would land on Undo.
        onClick={({ detail }) => isEnabled && detail < 2 && press()}
      >
        {text}
      </button>
    );
  };
  return (
    <div class="alert-actions">
      {button("Acknowledge", status === "open", () => handling.acknowledge(note, onAcknowledged))}
      {status === "resolving"
        ? button("Undo", true, handling.undo)
        : button("Resolve", status !== "resolved", () => handling.resolve(note))}
    </div>
  );
}

/** For a view that does not list the Alert. `except` is a robot whose Alerts it does list. */
export function FailedResolves({ except }: { except: string | undefined }): JSX.Element {
  const notices = [...useResolving().values()].map((resolving) => {
    const { id, robot_id, alert_type } = resolving.alert;
    if (resolving.state !== "failed" || robot_id === except) return null;
    return (
      <Notice key={id} tone="bad">
        <span class="row">
          {robot_id} {alert_type} was not resolved: {resolving.error.message}
          <span class="push" />
          <IconButton icon="close" label="Dismiss" onClick={() => dropResolve(id)} />
        </span>
      </Notice>
    );
  });
  return <>{notices}</>;
}
