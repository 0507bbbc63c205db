/** A look as lines of text, with no control character in them. */
import type { Alert } from "../../../record/alert.js";
import { decimalText, secondsText } from "../../operator.js";
import { tableLines } from "../../output.js";
import type { Look, WatchedRobot } from "./poller.js";

interface Frame {
  readonly summary: string;
  readonly header: string;
  /** One for each of the look's robots. */
  readonly rows: readonly string[];
}

/** One long id must not push every robot's Alerts off the screen. */
const ID_LENGTH_MAX = 40;

const AGE_UNITS: readonly (readonly [string, number])[] = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
];

function ageText(time: string | null, nowMs: number): string {
  if (time === null) return "never";
  const seconds = Math.max(0, (nowMs - Date.parse(time)) / 1000);
  const [unit, size] = AGE_UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

function alertText({ id, alert_type, status }: Alert): string {
  return `#${id} ${alert_type}${status === "open" ? "" : ` (${status})`}`;
}

function cellsOf(robot: WatchedRobot, nowMs: number): string[] {
  const { robot_id: id, pos_x, pos_y, speed } = robot;
  return [
    id.length > ID_LENGTH_MAX ? `${id.slice(0, ID_LENGTH_MAX - 1)}…` : id,
    robot.online ? "online" : "offline",
    ...[pos_x, pos_y, speed].map((value) => decimalText(value).padStart(7)),
    ageText(robot.last_seen, nowMs),
    robot.alerts.map(alertText).join(", "),
  ];
}

export function frameOf({ timeMs, robots }: Look): Frame {
  const alerts = robots.flatMap((robot) => robot.alerts);
  const open = alerts.filter(({ status }) => status === "open").length;
  const online = robots.filter((robot) => robot.online).length;
  const numbers = ["x", "y", "m/s"].map((name) => name.padStart(7));
  const [header = "", ...rows] = tableLines(
    ["robot", "state", ...numbers, "seen", "alerts"],
    robots.map((robot) => cellsOf(robot, timeMs)),
  );
  const summary =
    `${secondsText(new Date(timeMs).toISOString())}  ${online} of ${robots.length} online  ` +
    `Alerts: ${open} open, ${alerts.length - open} acknowledged`;
  return { summary, header, rows };
}
