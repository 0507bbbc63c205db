/** A robot's health in figures, and its link. */
import type { JSX } from "preact";
import type { RobotDetail } from "../../api.js";
import { ago, bytes, count, dateTime, duration, fixed, NONE } from "../format.js";
import { Badge, Empty, Fact, Figure, Notice, Panel, type Tone } from "../ui/parts.js";

/** A backlog that is older than this is behind, and a clock that is further off is wrong. */
const BEHIND_S = 30;
const CLOCK_OFF_S = 2;

const STATES: Readonly<Record<RobotDetail["link"], readonly [Tone, string]>> = {
  up: ["good", "up"],
  down: ["bad", "down"],
  own: ["quiet", "this computer"],
  none: ["quiet", "none"],
};

function offsetText(seconds: number): string {
  if (Math.abs(seconds) >= 120)
    return `${seconds > 0 ? "+" : "-"}${duration(1000 * Math.abs(seconds))}`;
  return `${seconds >= 0.005 ? "+" : ""}${fixed(seconds, 2)} s`;
}

export function HealthFigures({
  robot: { health, report, link },
}: {
  robot: RobotDetail;
}): JSX.Element | null {
  if (!health) return null;
  const { backlog, lost, disk_free_bytes: free, version } = health;
  const ageS = backlog > 0 ? (report?.backlog.age_s ?? 0) : 0;
  const offsetS = report?.clock_offset_s ?? null;
  return (
    <dl class={link === "down" ? "figures outdated" : "figures"}>
      <Figure
        label="Backlog"
        value={count(backlog)}
        note={ageS > 0 ? `oldest ${duration(1000 * ageS)}` : undefined}
        tone={ageS > BEHIND_S ? "warn" : undefined}
      />
      <Figure label="Records lost" value={count(lost)} tone={lost > 0 ? "bad" : undefined} />
      <Figure label="Disk free" value={free === null ? NONE : bytes(free)} />
      <Figure label="Version" value={version} />
      {report && <Figure label="Uptime" value={duration(1000 * report.uptime_s)} />}
      {report && (
        <Figure
          label="Clock offset"
          value={offsetS === null ? NONE : offsetText(offsetS)}
          tone={Math.abs(offsetS ?? 0) > CLOCK_OFF_S ? "warn" : undefined}
        />
      )}
    </dl>
  );
}

export function LinkPanel({ robot, nowMs }: { robot: RobotDetail; nowMs: number }): JSX.Element {
  const { link, token, report, uplinks, health } = robot;
  const [tone, text] = STATES[link];
  const reportedMs = report && Date.parse(report.received_at);
  const losses = Object.entries(health?.losses ?? {}).filter(([, records]) => records > 0);
  const hasFacts = token || report || uplinks.length + losses.length > 0;
  return (
    <Panel title="Link" area="link" tools={<Badge tone={tone}>{text}</Badge>}>
      {link === "down" && reportedMs !== null && (
        <Notice tone="warn">
          The health is that of its last report, {ago(nowMs - reportedMs)}.
        </Notice>
      )}
      {report && report.machines > 1 && (
        <Notice tone="bad">{report.machines} machines send as this robot.</Notice>
      )}
      {!hasFacts && (
        <Empty>
          {link === "own"
            ? "Its history is in this data folder, so it needs no link."
            : "It reports no health: no dc-engine of its own has linked to this one."}
        </Empty>
      )}
      {hasFacts && (
        <dl class="facts">
          {report && reportedMs !== null && (
            <>
              <Fact label="Last report">
                <span title={dateTime(reportedMs)}>{ago(nowMs - reportedMs)}</span>
                <span class="muted"> · every {report.interval_s} s</span>
              </Fact>
              <Fact label="Address">{report.address}</Fact>
            </>
          )}
          {link !== "own" && (
            <Fact label="Token">
              <span class={token === "revoked" ? "toned bad" : undefined}>{token ?? "none"}</span>
            </Fact>
          )}
          {report?.rules && <Fact label="Its own Rules">{report.rules.join(", ")}</Fact>}
          {uplinks.map(({ id, connected, error }) => (
            <Fact key={id} label={`Uplink ${id}`}>
              <span class={connected ? undefined : "toned warn"}>
                {connected ? "connected" : (error ?? "not connected")}
              </span>
            </Fact>
          ))}
          {losses.length > 0 && (
            <Fact label="Losses">
              {losses.map(([cause, records]) => (
                <div key={cause}>
                  {count(records)} <span class="muted">{cause}</span>
                </div>
              ))}
            </Fact>
          )}
        </dl>
      )}
    </Panel>
  );
}
