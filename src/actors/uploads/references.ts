/** Finds `local_paths` and the `remote_paths` beside them, however a Record has been shaped. */

/** Flattening joins keys with `/` or, in a Group, with `.`. */
const MARKER = /(?<=^|[./])(local|remote)_paths(?:[./]|$)/;

/** Each path below a key repeats it, so a block under a longer one counts as one bad path. */
const LABEL_LENGTH_MAX = 1024;

export interface Reference {
  /** Its key in `local_paths`. */
  readonly label: string;
  /** Untrusted, as the keys are, and perhaps no text at all. */
  readonly path: unknown;
  /** Whether any `remote_paths` stand beside it. */
  readonly hasKeys: boolean;
  keyAt(destination: string): unknown;
}

type Leaves = Map<string, unknown>;

/** The two blocks of one object, each flattened. */
type Pair = Record<"local" | "remote", Leaves>;

function isBranch(value: unknown): value is object {
  return typeof value === "object" && value !== null && !ArrayBuffer.isView(value);
}

/** Flattening makes null of an empty block, and DC writes empty text for an image it has not saved. */
function addLeaves(leaves: Leaves, label: string, value: unknown): void {
  if (isBranch(value) && label.length <= LABEL_LENGTH_MAX) {
    for (const [key, inner] of Object.entries(value)) {
      addLeaves(leaves, label === "" ? key : `${label}/${key}`, inner);
    }
  } else if (value !== null && value !== undefined && value !== "") leaves.set(label, value);
}

function findPairs(value: object, found: Pair[]): void {
  const pairs = new Map<string, Pair>();
  for (const [key, inner] of Object.entries(value)) {
    const marker = MARKER.exec(key);
    if (!marker) {
      if (isBranch(inner)) findPairs(inner, found);
      continue;
    }
    const holder = key.slice(0, marker.index);
    let pair = pairs.get(holder);
    if (!pair) {
      pair = { local: new Map(), remote: new Map() };
      pairs.set(holder, pair);
      found.push(pair);
    }
    addLeaves(pair[marker[1] as keyof Pair], key.slice(marker.index + marker[0].length), inner);
  }
}

export function referencesIn(data: unknown): Reference[] {
  const pairs: Pair[] = [];
  if (isBranch(data)) findPairs(data, pairs);
  return pairs.flatMap(({ local, remote }) =>
    Array.from(local, ([label, path]) => ({
      label,
      path,
      hasKeys: remote.size > 0,
      keyAt: (id: string): unknown =>
        label === ""
          ? remote.get(id)
          : (remote.get(`${id}/${label}`) ?? remote.get(`${id}.${label}`)),
    })),
  );
}
