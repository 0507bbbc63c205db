import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { setting } from "./delivery-rig.js";

/** The readers are `indexed` and `streamed`, which are Python's `mcap`, and `rosbags`. */
export async function readInPython(path, ...readers) {
  const script = fileURLToPath(new URL("read-mcap.py", import.meta.url));
  const run = promisify(execFile)(setting("DC_TEST_PYTHON"), [script, path, ...readers], {
    maxBuffer: 2 ** 28,
  });
  return JSON.parse((await run).stdout);
}
