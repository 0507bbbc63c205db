/** The checks of ids across the entries of a configuration. */
import { EMIT_SOURCE, GRAPH_SOURCE } from "../record/ledger.js";
import { didYouMean } from "../support/did-you-mean.js";
import type { KeyPath } from "./entry-types.js";
import type { Fault } from "./faults.js";
import { inputNames } from "./inputs.js";
import type { ConfigKeys } from "./schema.js";

const PRODUCERS = ["sources", "measurements", "groups"] as const;

type Named = readonly { readonly id: string }[];

/** Letter case aside, since ids become the names of tables and folders. */
export function duplicateIds(
  list: KeyPath,
  entries: Named,
  seen = new Map<string, KeyPath>(),
): Fault[] {
  return entries.flatMap(({ id }, index) => {
    const other = seen.get(id.toLowerCase());
    seen.set(id.toLowerCase(), other ?? list);
    if (!other) return [];
    const why = other === list ? "" : `: ${other.join(".")} has it, and status counts both by id`;
    return [{ path: [...list, index, "id"], message: `duplicate id "${id}"${why}` }];
  });
}

/** None when the id is known. `what` is such as "Condition". */
export function unknownId(
  what: string,
  id: string,
  known: readonly string[],
  path: KeyPath,
): Fault[] {
  if (known.includes(id)) return [];
  return [{ path, message: `there is no ${what} "${id}"${didYouMean(id, known)}` }];
}

/** Of the Sources, Measurements and Groups, which share one part of the Ledger. */
export function producerIds(keys: ConfigKeys): string[] {
  return PRODUCERS.flatMap((list) => keys[list].map(({ id }) => id));
}

export function takenIdFaults(
  keys: ConfigKeys,
  taken: string,
  what: string,
  isTaken = (id: string): boolean => id === taken,
): Fault[] {
  const message = `"${taken}" is the id under which ${what} is counted`;
  return PRODUCERS.flatMap((list) =>
    keys[list].flatMap(({ id }, index) =>
      isTaken(id) ? [{ path: [list, index, "id"], message }] : [],
    ),
  );
}

/** For the entries that have the id of a service's own Source. `what` is counted under it. */
export function reservedIdFaults(keys: ConfigKeys, reserved: string, what: string): Fault[] {
  return takenIdFaults(keys, reserved, what, (id) => id.toLowerCase() === reserved);
}

function producerFaults(keys: ConfigKeys): Fault[] {
  const seen = new Map<string, KeyPath>();
  return [
    ...PRODUCERS.flatMap((list) => duplicateIds([list], keys[list], seen)),
    ...takenIdFaults(keys, EMIT_SOURCE, "engine.emit()"),
    ...takenIdFaults(keys, GRAPH_SOURCE, "what comes from the ROS graph"),
  ];
}

function datasetFaults(keys: ConfigKeys): Fault[] {
  const ids = producerIds(keys);
  return keys.datasets.flatMap(({ match: { source } }, index) => {
    if (source === undefined || source === EMIT_SOURCE) return [];
    return unknownId("Source", source, ids, ["datasets", index, "match", "source"]);
  });
}

function destinationFaults({ destinations = [], datasets }: ConfigKeys): Fault[] {
  const datasetIds = new Set(datasets.map(({ id }) => id));
  const claimed = new Set(destinations.map(({ id }) => id));
  return destinations.flatMap(({ inputs, renamed_from }, index) => {
    const faults: Fault[] = inputNames({ inputs }).flatMap((input, place) => {
      if (input.startsWith("/") || datasetIds.has(input)) return [];
      const hint = didYouMean(input, datasetIds);
      const message = `there is no Dataset "${input}", and a topic starts with "/"${hint}`;
      return [{ path: ["destinations", index, "inputs", place], message }];
    });
    if (renamed_from === undefined) return faults;
    if (claimed.has(renamed_from)) {
      const message = `"${renamed_from}" is still in use, as an id or in another renamed_from`;
      faults.push({ path: ["destinations", index, "renamed_from"], message });
    }
    claimed.add(renamed_from);
    return faults;
  });
}

export function idFaults(keys: ConfigKeys): Fault[] {
  return [
    ...producerFaults(keys),
    ...duplicateIds(["conditions"], keys.conditions),
    ...duplicateIds(["captures"], keys.captures),
    ...duplicateIds(["datasets"], keys.datasets),
    ...duplicateIds(["destinations"], keys.destinations ?? []),
    ...duplicateIds(["shipper", "lanes"], keys.shipper.lanes),
    ...datasetFaults(keys),
    ...destinationFaults(keys),
  ];
}
