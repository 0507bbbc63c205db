import type { Command } from "commander";
import { type DataOptions, dataDirToWrite, withDataOptions } from "./options.js";
import { print, printJson, warn } from "./output.js";

async function enroll(robot: string, options: DataOptions & { replace?: boolean }): Promise<void> {
  const { newToken } = await import("../protocols/forward/token.js");
  const { TokenStore } = await import("../storage/tokens.js");
  const dir = await dataDirToWrite(options);
  const store = new TokenStore(dir);
  const { token, ...key } = newToken();
  const time = new Date().toISOString();
  await store.enroll(robot, key, { time, replace: options.replace }).finally(() => store.close());
  if (options.json) return printJson({ robot, token });
  warn(`enrolled ${robot} in ${dir}; give this to its forward Destination as token`);
  return print(`${token}\n`);
}

export function register(program: Command): void {
  withDataOptions(program.command("enroll"))
    .description("make a robot's token on the server, whether or not that runs")
    .argument("<robot>", "the robot's name, which becomes the origin of its Records")
    .option("--replace", "revoke the robot's present token")
    .action(enroll);
}
