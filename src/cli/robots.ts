import type { Command } from "commander";
import { isOnline } from "../record/alert.js";
import { type Health, isCurrent } from "../record/health.js";
import { totalOf } from "../record/ledger.js";
import { placeText, printRows, secondsText, withFleet, withFleetOptions } from "./operator.js";
import { type DataOptions, dataDirOf } from "./options.js";
import { printTable, warn } from "./output.js";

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

const NAMED_MAX = 10;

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

/** Whether each enrolled robot has a valid token. Only the server's own user may read that. */
async function tokensOf(options: DataOptions): Promise<Map<string, boolean>> {
  const { TokenStore } = await import("../storage/tokens.js");
  let tokens: InstanceType<typeof TokenStore> | undefined;
  try {
    tokens = new TokenStore(await dataDirOf(options));
    return tokens.robots();
  } catch {
    return new Map();
  } finally {
    tokens?.close();
  }
}

function warnOfUnseen(tokens: ReadonlyMap<string, boolean>, seen: ReadonlySet<string>): void {
  const unseen = [...tokens.keys()].filter((robot) => tokens.get(robot) && !seen.has(robot));
  const more = unseen.length > NAMED_MAX ? ` and ${unseen.length - NAMED_MAX} more` : "";
  if (unseen.length > 0)
    warn(`enrolled, and never seen: ${unseen.slice(0, NAMED_MAX).join(", ")}${more}`);
}

function stateText(robot: { online: boolean; health?: Health; token?: string }): string {
  const { online, health, token } = robot;
  if (token === "revoked") return token;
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
        const tokens = await tokensOf(options);
        const nowMs = Date.now();
        const robots = stored.map((robot) => {
          const health = reports.get(robot.robot_id);
          const online =
            isOnline(robot, nowMs) || (health !== undefined && isCurrent(health, nowMs));
          const isValid = tokens.get(robot.robot_id);
          const token = isValid !== undefined && { token: isValid ? "valid" : "revoked" };
          return { ...robot, online, ...token, ...(health && { health }) };
        });
        if (options.json) return printRows(robots);
        warnOfUnseen(tokens, new Set(stored.map(({ robot_id }) => robot_id)));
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
