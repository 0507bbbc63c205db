import { z } from "zod";
import { type Grid, imagesOf, yamlOf } from "../../../formats/image/occupancy.js";
import type { DcRecord } from "../../../record/record.js";
import {
  type CollectorContext,
  defineMeasurement,
  type Measurement,
} from "../../api/measurement.js";
import { seconds, topicName } from "../options.js";
import { secondsBetween } from "../robot/messages.js";
import { COUNT, NUMBER, objectOf } from "../sample-schema.js";
import { base64Of } from "./bytes.js";
import { gridOf } from "./grid.js";
import { checkPrefixes, FILE_FIELDS, FileSaver, type NewFile, savingKeys } from "./saver.js";

const config = z
  .strictObject({
    topic: topicName.default("/map").describe("A topic of OccupancyGrid."),
    save_path: z
      .string()
      .min(1)
      .default("map/%Y-%m-%dT%H:%M:%S")
      .describe("The path of the three Files, without `.pgm`, `.png` and `.yaml`."),
    save_map_timeout: seconds
      .default(3)
      .describe("The time from the start in which it is no error that no map has come."),
    save_base64: z.boolean().default(false).describe("Puts the PNG and the YAML in the Record."),
    ...savingKeys.shape,
  })
  .superRefine(checkPrefixes);

type MapKeys = z.output<typeof config>;

type Drawing = Omit<Grid, "cells"> & ReturnType<typeof imagesOf>;

const EXTENSIONS = [".pgm", ".png", ".yaml"];

function draw(record: DcRecord): Drawing {
  const grid = gridOf(record);
  const { width, height, resolution, origin } = grid;
  return { width, height, resolution, origin, ...imagesOf(grid) };
}

async function sampleOf(
  drawing: Drawing,
  keys: MapKeys,
  saver: FileSaver,
  signal?: AbortSignal,
): Promise<object> {
  const { width, height, resolution, origin, pgm, png } = drawing;
  let yaml: Uint8Array = new Uint8Array();
  const files = (name: string): NewFile[] => {
    yaml = Buffer.from(yamlOf(drawing, `${name}.pgm`));
    const contents = Object.entries({ pgm, png, yaml });
    return contents.map(([key, bytes]) => ({ key, extension: `.${key}`, bytes }));
  };
  const set = { template: keys.save_path, extensions: EXTENSIONS, files };
  return {
    resolution,
    origin: { x: origin.x, y: origin.y },
    width,
    height,
    ...(await saver.save([set], signal)),
    ...(keys.save_base64 && { base64: { png: base64Of(png), yaml: base64Of(yaml) } }),
  };
}

/** A map is latched: it holds until the next one, and every tick saves it. */
function create(keys: MapKeys, context: CollectorContext): Measurement {
  const saver = new FileSaver(keys, context);
  let newest: DcRecord | undefined;
  let drawing: Drawing | undefined;
  /** The time of the first tick, while no tick has found a map. */
  let awaitedSince: bigint | undefined;
  const save = async (record: DcRecord, signal?: AbortSignal): Promise<object> => {
    awaitedSince = undefined;
    drawing ??= draw(record);
    return sampleOf(drawing, keys, saver, signal);
  };
  return {
    receive(record, publish) {
      [newest, drawing] = [record, undefined];
      // The tick at the start comes before the map can, and the next may be an hour away.
      return awaitedSince === undefined ? undefined : save(record).then(publish);
    },
    sample(signal) {
      if (newest) return save(newest, signal);
      awaitedSince ??= context.now();
      if (secondsBetween(awaitedSince, context.now()) <= keys.save_map_timeout) return undefined;
      throw new Error(`no map has come on ${keys.topic}`);
    },
    discard: (sample) => saver.discard(sample),
  };
}

export const map = defineMeasurement({
  kind: "map",
  description: "Saves the newest occupancy grid as PGM, PNG and YAML Files.",
  config,
  sampleSchema: objectOf(
    { resolution: NUMBER, origin: objectOf({ x: NUMBER, y: NUMBER }), width: COUNT, height: COUNT },
    FILE_FIELDS,
  ),
  inputs: ({ topic }) => [{ topic, type: "nav_msgs/msg/OccupancyGrid" }],
  create,
});
