import { Edge, type Update } from "./edge.js";
import { compose, IDENTITY, invert, type Transform } from "./transform.js";

/** A humanoid has about a hundred; a detector that names a frame for each sighting has no end. */
export const FRAMES_MAX = 1024;

/** Ten seconds at 400 Hz. Past some tens of frames they share `POSES_MAX`, about 40 MB. */
const EDGE_POSES_MAX = 4096;
const POSES_MAX = 131_072;

/** The edges from each of two frames up to the nearest frame that is above both. */
export interface Chain {
  readonly aboveSource: readonly Edge[];
  readonly aboveTarget: readonly Edge[];
}

export interface Pose extends Transform {
  /** The newest time that every edge covers; 0 when all are timeless. */
  readonly stamp: bigint;
}

/** Frames and their parents, as `/tf` and `/tf_static` report them. */
export class TransformTree {
  /** By child, the one that was updated longest ago first. */
  readonly #edges = new Map<string, Edge>();

  add(update: Update): void {
    const known = this.#edges.get(update.child);
    known?.add(update, Math.min(EDGE_POSES_MAX, POSES_MAX / this.#edges.size));
    this.#edges.delete(update.child);
    if (this.#edges.size >= FRAMES_MAX) this.#forgetOne();
    this.#edges.set(update.child, known ?? new Edge(update));
  }

  frames(): string[] {
    const names = Array.from(this.#edges, ([child, edge]) => [child, edge.newest.parent]);
    return [...new Set(names.flat())].sort();
  }

  /** Undefined when a frame is unknown, or the two are in separate trees. */
  chain(target: string, source: string): Chain | undefined {
    const [aboveSource, aboveTarget] = [this.#above(source), this.#above(target)];
    const root = aboveSource.at(-1)?.newest.parent ?? source;
    if (root !== (aboveTarget.at(-1)?.newest.parent ?? target)) return undefined;
    if (source === target && !this.frames().includes(source)) return undefined;
    while (aboveSource.length > 0 && aboveSource.at(-1) === aboveTarget.at(-1)) {
      aboveSource.pop();
      aboveTarget.pop();
    }
    return { aboveSource, aboveTarget };
  }

  /** A loop is what a turned-round edge leaves behind, so it is cut at its most outdated edge. */
  #above(frame: string): Edge[] {
    const path = new Set<Edge>();
    let next = this.#edges.get(frame);
    for (; next && !path.has(next); next = this.#edges.get(next.newest.parent)) path.add(next);
    const edges = [...path];
    if (!next) return edges;
    const loop = new Set(edges.slice(edges.indexOf(next)));
    const outdated = [...this.#edges.values()].find((edge) => loop.has(edge));
    return edges.slice(0, edges.indexOf(outdated as Edge));
  }

  /** A static transform is not sent again, so it is the last to go. */
  #forgetOne(): void {
    for (const [child, edge] of this.#edges) {
      if (edge.newest.isStatic) continue;
      this.#edges.delete(child);
      return;
    }
    this.#edges.delete(this.#edges.keys().next().value as string);
  }
}

/** The source in the target, or the edge whose history does not reach back to the others'. */
export function poseAlong({ aboveSource, aboveTarget }: Chain): Pose | Edge {
  const timed = [...aboveSource, ...aboveTarget].filter((edge) => !edge.isTimeless);
  const stamps = timed.map((edge) => edge.newest.stamp);
  const [stamp = 0n] = stamps.sort((left, right) => Number(left - right));
  const climb = (edges: readonly Edge[]): Transform | Edge => {
    let pose = IDENTITY;
    for (const edge of edges) {
      const step = edge.at(stamp);
      if (!step) return edge;
      pose = compose(step, pose);
    }
    return pose;
  };
  const [source, target] = [climb(aboveSource), climb(aboveTarget)];
  if (source instanceof Edge) return source;
  if (target instanceof Edge) return target;
  return { ...compose(invert(target), source), stamp };
}
