/** One Alert, opened: what happened, the plots around its time, its capture, and the robot's own data. */
import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Alert, AlertDetail } from "../../api.js";
import { useGet } from "../client.js";
import { bytes, dateTime, fixed } from "../format.js";
import { useRobot } from "../robot/detail.js";
import { Silences } from "../robot/silences.js";
import { go, linkTo } from "../route.js";
import { DownloadButton } from "../ui/download.js";
import { IconButton } from "../ui/icon.js";
import { Fact, Pending } from "../ui/parts.js";
import { AlertActions, StatusBadge, useHandling } from "./alert-actions.js";
import { AlertPlots } from "./alert-plots.js";
import { AlertWindow } from "./alert-window.js";

/** The time after an Alert, and its capture, come later than the Alert itself. */
const REFRESH_MS = 3000;

/** As `NOTE_LENGTH_MAX` on the server. */
const NOTE_LENGTH_MAX = 1000;

function Step(props: {
  label: string;
  ms: number | null;
  note: string | null;
}): JSX.Element | null {
  const { label, ms, note } = props;
  if (ms === null && note === null) return null;
  return (
    <Fact label={label}>
      {ms !== null && dateTime(ms)}
      {note !== null && <q class="note">{note}</q>}
    </Fact>
  );
}

function Facts({ alert }: { alert: Alert }): JSX.Element {
  const { robot_id, pos_x, pos_y } = alert;
  return (
    <dl class="facts">
      <Fact label="Robot">
        <a href={linkTo("robot", { id: robot_id })}>{robot_id}</a>
      </Fact>
      {alert.detail && <Fact label="Detail">{alert.detail}</Fact>}
      <Fact label="Severity">{alert.severity}</Fact>
      {pos_x !== null && (
        <Fact label="Position">
          x {fixed(pos_x, 2)} m, y {fixed(pos_y, 2)} m
        </Fact>
      )}
      <Fact label="Opened">{dateTime(alert.created_ms)}</Fact>
      <Step label="Acknowledged" ms={alert.acknowledged_ms} note={alert.acknowledged_note} />
      <Step label="Resolved" ms={alert.resolved_ms} note={alert.resolved_note} />
    </dl>
  );
}

function Capture({ capture, capturing }: Pick<AlertDetail, "capture" | "capturing">): JSX.Element {
  if (capturing)
    return (
      <p class="muted" role="status">
        Its capture is being made…
      </p>
    );
  if (!capture) return <p class="muted">This Alert has no capture on this computer.</p>;
  const { name, url } = capture;
  return (
    <div class="row file">
      <p class="wrap">
        <code>{name}</code>{" "}
        <span class="muted">
          {capture.bytes !== null && bytes(capture.bytes)}
          {url === null && " It is no longer on this computer."}
        </span>
      </p>
      {url !== null && <DownloadButton name={name} path={url} />}
    </div>
  );
}

/** It lies above the facts, which grow with each step, so that its buttons stay where they are. */
function Handle({ alert }: { alert: Alert }): JSX.Element {
  const handling = useHandling(alert);
  const [note, setNote] = useState("");
  return (
    <>
      {handling.status !== "resolved" && (
        <div class="alert-handle">
          <input
            class="field"
            aria-label="Note"
            placeholder="Note: what you found or did"
            maxLength={NOTE_LENGTH_MAX}
            disabled={handling.status === "resolving"}
            value={note}
            onInput={({ currentTarget }) => setNote(currentTarget.value)}
          />
          <AlertActions
            handling={handling}
            note={note.trim() || undefined}
            onAcknowledged={() => setNote("")}
          />
        </div>
      )}
      {handling.error && (
        <p class="toned bad" role="alert">
          {handling.error}
        </p>
      )}
    </>
  );
}

function Status({ alert }: { alert: Alert }): JSX.Element {
  return <StatusBadge status={useHandling(alert).status} />;
}

function Sections({ detail, nowMs }: { detail: AlertDetail; nowMs: number }): JSX.Element {
  const { robot_id, alert_type } = detail.alert;
  const { reply: robot, error, refresh } = useRobot(robot_id);
  return (
    <>
      <section>
        <h3>Capture</h3>
        <Capture capture={detail.capture} capturing={detail.capturing} />
      </section>
      {robot && robot.link !== "none" && (
        <AlertWindow detail={detail} robot={robot} nowMs={nowMs} />
      )}
      <section>
        <h3>Around that time</h3>
        <AlertPlots detail={detail} />
      </section>
      <section aria-label="Silences">
        <h3>Silences</h3>
        {robot ? (
          <Silences robot={robot} types={[alert_type]} nowMs={nowMs} onChange={refresh} />
        ) : (
          <Pending error={error} />
        )}
      </section>
    </>
  );
}

interface AlertSheetProps {
  readonly id: string;
  /** The Alert as the event stream has it, which is fresher than a reply. */
  readonly listed?: Alert;
  readonly nowMs: number;
}

export function AlertSheet({ id, listed, nowMs }: AlertSheetProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  // An old Alert leaves the stream when it is resolved, and only a new reply then has it.
  const { reply, error } = useGet<AlertDetail>(
    `/api/alerts/${encodeURIComponent(id)}`,
    REFRESH_MS,
    listed === undefined,
  );
  useEffect(() => dialog.current?.showModal(), []);
  const alert = listed ?? reply?.alert;
  return (
    <dialog
      class="sheet"
      ref={dialog}
      aria-labelledby="sheet-title"
      closedby="any"
      onClose={() => go({ alert: undefined, from: undefined, to: undefined })}
    >
      <header class="row">
        <h2 id="sheet-title" class="clip">
          {alert ? `${alert.robot_id} ${alert.alert_type}` : "Alert"}
        </h2>
        {alert && <Status alert={alert} />}
        <span class="push" />
        <IconButton icon="close" label="Close" onClick={() => dialog.current?.close()} />
      </header>
      {alert && (
        <section>
          <Handle alert={alert} />
          <Facts alert={alert} />
        </section>
      )}
      {reply ? <Sections detail={reply} nowMs={nowMs} /> : <Pending error={error} />}
    </dialog>
  );
}
