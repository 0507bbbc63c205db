import { emitKeypressEvents, type Key } from "node:readline";
import { styleText } from "node:util";
import type { Alert } from "../../../record/alert.js";
import { decimalText, secondsText } from "../../operator.js";
import { printable, tableLines } from "../../output.js";
import type { PollResult, WatchedRobot } from "./poller.js";

// A poll's result as lines of text, with no control character in them.

interface Frame {
  readonly summary: string;
  readonly header: string;
  /** One for each of the result's robots. */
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

export function frameOf({ timeMs, robots }: PollResult): Frame {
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

/** The alternate screen, with no cursor. Lines do not wrap, so the terminal cuts long ones. */
const ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const [HOME, CLEAR_TO_LINE_END, CLEAR_BELOW] = ["\x1b[H", "\x1b[K", "\x1b[J"];

/** The summary, the header and the footer. */
const FIXED_LINES = 3;

function colorOf(robot: WatchedRobot | undefined): "red" | "yellow" | "dim" | "reset" {
  if (robot?.alerts.some(({ status }) => status === "open")) return "red";
  if (robot?.alerts.length) return "yellow";
  return robot?.online ? "reset" : "dim";
}

/** The terminal's whole window, which scrolls by its keys. */
export class Screen {
  readonly #quit: () => void;
  #result: PollResult = { timeMs: 0, robots: [] };
  #top = 0;

  constructor(quit: () => void) {
    this.#quit = quit;
    process.stdout.on("resize", this.#draw).write(ENTER);
    if (!process.stdin.isTTY) return;
    emitKeypressEvents(process.stdin);
    process.stdin.setRawMode(true).on("keypress", this.#onKey);
  }

  show(result: PollResult): void {
    this.#result = result;
    this.#draw();
  }

  close(): void {
    process.stdout.off("resize", this.#draw).write(LEAVE);
    if (process.stdin.isTTY) process.stdin.setRawMode(false).off("keypress", this.#onKey).pause();
  }

  get #pageRows(): number {
    // A terminal that was never sized has 0 rows.
    return Math.max(1, (process.stdout.rows || 24) - FIXED_LINES);
  }

  readonly #onKey = (_: unknown, { name = "", ctrl }: Key): void => {
    if (name === "q" || (ctrl && name === "c")) this.#quit();
    const [page, all] = [this.#pageRows, this.#result.robots.length];
    const steps: Readonly<Record<string, number>> = {
      up: -1,
      k: -1,
      pageup: -page,
      home: -all,
      down: 1,
      j: 1,
      pagedown: page,
      space: page,
      end: all,
    };
    this.#top += steps[name] ?? 0;
    this.#draw();
  };

  readonly #draw = (): void => {
    const { robots, trouble } = this.#result;
    const { summary, header, rows } = frameOf(this.#result);
    this.#top = Math.max(0, Math.min(this.#top, rows.length - this.#pageRows));
    const shown = rows.slice(this.#top, this.#top + this.#pageRows);
    const range = `${Math.min(this.#top + 1, rows.length)}-${this.#top + shown.length} of ${rows.length}`;
    const lines = [
      styleText("bold", summary),
      styleText("underline", header),
      ...shown.map((row, index) => styleText(colorOf(robots[this.#top + index]), row)),
      trouble ? styleText("red", printable(trouble)) : `${range}  ↑ ↓ PgUp PgDn scroll  q quits`,
    ];
    process.stdout.write(HOME + lines.join(`${CLEAR_TO_LINE_END}\n`) + CLEAR_BELOW);
  };
}
