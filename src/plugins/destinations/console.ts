import {
  type DestinationBatch,
  type DestinationDefinition,
  defineDestination,
} from "../api/destination.js";

/** Resolves once the system has taken the lines, so a slow reader slows the Destination. */
function printBatch({ records, signal }: DestinationBatch): Promise<void> {
  signal.throwIfAborted();
  const text = records.map((record) => `${record.json()}\n`).join("");
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener("abort", abort);
    process.stdout.on("error", reject);
    process.stdout.write(text, (error) => {
      signal.removeEventListener("abort", abort);
      const finish = (): void => {
        process.stdout.off("error", reject);
        if (error) reject(error);
        else resolve();
      };
      // The stream emits a failure after this callback, and with no listener that ends the process.
      if (error) setImmediate(finish);
      else finish();
    });
  });
}

export const consoleDestination: DestinationDefinition<"console"> = defineDestination({
  kind: "console",
  description: "JSON lines on standard output.",
  create: () => ({ write: printBatch }),
});
