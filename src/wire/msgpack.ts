export { Cursor } from "./msgpack/cursor.js";
export { Packer, packParsed, packValue } from "./msgpack/pack.js";
export { msgpackToJson, writeMsgpackJson } from "./msgpack/to-json.js";
export { unpackValue } from "./msgpack/unpack.js";
