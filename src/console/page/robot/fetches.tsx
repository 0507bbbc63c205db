/** A robot's fetches. On the robot's own console they are exports, which have the same form. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Export, Fetch, RobotDetail } from "../../api.js";
import { post, useAction, useGet } from "../client.js";
import { bytes, count, period, plural } from "../format.js";
import { queryOf } from "../route.js";
import { DownloadButton } from "../ui/download.js";
import { Badge, type Tone } from "../ui/parts.js";
import type { TimeRange } from "../ui/time-range.js";

const REFRESH_MS = 1000;

type Kind = "fetches" | "exports";

export interface Fetches {
  readonly kind: Kind;
  readonly verb: "Fetch" | "Export";
  /** Newest first. */
  readonly list: readonly (Fetch | Export)[] | undefined;
  readonly error?: string | undefined;
  /** Without `topics`, all. */
  start(range: TimeRange, topics?: readonly string[]): Promise<void>;
  cancel(id: number): Promise<void>;
}

export function useFetches({ id: robot_id, link }: RobotDetail): Fetches {
  const kind = link === "own" ? "exports" : "fetches";
  const [version, setVersion] = useState(0);
  const path = `/api/${kind}${queryOf({ robot: robot_id })}`;
  const { reply, error } = useGet<Record<Kind, Fetch[]>>(path, REFRESH_MS, version);
  const refresh = (): void => setVersion((last) => last + 1);
  return {
    kind,
    verb: link === "own" ? "Export" : "Fetch",
    list: reply?.[kind],
    error,
    async start(range, topics) {
      // A robot that has just booted into 1970 has no earlier time.
      const [start, end] = range.map((ms) => new Date(Math.max(0, ms)).toISOString());
      await post(`/api/${kind}`, { robot_id, start, end, topics }).then(refresh);
    },
    cancel: (id) => post(`/api/${kind}/${id}/cancel`).then(refresh),
  };
}

export function rangeOf({ start, end }: Fetch): TimeRange {
  return [Date.parse(start), Date.parse(end)];
}

const TONES: Readonly<Record<Fetch["state"], Tone>> = {
  waiting: "warn",
  preparing: "accent",
  sending: "accent",
  done: "good",
  failed: "bad",
  cancelled: "quiet",
};

function shareOf(fetch: Fetch | Export): number {
  return "share" in fetch ? fetch.share : fetch.received_bytes / (fetch.bytes || 1);
}

function summaryOf(fetch: Fetch | Export): string {
  const { state, contents, received_bytes, topics } = fetch;
  const size = bytes(fetch.bytes ?? 0);
  if (state === "waiting") return "It goes on when the robot has a link.";
  if (state === "sending") return `${bytes(received_bytes)} of ${size}`;
  if (state === "preparing")
    return "share" in fetch
      ? `${count(100 * fetch.share)}% written`
      : "The robot is writing the file.";
  if (!contents || state !== "done") return topics ? topics.join(", ") : "All topics";
  const held = `${plural(contents.messages, "message")} of ${plural(contents.topics.length, "topic")}`;
  return `${held} · ${fetch.path === null ? "the file has been removed" : size}`;
}

function FetchItem({ fetch, fetches }: { fetch: Fetch | Export; fetches: Fetches }): JSX.Element {
  const { id, robot_id, state, start, contents, finished_at } = fetch;
  const action = useAction();
  const title = period(...rangeOf(fetch));
  const lacks = state === "done" ? (contents?.missing ?? []) : [];
  const error = action.error ?? fetch.error;
  return (
    <li class="item fetch">
      <span class="row">
        <strong class="clip" title={title}>
          {title}
        </strong>
        <span class="push" />
        <Badge tone={lacks.length > 0 ? "warn" : TONES[state]}>
          {lacks.length > 0 ? "partial" : state}
        </Badge>
      </span>
      {finished_at === null && <progress aria-label={title} max={1} value={shareOf(fetch)} />}
      <span class="row file">
        <span class="muted wrap">{summaryOf(fetch)}</span>
        {finished_at === null && (
          <button
            type="button"
            class="button"
            aria-disabled={action.busy}
            onClick={() => action.run(() => fetches.cancel(id))}
          >
            Cancel
          </button>
        )}
        {fetch.path !== null && (
          <DownloadButton
            name={`${robot_id}-${start.slice(0, 19).replaceAll(":", "")}Z.mcap`}
            path={`/api/${fetches.kind}/${id}/file`}
          />
        )}
      </span>
      {lacks.length > 0 && (
        <span class="toned warn wrap">
          Not all is there: {lacks.map(({ message }) => message).join("; ")}.
        </span>
      )}
      {error && <span class="toned bad wrap">{error}</span>}
    </li>
  );
}

export function FetchList(props: { fetches: Fetches; shown: readonly Fetch[] }): JSX.Element {
  return (
    <ul class="items">
      {props.shown.map((fetch) => (
        <FetchItem key={fetch.id} fetch={fetch} fetches={props.fetches} />
      ))}
    </ul>
  );
}
