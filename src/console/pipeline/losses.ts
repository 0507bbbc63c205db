import type { FilesStatus } from "../../record/files.js";
import type { Counts, Status } from "../../record/ledger.js";
import type { Loss } from "../api.js";
import { UPLOADER_NODE } from "./edges.js";

type Role = "source" | "destination";

function linesOf(
  role: Role,
  node: string,
  fates: Partial<Record<Loss["fate"], Counts>>,
): (Loss & { role: Role })[] {
  return Object.entries(fates).flatMap(([fate, counts]) =>
    Object.entries(counts ?? {})
      .filter(([, count]) => count > 0)
      .map(([cause, count]) => ({ role, node, fate: fate as Loss["fate"], cause, count })),
  );
}

/** Every count of the Ledger that is not a delivery or a wait, under its cause. */
export function lossesOf({ sources, destinations }: Status): (Loss & { role: Role })[] {
  return [
    ...Object.entries(sources).flatMap(([id, { causes, overflow, gaps }]) =>
      linesOf("source", id, {
        ...causes,
        overflow: { queue_full: overflow },
        gaps: { never_arrived: gaps },
      }),
    ),
    ...Object.entries(destinations).flatMap(([id, { causes, expired }]) =>
      linesOf("destination", id, { ...causes, expired: { retention: expired } }),
    ),
  ];
}

/** The Files that never reached a Destination. */
export function fileLossesOf({ causes, missing, corrupt }: FilesStatus): Loss[] {
  const fates = { ...causes, missing: { not_on_disk: missing }, corrupt: { unreadable: corrupt } };
  return linesOf("destination", UPLOADER_NODE, fates).map(({ role: _, ...loss }) => loss);
}
