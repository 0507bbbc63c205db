/** `npm run bench [NAME…]` runs those benchmarks, or all, one after another. */
const NAMES: readonly string[] = [
  "decode",
  "replay",
  "memory",
  "backlog",
  "forward",
  "live",
  "measurements",
  "fleet",
  "upload",
  "console",
];

const chosen: readonly string[] = process.argv.length > 2 ? process.argv.slice(2) : NAMES;
const unknown = chosen.find((name) => !NAMES.includes(name));
if (unknown) throw new Error(`there is no benchmark "${unknown}", only ${NAMES.join(", ")}`);
for (const name of chosen) await (await import(`./${name}.js`)).run();

export {};
