import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect, it, onTestFinished } from "vitest";
import { openFleetStore } from "../../src/plugins/fleet-store.js";
import { until } from "../support/basics.js";
import { cli, startCli } from "../support/cli.js";
import { scratch } from "../support/files.js";
import { opening } from "./contract.js";
import { repoUrl } from "./stack-files.js";

it("posts an Alert and an operator's answers to the example's webhook, and no backlog", async () => {
  const texts = [];
  const server = createServer(async (request, response) => {
    texts.push((await json(request)).text);
    response.end("ok");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const address = `127.0.0.1:${server.address().port}`;
  const dataDir = scratch();
  const store = await openFleetStore({ dataDir });
  await store.apply([opening("old", 1)]);
  await store.close();

  // The server is no router, so both robots are silent.
  const example = fileURLToPath(repoUrl("config/fleet-chat.yaml"));
  const engine = startCli(
    ["run", example, "--data-dir", dataDir, "--ros-endpoint", `tcp/${address}`],
    {
      env: { CHAT_WEBHOOK_URL: `http://${address}/hook` },
    },
  );
  const about = (robot) => texts.filter((text) => text.startsWith(`${robot}:`));
  await until(() => expect(about("tb2"), engine.output.stderr).toHaveLength(1));
  const [, id] = /^tb2: silent_robot \(Alert (\d+)\) opened/.exec(about("tb2")[0]);
  for (const command of ["ack", "resolve"]) {
    expect(await cli([command, id, "--config", example, "--data-dir", dataDir])).toMatchObject({
      code: 0,
    });
  }
  await until(() =>
    expect(about("tb2").slice(1)).toEqual([
      `tb2: silent_robot (Alert ${id}) acknowledged`,
      `tb2: silent_robot (Alert ${id}) resolved`,
    ]),
  );
  expect(about("old")).toEqual([]);
});
