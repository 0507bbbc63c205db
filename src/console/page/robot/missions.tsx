import type { JSX } from "preact";
import type { Mission } from "../../api.js";
import { count, dateTime } from "../format.js";
import { Badge, Empty, Panel, type Tone } from "../ui/parts.js";

const TONES: Readonly<Record<string, Tone>> = {
  succeeded: "good",
  failed: "bad",
  aborted: "bad",
  intervention: "warn",
};

export function Missions({ missions }: { missions: readonly Mission[] }): JSX.Element {
  const ended = missions.filter(({ outcome }) => outcome !== "intervention");
  const succeeded = ended.filter(({ outcome }) => outcome === "succeeded");
  const note =
    ended.length > 0 ? `${count(succeeded.length)} of ${count(ended.length)} succeeded` : undefined;
  return (
    <Panel title="Missions" area="missions" note={note}>
      {missions.length === 0 && (
        <Empty>None is recorded. They come from a mission Measurement.</Empty>
      )}
      <ul>
        {missions.map(({ id, time_ms, outcome }) => (
          <li key={`${time_ms} ${outcome} ${id}`} class="item row mission">
            <span>{dateTime(time_ms)}</span>
            <span class="push" />
            <Badge tone={TONES[outcome] ?? "quiet"}>{outcome}</Badge>
            {id !== null && <code class="muted whole-line">{id}</code>}
          </li>
        ))}
      </ul>
    </Panel>
  );
}
