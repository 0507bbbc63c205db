/** A Destination that is down through all the faults, with a full backlog. It comes up only at the end. */
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect } from "vitest";
import { serve } from "../servers/delivery-rig.js";
import { CAMERA, DEAD } from "./world.js";

export async function deadDestinationPart({ config }) {
  const ids = [];
  const server = await serve(
    createServer(async (request, response) => {
      ids.push(...(await json(request)).map(({ id }) => id));
      response.end();
    }),
  );
  server.down();
  config.shipper.lanes = [{ id: "camera", topics: [CAMERA.topic], max_size: "4MiB" }];
  const url = `http://${server.address}/`;
  config.destinations.push({ id: DEAD, kind: "http", inputs: [CAMERA.topic], config: { url } });
  function audit({ status }) {
    const { routed, delivered, evicted, dead } = status.destinations[DEAD];
    const counts = {
      routed,
      delivered,
      evicted,
      dead,
      arrived: ids.length,
      distinct: new Set(ids).size,
    };
    expect.soft(counts, "the dead Destination").toMatchObject({
      ...{ routed: status.sources[CAMERA.source].accepted, dead: 0 },
      ...{ arrived: delivered, distinct: delivered, evicted: routed - delivered },
    });
    expect
      .soft(Math.min(delivered, evicted), "its backlog was full, and has arrived")
      .toBeGreaterThan(0);
    return { dead_destination: counts };
  }
  return { quiet: server.up, audit };
}
