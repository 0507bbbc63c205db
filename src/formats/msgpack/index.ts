export { MsgpackCursor } from "./cursor.js";
export { Packer, packParsed, packValue } from "./pack.js";
export { msgpackToJson, writeMsgpackJson } from "./to-json.js";
export { unpackValue } from "./unpack.js";
