export { MsgpackCursor } from "./cursor.js";
export { Packer, packParsed, packValue, packWith } from "./pack.js";
export { msgpackToJson, writeMsgpackJson } from "./to-json.js";
export { unpackValue } from "./unpack.js";
