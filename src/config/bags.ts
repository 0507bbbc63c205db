/** What the `mcap` Destinations add to a configuration: a Source that offers each one's splits. */
import { builtInSources } from "../plugins/built-in.js";
import type { McapDestinationConfig } from "../plugins/destinations/mcap/config.js";
import { FILES_TOPIC } from "../record/files.js";
import { matchesTopic } from "../record/record.js";
import type { DestinationEntry, SourceEntry } from "./entry-types.js";
import type { Fault } from "./faults.js";
import { reservedIdFaults } from "./id-faults.js";
import { inputNames, isExcluded } from "./inputs.js";
import type { ConfigKeys } from "./schema.js";

function pathOf({ config }: DestinationEntry): string {
  return (config as McapDestinationConfig).path;
}

function splitsTopicOf({ id }: DestinationEntry): string {
  return `/dc/bags/${id}`;
}

function isUploaded({ destinations = [] }: ConfigKeys, topic: string): boolean {
  return destinations.some(
    (one) =>
      one.receives === "files" &&
      inputNames(one).some((input) => matchesTopic(input, topic)) &&
      !isExcluded(one, topic),
  );
}

export async function withBags(
  given: readonly DestinationEntry[],
  keys: ConfigKeys,
  resolvePath: (path: string) => string,
  faults: Fault[],
): Promise<{ destinations: DestinationEntry[]; sources: SourceEntry[] }> {
  const bags = given.filter(({ definition }) => definition.kind === "mcap");
  for (const bag of bags) {
    const first = bags.find((other) => resolvePath(pathOf(other)) === resolvePath(pathOf(bag)));
    const message = `"${first?.id}" writes to that folder too`;
    if (first !== bag) faults.push({ path: [...bag.path, "config", "path"], message });
  }
  const uploaded = bags.filter((bag) => isUploaded(keys, splitsTopicOf(bag)));
  const sources: SourceEntry[] = [];
  for (const bag of uploaded) {
    const [id, definition] = [`${bag.id}.splits`, await builtInSources.directory()];
    const config = { path: pathOf(bag), topic: splitsTopicOf(bag), include: ["*.mcap"] };
    faults.push(...reservedIdFaults(keys, id.toLowerCase(), `each split of "${bag.id}"`));
    sources.push({ id, path: bag.path, definition, config: definition.config?.parse(config) });
  }
  // The Records about one split would open the next, and so on for ever.
  const reports = uploaded.length > 0 ? [...uploaded.map(splitsTopicOf), FILES_TOPIC] : [];
  const destinations = given.map((entry) =>
    uploaded.includes(entry) ? { ...entry, exclude: [...entry.exclude, ...reports] } : entry,
  );
  return { destinations, sources };
}
