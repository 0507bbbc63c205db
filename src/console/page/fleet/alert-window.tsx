/** The one button that gets an Alert's minute from its robot's history. */
import type { JSX } from "preact";
import type { AlertDetail, RobotDetail } from "../../api.js";
import { useAction } from "../client.js";
import { clock } from "../format.js";
import { robotTime } from "../robot/detail.js";
import { FetchList, rangeOf, useFetches } from "../robot/fetches.js";
import { windowOfAlert } from "../robot/ranges.js";
import { linkTo, useRoute } from "../route.js";
import { rangeIn } from "../ui/time-range.js";

/** The robot's page lists them all. */
const SHOWN_MAX = 3;

interface AlertWindowProps {
  readonly detail: AlertDetail;
  readonly robot: RobotDetail;
  readonly nowMs: number;
}

export function AlertWindow({ detail, robot, nowMs }: AlertWindowProps): JSX.Element {
  const fetches = useFetches(robot);
  const action = useAction();
  // The last second may not be in the robot's log yet, and the file would then be called partial.
  const latestMs = robotTime(robot, nowMs) - 1000;
  const range = windowOfAlert(detail.alert.created_ms, rangeIn(useRoute().params), latestMs);
  const [from, to] = range;
  const near = (fetches.list ?? []).filter((fetch) => {
    const [start, end] = rangeOf(fetch);
    return start <= Math.max(to, detail.to_ms) && end >= Math.min(from, detail.from_ms);
  });
  const error = action.error ?? fetches.error;
  return (
    <section aria-label="The robot's history">
      <h3>The robot's history</h3>
      <div class="row file">
        <p class="muted">
          From {clock(from)} to {clock(to)}, as MCAP.{" "}
          <a href={linkTo("robot", { id: robot.id, start: String(from), end: String(to) })}>
            Choose another range
          </a>
        </p>
        <button
          type="button"
          class="button primary"
          aria-disabled={action.busy}
          onClick={() => action.run(() => fetches.start(range))}
        >
          {fetches.verb} this {to - from === 60_000 ? "minute" : "range"}
        </button>
      </div>
      {error && (
        <p class="toned bad" role="alert">
          {error}
        </p>
      )}
      {near.length > 0 && <FetchList fetches={fetches} shown={near.slice(0, SHOWN_MAX)} />}
    </section>
  );
}
