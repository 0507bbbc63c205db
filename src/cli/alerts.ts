import { type Command, InvalidArgumentError } from "commander";
import { ALERT_STATUSES } from "../record/alert.js";
import type { AlertFilter, FleetStore } from "../storage/alerts/types.js";
import {
  placeText,
  printRows,
  secondsText,
  wholeNumber,
  withFleet,
  withFleetOptions,
} from "./operator.js";
import type { DataOptions } from "./options.js";
import { printTable, warn } from "./output.js";

const TABLE_ROWS = 100;

const STATUSES: readonly string[] = [...ALERT_STATUSES, "unresolved"];

function status(text: string): string {
  const name = text.trim().toLowerCase();
  if (STATUSES.includes(name)) return name;
  throw new InvalidArgumentError(`It is one of: ${STATUSES.join(", ")}.`);
}

async function printAlerts(store: FleetStore, filter: AlertFilter): Promise<void> {
  const { limit = TABLE_ROWS } = filter;
  const alerts = await store.alerts({ ...filter, limit: limit + 1 });
  await printTable(
    ["id", "robot", "type", "status", "severity", "opened", "position", "message", "file", "notes"],
    alerts
      .slice(0, limit)
      .map((alert) => [
        alert.id,
        alert.robot_id,
        alert.alert_type,
        alert.status,
        alert.severity,
        secondsText(alert.created_at),
        placeText(alert),
        alert.message ?? "",
        alert.file ?? "",
        [alert.acknowledged_note, alert.resolved_note].filter(Boolean).join("; "),
      ]),
  );
  if (alerts.length > limit) warn(`these are the newest ${limit}; --limit shows more`);
}

export function register(program: Command): void {
  withFleetOptions(program.command("alerts"))
    .description("list the Alerts, newest first")
    .option("--status <status>", `only these: ${STATUSES.join(", ")}`, status)
    .option("--robot <id>", "only this robot's")
    .option(
      "--limit <count>",
      `at most so many (default: ${TABLE_ROWS}, or all with --json)`,
      wholeNumber,
    )
    .action((options: DataOptions & AlertFilter) =>
      withFleet(options, async ({ store }) => {
        await (options.json ? printRows(await store.alerts(options)) : printAlerts(store, options));
        const expired =
          (options.status ?? "resolved") === "resolved" ? await store.expiredAlerts() : 0;
        if (expired > 0) warn(`${expired} old resolved Alerts have expired, and are not listed`);
      }),
    );
}
