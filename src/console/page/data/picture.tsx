/** An image topic's last picture, or a laser scan from above. */
import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import type { Picture } from "../../api.js";
import { useGet } from "../client.js";
import { dateTime, plural } from "../format.js";
import { queryOf } from "../route.js";
import { useSize } from "../ui/hooks.js";
import { Notice, Panel, Pending } from "../ui/parts.js";

/** The metres between rings: 1, 2 or 5 times a power of ten, for at most five of them. */
function ringStep(reach: number): number {
  const power = 10 ** Math.floor(Math.log10(reach / 5));
  return ([1, 2, 5].find((times) => times * power * 5 >= reach) ?? 10) * power;
}

/** The sensor is in the middle and faces up, so its left is on the left. */
function Scan({ angle_min, angle_increment, ranges }: NonNullable<Picture["scan"]>): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(box);
  const reach = Math.max(0.5, ...ranges.map((range) => range ?? 0));
  const step = ringStep(reach);
  const rings = Array.from({ length: Math.ceil(reach / step) }, (_, at) => (at + 1) * step);
  const scale = Math.max(0, Math.min(width, height) / 2 - 8) / (rings.at(-1) as number);
  const dots = ranges.flatMap((range, at) => {
    const angle = angle_min + at * angle_increment;
    const [x, y] = [Math.sin(angle), Math.cos(angle)].map((part) =>
      (-part * (range ?? 0) * scale).toFixed(1),
    );
    return range === null ? [] : [`M${x} ${y}h0`];
  });
  return (
    <div class="picture" ref={box}>
      <svg
        class="scan"
        viewBox={`${-width / 2} ${-height / 2} ${width} ${height}`}
        role="img"
        aria-label={`Laser scan with ${plural(dots.length, "return")}`}
      >
        {rings.map((metres) => (
          <circle key={metres} r={metres * scale} />
        ))}
        <path class="beams" d={dots.join("")} />
        <path class="sensor" d="M0 -7L5 6L0 3L-5 6z" />
        <text x={12 - width / 2} y={height / 2 - 10}>
          Rings every {Number(step.toPrecision(1))} m
        </text>
      </svg>
    </div>
  );
}

export function TopicPicture(props: {
  topic: string;
  origin: string | undefined;
  live: boolean;
}): JSX.Element | null {
  const { topic, origin, live } = props;
  const { reply, error } = useGet<Picture>(
    `/api/picture${queryOf({ topic, origin })}`,
    live ? 1000 : 5000,
  );
  if (reply && !reply.image && !reply.scan) return null;
  return (
    <Panel
      title="Picture"
      area="picture"
      note={reply && `${reply.origin}, ${dateTime(reply.time_ms)}`}
    >
      {!reply && <Pending error={error} />}
      {reply && error && <Notice tone="warn">{error}</Notice>}
      {reply?.scan && <Scan {...reply.scan} />}
      {reply?.image && (
        <div class="picture">
          <img src={reply.image.url} alt={`The last Record on ${topic}`} />
        </div>
      )}
    </Panel>
  );
}
