import { z } from "zod";
import { type Frame, frameOfCompressed, JpegThread } from "../../../formats/image/compressed.js";
import { rotated } from "../../../formats/image/picture.js";
import { pictureOfRaw } from "../../../formats/image/raw.js";
import type { DcRecord } from "../../../record/record.js";
import {
  type CollectorContext,
  defineMeasurement,
  type Measurement,
} from "../../api/measurement.js";
import { topicName } from "../options.js";
import { fieldReader, newestPerTick, unexpected } from "../robot/messages.js";
import { objectOf, TEXT } from "../sample-schema.js";
import { base64Of, bytesIn } from "./bytes.js";
import { checkPrefixes, FILE_FIELDS, FileSaver, type FileSet, savingKeys } from "./saver.js";

const VIEWS = ["raw", "rotated"] as const;

type View = (typeof VIEWS)[number];

const flag = (description: string): z.ZodOptional<z.ZodBoolean> =>
  z.boolean().optional().describe(description);

const pathOf = (view: View): z.ZodDefault<z.ZodString> =>
  z
    .string()
    .min(1)
    .default(`camera/${view}/%Y-%m-%dT%H:%M:%S`)
    .describe(`The path of the ${view} image, without \`.jpg\`.`);

const FOR_BARCODES = "DC's, for barcode detection, which is not built.";

const config = z
  .strictObject({
    cam_topic: topicName.describe("A topic of Image or CompressedImage."),
    cam_name: z.string().optional().describe("The value of `camera_name`. By default, its id."),
    rotation_angle: z
      .int()
      .refine((degrees) => degrees % 90 === 0, "it must be a multiple of 90")
      .default(0)
      .describe("Degrees clockwise, a multiple of 90."),
    jpeg_quality: z.int().min(1).max(100).default(95).describe("Of the JPEGs that it encodes."),
    save_raw_img: flag("Saves the image as it came. The default, unless it is rotated."),
    save_raw_path: pathOf("raw"),
    save_raw_base64: flag("Puts that JPEG in the Record."),
    save_rotated_img: flag("Saves the rotated image, if `rotation_angle` turns it."),
    save_rotated_path: pathOf("rotated"),
    save_rotated_base64: flag("Puts that JPEG in the Record."),
    ...savingKeys.shape,
    detection_modules: z.array(z.string()).default([]).describe(FOR_BARCODES),
    draw_det_barcodes: flag(FOR_BARCODES),
    save_detections_img: flag(FOR_BARCODES),
  })
  .superRefine(checkPrefixes);

type CameraKeys = z.output<typeof config>;

const readImage = fieldReader(
  ["data", "format", "encoding", "width", "height", "step", "is_bigendian"].map((name) => [name]),
);

function frameOf(record: DcRecord): Frame {
  const [field, format, encoding, width, height, step, isBigEndian] = readImage(record);
  const data = bytesIn(field);
  if (data && typeof encoding === "string") {
    const layout = { width: Number(width), height: Number(height), step: Number(step ?? 0) };
    const picture = pictureOfRaw({ ...layout, encoding, isBigEndian: Boolean(isBigEndian), data });
    return { picture };
  }
  if (data && typeof format === "string") return frameOfCompressed(format, data);
  throw unexpected(record, "an Image or a CompressedImage");
}

type Jpegs = (view: View) => Promise<Uint8Array>;

interface Coding {
  readonly thread: JpegThread;
  readonly quarters: number;
  readonly quality: number;
}

/** Decodes and encodes only what is asked for, and each thing once. */
function jpegsOf(frame: Frame, { thread, quarters, quality }: Coding, signal: AbortSignal): Jpegs {
  const made: (Uint8Array | undefined)[] = "jpeg" in frame ? [frame.jpeg] : [];
  return async (view) => {
    const turn = view === "raw" ? 0 : quarters;
    if (made[turn]) return made[turn];
    const picture = "jpeg" in frame ? await thread.decode(frame.jpeg, signal) : frame.picture;
    made[turn] = await thread.encode(turn ? rotated(picture, turn) : picture, quality, signal);
    return made[turn];
  };
}

function outputsOf(keys: CameraKeys, quarters: number): { saved: View[]; inline: View[] } {
  const inline = VIEWS.filter((view) => keys[`save_${view}_base64`]);
  const saved = VIEWS.filter((view) => keys[`save_${view}_img`] && (view === "raw" || quarters));
  const upright = quarters === 0 ? "raw" : "rotated";
  if (saved.length + inline.length === 0 && keys[`save_${upright}_img`] !== false) {
    saved.push(upright);
  }
  return { saved, inline };
}

function create(keys: CameraKeys, context: CollectorContext): Measurement {
  const { id, log } = context;
  const quarters = (((keys.rotation_angle / 90) % 4) + 4) % 4;
  const { saved, inline } = outputsOf(keys, quarters);
  const isIdle = saved.length + inline.length === 0;
  if (keys.detection_modules.some(Boolean)) {
    log.warn({}, `barcode detection is not built, so the camera "${id}" detects nothing`);
  }
  if (isIdle) log.warn({}, `the camera "${id}" publishes nothing: set save_raw_img to true`);
  const saver = new FileSaver(keys, context);
  const thread = new JpegThread();
  const frames = newestPerTick(frameOf);
  return {
    receive: frames.receive,
    async sample(signal) {
      const frame = isIdle ? undefined : (frames.sample(signal) as Frame | undefined);
      if (!frame) return undefined;
      const jpeg = jpegsOf(frame, { thread, quarters, quality: keys.jpeg_quality }, signal);
      const texts: [View, string][] = [];
      for (const view of inline) texts.push([view, base64Of(await jpeg(view))]);
      const sets: FileSet[] = [];
      for (const view of saved) {
        const files = [{ key: view, extension: ".jpg", bytes: await jpeg(view) }];
        sets.push({
          template: keys[`save_${view}_path`],
          extensions: [".jpg"],
          files: () => files,
        });
      }
      return {
        camera_name: keys.cam_name ?? id,
        ...(await saver.save(sets, signal)),
        ...(texts.length > 0 && { base64: Object.fromEntries(texts) }),
      };
    },
    discard: (sample) => saver.discard(sample),
    close: () => thread.close(),
  };
}

export const camera = defineMeasurement({
  kind: "camera",
  description: "Saves a camera's newest image as a JPEG File.",
  config,
  sampleSchema: objectOf({ camera_name: TEXT }, FILE_FIELDS),
  // No type, so that whichever of the two is on the graph is subscribed to.
  inputs: ({ cam_topic }) => [{ topic: cam_topic }],
  create,
});
