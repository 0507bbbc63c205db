/** Where a Camera or a Map saves its Files, and the keys of theirs that have no effect here. */
import { hostname } from "node:os";
import { z } from "zod";
import type { Param } from "./param.js";
import { Placed, unlessEmpty } from "./placed.js";
import type { Translation } from "./translation.js";

const DEFAULT_BASE_PATH = "$HOME/ros2/data/%Y/%M/%D/%H";

/** `=name` or `={name}`. */
const REFERENCE = /=\{?([A-Za-z]\w+)\}?/g;

const [text, flag, texts] = [z.string(), z.boolean(), z.array(z.string())];

const IGNORED_KEYS: Readonly<Record<string, Readonly<Record<string, z.ZodType>>>> = {
  camera: {
    save_inspected_path: text,
    save_inspected_base64: flag,
    estimate_pose: flag,
    code_size: z.number(),
    camera_info_topic: text,
    pose_frame: text,
  },
  map: { quiet: flag },
};

/** `valueFor` gives undefined for a name that it does not know, which then stays as it is. */
function filledIn(
  param: Param,
  fallback: string | undefined,
  valueFor: (name: string) => string | undefined,
): Placed<string | undefined> {
  const path = (param.text() ?? fallback)?.replace(
    REFERENCE,
    (reference, name: string) => valueFor(name)?.replaceAll("%", "%%") ?? reference,
  );
  return new Placed(path, param.path, { hasVariables: true });
}

/** With DC's default and each `=name` filled in. Variables and `strftime` codes are left. */
export function localBasePath({
  nodes: { measurement_server: node },
}: Translation): Placed<string> {
  const param = node.get("save_local_base_path");
  return filledIn(param, DEFAULT_BASE_PATH, (name) => node.get(name).text()) as Placed<string>;
}

function sharedBasePath({ nodes }: Translation, isUsed: boolean): Placed<string | undefined> {
  const node = nodes.measurement_server;
  const param = node.get("all_base_path");
  return filledIn(param, undefined, (name) => {
    const value = node.get("custom_keys_str").get(name).get("value").text();
    if (value !== undefined) return value;
    if (name === "robot_name") return node.get(name).text() ?? hostname();
    if (isUsed) param.warn(`=${name} stays as it is, since custom_keys_str.${name} has no value`);
    return undefined;
  });
}

function cameraKeys(block: Param): object {
  block.get("cam_name").required();
  const modules = block.get("detection_modules");
  if (modules.names().length > 0) {
    modules.warn("barcode detection is not built, so nothing is detected or drawn");
  }
  return {
    // DC saves no image unless it is asked to.
    save_raw_img: block.get("save_raw_img").flag(false),
    save_rotated_img: block.get("save_rotated_img").flag(false),
    detection_modules: undefined,
    draw_det_barcodes: undefined,
    save_detections_img: undefined,
  };
}

/** What takes the place of a plugin's own keys. Any Measurement may have these, for no effect. */
export function savingKeysOf(kind: string, block: Param, dc: Translation): object {
  const [stores, prefixes] = [block.get("remote_keys"), block.get("remote_prefixes")];
  const [ids, folders] = [stores.names(), prefixes.as(texts) ?? []];
  if (ids.length > 0 && folders.length > 0 && ids.length !== folders.length) {
    prefixes.refuse("it needs one prefix for each of remote_keys");
  }
  const ignored = Object.hasOwn(IGNORED_KEYS, kind) ? IGNORED_KEYS[kind] : undefined;
  const bases = {
    save_local_base_path: localBasePath(dc),
    all_base_path: sharedBasePath(dc, ignored !== undefined),
  };
  if (!ignored) return {};
  for (const [key, schema] of Object.entries(ignored)) block.get(key).as(schema);
  return {
    ...bases,
    remote_keys: stores.gives(unlessEmpty(ids)),
    remote_prefixes: prefixes.gives(folders.some(Boolean) ? folders : undefined),
    ...(kind === "camera" && cameraKeys(block)),
  };
}
