/** Lays graphs out with ELK, in a worker that is fetched when the first graph is shown. */
import ELK, { type ElkExtendedEdge, type ElkNode, type ElkPoint } from "elkjs/lib/elk-api.js";
import { useEffect, useState } from "preact/hooks";

export interface Box {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
}

export interface Route {
  readonly points: readonly ElkPoint[];
  readonly label?: Box;
}

/** Every place is measured from the drawing's corner. Parents come before their children. */
export interface Layout {
  readonly width: number;
  readonly height: number;
  readonly nodes: ReadonlyMap<string, Box>;
  readonly edges: ReadonlyMap<string, Route>;
}

const OPTIONS = {
  "elk.algorithm": "layered",
  "elk.hierarchyHandling": "INCLUDE_CHILDREN",
  "elk.json.shapeCoords": "ROOT",
  "elk.json.edgeCoords": "ROOT",
};

let elk: InstanceType<typeof ELK> | undefined;
let broken: Promise<never>;

function start(): InstanceType<typeof ELK> {
  const worker = new Worker("elk-worker.js");
  broken = new Promise((_, reject) => {
    worker.onerror = () => {
      elk = undefined;
      reject(new Error("The layout program could not be fetched."));
    };
  });
  return new ELK({ workerFactory: () => worker, algorithms: ["layered"] });
}

function boxOf({ x = 0, y = 0, width = 0, height = 0 }: Partial<Box>): Box {
  return { x, y, width, height };
}

function routeOf({ sections = [], labels: [label] = [] }: ElkExtendedEdge): Route {
  const points = sections.flatMap((part) => [
    part.startPoint,
    ...(part.bendPoints ?? []),
    part.endPoint,
  ]);
  return { points, ...(label && { label: boxOf(label) }) };
}

function descendants(node: ElkNode): ElkNode[] {
  return (node.children ?? []).flatMap((child) => [child, ...descendants(child)]);
}

async function layOut(graph: ElkNode): Promise<Layout> {
  elk ??= start();
  const layoutOptions = { ...OPTIONS, ...graph.layoutOptions };
  const root = await Promise.race([elk.layout({ ...graph, layoutOptions }), broken]);
  const nodes = descendants(root);
  const edges = [root, ...nodes].flatMap((node) => node.edges ?? []);
  return {
    ...boxOf(root),
    nodes: new Map(nodes.map((node) => [node.id, boxOf(node)])),
    edges: new Map(edges.map((edge) => [edge.id, routeOf(edge)])),
  };
}

interface LaidOut {
  readonly layout?: Layout;
  readonly error?: string;
}

/** Lays out again only when the graph's content changes, and never gives another graph's layout. */
export function useLayout(graph: ElkNode): LaidOut {
  const key = JSON.stringify(graph);
  const [result, setResult] = useState<LaidOut & { key?: string }>({});
  useEffect(() => {
    let wanted = true;
    layOut(graph).then(
      (layout) => wanted && setResult({ key, layout }),
      (error: Error) => wanted && setResult({ key, error: error.message }),
    );
    return () => {
      wanted = false;
    };
  }, [key]);
  return result.key === key ? result : {};
}
