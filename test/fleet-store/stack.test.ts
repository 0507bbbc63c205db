import { existsSync } from "node:fs";
import { expect, it } from "vitest";
import { compose, dashboard, datasources, repoUrl } from "./stack-files.js";

it.each(["kafka", "questdb", "postgres", "grafana"])(
  "gives %s a fixed version, a healthcheck, loopback ports and volumes that exist",
  (name) => {
    const { image, healthcheck, ports, volumes } = compose.services[name];
    expect(image).toMatch(/:\d/);
    expect(healthcheck).toMatchObject({ test: expect.arrayContaining(["CMD"]), interval: "5s" });
    for (const port of ports) expect(port).toMatch(/^127\.0\.0\.1:/);
    for (const [source] of volumes.map((volume) => volume.split(":"))) {
      expect(source in compose.volumes || existsSync(repoUrl(source)), source).toBe(true);
    }
  },
);

it("points every panel at a provisioned datasource, and that at a port of the stack", () => {
  for (const { datasource } of [...dashboard.panels, ...dashboard.templating.list]) {
    const [service, port] = datasources
      .find(({ uid, type }) => uid === datasource.uid && type === datasource.type)
      .url.split(":");
    expect(compose.services[service].ports).toContainEqual(expect.stringMatching(`:${port}$`));
  }
});
