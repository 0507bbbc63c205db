import type { Command } from "commander";
import { isOnline } from "../record/alert.js";
import { type Health, isCurrent } from "../record/health.js";
import { totalOf } from "../record/ledger.js";
import { placeText, printRows, secondsText, withFleet, withFleetOptions } from "./operator.js";
import type { DataOptions } from "./options.js";
import { printTable } from "./output.js";

const HEALTH_HEADER = [
  "version",
  "up",
  "backlog",
  "lost",
  "disk free",
  "history",
  "clock",
  "alerts",
];

/** In the largest unit of which it has two. */
function spanText(seconds: number): string {
  const units = [
    ["d", 86_400],
    ["h", 3600],
    ["m", 60],
  ] as const;
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)}${unit}`;
}

function healthCells(health: Health | undefined): string[] {
  if (!health) return HEALTH_HEADER.map(() => "");
  const { backlog, disk_free_bytes: free, history, clock_offset_s: offset } = health;
  return [
    health.version,
    spanText(health.uptime_s),
    backlog.records > 0 ? `${backlog.records} (${spanText(backlog.age_s)})` : "0",
    String(totalOf(health.losses)),
    free === null ? "" : `${(free / 2 ** 30).toFixed(1)} GiB`,
    history ? spanText((Date.parse(history.end) - Date.parse(history.start)) / 1000) : "",
    offset === null ? "" : `${offset <= -0.5 ? "-" : "+"}${spanText(Math.abs(offset))}`,
    health.alerts?.map(({ type }) => type).join(" ") ?? "",
  ];
}

function stateText({ online, health }: { online: boolean; health?: Health }): string {
  if (!online) return "offline";
  return health && health.machines > 1 ? `${health.machines} machines` : "online";
}

export function register(program: Command): void {
  withFleetOptions(program.command("robots"))
    .description("list the robots, whether each is online, and its health")
    .action((options: DataOptions) =>
      withFleet(options, async ({ store }) => {
        const stored = await store.robots();
        const reports = new Map((await store.health()).map((health) => [health.robot_id, health]));
        const nowMs = Date.now();
        const robots = stored.map((robot) => {
          const health = reports.get(robot.robot_id);
          const online =
            isOnline(robot, nowMs) || (health !== undefined && isCurrent(health, nowMs));
          return { ...robot, online, ...(health && { health }) };
        });
        if (options.json) return printRows(robots);
        return printTable(
          [
            "robot",
            "model",
            "state",
            "position",
            "first seen",
            "last seen",
            ...(reports.size > 0 ? HEALTH_HEADER : []),
          ],
          robots.map((robot) => [
            robot.robot_id,
            robot.model,
            stateText(robot),
            placeText(robot),
            ...[robot.first_seen, robot.last_seen].map(secondsText),
            ...(reports.size > 0 ? healthCells(robot.health) : []),
          ]),
        );
      }),
    );
}
