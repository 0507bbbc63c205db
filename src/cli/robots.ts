import type { Command } from "commander";
import { isOnline } from "../record/alert.js";
import { placeText, printRows, secondsText, withFleet, withFleetOptions } from "./operator.js";
import type { DataOptions } from "./options.js";
import { printTable } from "./output.js";

export function register(program: Command): void {
  withFleetOptions(program.command("robots"))
    .description("list the robots, and whether each is online")
    .action((options: DataOptions) =>
      withFleet(options, async ({ store }) => {
        const stored = await store.robots();
        const robots = stored.map((robot) => ({ ...robot, online: isOnline(robot, Date.now()) }));
        if (options.json) return printRows(robots);
        return printTable(
          ["robot", "model", "state", "position", "first seen", "last seen"],
          robots.map((robot) => [
            robot.robot_id,
            robot.model,
            robot.online ? "online" : "offline",
            placeText(robot),
            ...[robot.first_seen, robot.last_seen].map(secondsText),
          ]),
        );
      }),
    );
}
