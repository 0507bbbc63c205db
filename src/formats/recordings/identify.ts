import { BAG_MAGIC } from "./bag/records.js";
import { FILE_HEADER_BYTES, SQLITE_MAGIC } from "./db3/pages.js";
import type { InputFile } from "./input-file.js";
import { MCAP_MAGIC } from "./mcap/records.js";

type Identity =
  | { readonly format: "mcap" | "db3" | "bag" }
  /** `is` goes on from the file's name. */
  | { readonly format: "other" | "unknown"; readonly is: string };

const UNPACK = "unpack it and read the recording in it";

/** What is commonly taken for a recording, by the text at its start. */
const OTHERS: readonly (readonly [start: string, is: string])[] = [
  ["#ROSBAG V", "is a ROS 1 bag older than format 2.0; rewrite it with `rosbag fix`"],
  ["\x28\xb5\x2f\xfd", `is a zstd archive within another; ${UNPACK}`],
  ["\x1f\x8b", `is a gzip archive; ${UNPACK}`],
  ["PK\x03\x04", `is a zip archive; ${UNPACK}`],
  ["BZh", `is a bzip2 archive; ${UNPACK}`],
  ["\xfd7zXZ", `is an xz archive; ${UNPACK}`],
  ["\x04\x22\x4d\x18", `is an LZ4 archive; ${UNPACK}`],
  ["version https://git-lfs", "is a Git LFS pointer; fetch the recording with `git lfs pull`"],
  ["rosbag2_bagfile_information", "is the metadata of a rosbag2 recording; give its folder"],
  ["\x89MCAP", "is MCAP of another version, or was copied as text; only version 0 can be read"],
];

/** Goes by content, since recordings get renamed. */
export async function identify(file: InputFile): Promise<Identity> {
  const head = await file.read(0, FILE_HEADER_BYTES);
  // A file that is cut within its magic bytes is a recording too.
  const startsLike = (magic: Buffer): boolean =>
    head.length > 0 && magic.subarray(0, head.length).equals(head.subarray(0, magic.length));
  if (startsLike(MCAP_MAGIC)) return { format: "mcap" };
  if (startsLike(SQLITE_MAGIC)) return { format: "db3" };
  if (startsLike(BAG_MAGIC) && head.length > 1) return { format: "bag" };
  const text = head.toString("latin1");
  const other = OTHERS.find(([start]) => text.startsWith(start));
  if (other) return { format: "other", is: other[1] };
  if (head.length === 0) return { format: "unknown", is: "is empty" };
  const kind = /\p{Cc}/u.test(head.toString().replace(/\s/g, ""))
    ? `a file that starts with the bytes ${head.toString("hex", 0, 8)}`
    : "a text file";
  return { format: "unknown", is: `is ${kind}` };
}
