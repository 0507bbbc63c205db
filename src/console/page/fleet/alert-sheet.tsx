/** One Alert, opened: what happened, the plots around its time, and its capture. */
import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Alert, AlertDetail } from "../../api.js";
import { download, useAction, useGet } from "../client.js";
import { bytes, dateTime, fixed } from "../format.js";
import { go } from "../route.js";
import { Icon, IconButton } from "../ui/icon.js";
import { Badge, Fact, Pending } from "../ui/parts.js";
import { AlertPlots } from "./alert-plots.js";
import { AlertActions } from "./alerts.js";
import { ALERT_TONES } from "./standing.js";

/** The time after an Alert, and its capture, come later than the Alert itself. */
const REFRESH_MS = 3000;

function Facts({ alert }: { alert: Alert }): JSX.Element {
  const { acknowledged_ms, resolved_ms, pos_x, pos_y } = alert;
  return (
    <dl class="facts">
      {alert.detail && <Fact label="Detail">{alert.detail}</Fact>}
      <Fact label="Severity">{alert.severity}</Fact>
      {pos_x !== null && (
        <Fact label="Position">
          x {fixed(pos_x, 2)} m, y {fixed(pos_y, 2)} m
        </Fact>
      )}
      <Fact label="Opened">{dateTime(alert.created_ms)}</Fact>
      {acknowledged_ms !== null && <Fact label="Acknowledged">{dateTime(acknowledged_ms)}</Fact>}
      {resolved_ms !== null && <Fact label="Resolved">{dateTime(resolved_ms)}</Fact>}
    </dl>
  );
}

function Capture({ capture }: Pick<AlertDetail, "capture">): JSX.Element {
  const { busy, error, run } = useAction();
  if (!capture) return <p class="muted">This Alert has no capture.</p>;
  const { name, url } = capture;
  return (
    <>
      <div class="row">
        <p class="wrap">
          <code>{name}</code>{" "}
          <span class="muted">
            {capture.bytes !== null && bytes(capture.bytes)}
            {url === null && " It is no longer on this computer."}
          </span>
        </p>
        {url !== null && (
          <button
            type="button"
            class="button push"
            aria-disabled={busy}
            onClick={() => run(() => download(name, url))}
          >
            <Icon name="save" />
            Download
          </button>
        )}
      </div>
      {error && <p class="toned bad">{error}</p>}
    </>
  );
}

/** `listed` is the Alert as the event stream has it, which is fresher than a reply. */
export function AlertSheet({ id, listed }: { id: string; listed?: Alert }): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const { reply, error } = useGet<AlertDetail>(`/api/alerts/${encodeURIComponent(id)}`, REFRESH_MS);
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
        {alert && <Badge tone={ALERT_TONES[alert.status]}>{alert.status}</Badge>}
        <span class="push" />
        <IconButton icon="close" label="Close" onClick={() => dialog.current?.close()} />
      </header>
      {alert && (
        <section>
          <Facts alert={alert} />
          <AlertActions alert={alert} />
        </section>
      )}
      {reply ? (
        <>
          <section>
            <h3>Capture</h3>
            <Capture capture={reply.capture} />
          </section>
          <section>
            <h3>Around that time</h3>
            <AlertPlots detail={reply} />
          </section>
        </>
      ) : (
        <Pending error={error} />
      )}
    </dialog>
  );
}
