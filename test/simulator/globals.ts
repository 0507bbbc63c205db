export { setImmediate } from "./stand-ins.js";
