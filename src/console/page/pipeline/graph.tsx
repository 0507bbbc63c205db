import type { ElkNode } from "elkjs/lib/elk-api.js";
import type { JSX } from "preact";
import type { NodeRole, PipelineEdge, PipelineNode } from "../../api.js";
import { rate } from "../format.js";
import { Canvas, Edge, placed } from "../graph/canvas.js";
import { useLayout } from "../graph/layout.js";
import { Pending } from "../ui/parts.js";
import { Card, type FlowProps, HEALTH_TONES } from "./card.js";

type Nodes = ReadonlyMap<string, PipelineNode>;

function idOf({ from, to }: PipelineEdge): string {
  return JSON.stringify([from, to]);
}

/** A box grows for a long name, first in width and then in lines. The sizes are pixels. */
const [WIDTH_MIN, WIDTH_MAX, CHARACTER_WIDTH, BESIDE_NAME, LINE_HEIGHT] = [204, 300, 7.5, 80, 19];

/** Its size follows from its name alone, so that changing numbers never move the graph. */
function boxOf({ id, role, name }: PipelineNode): ElkNode {
  const nameWidth = name.length * CHARACTER_WIDTH;
  const width = Math.min(WIDTH_MAX, Math.max(WIDTH_MIN, nameWidth + BESIDE_NAME));
  return {
    id,
    width,
    height: 49 + LINE_HEIGHT * Math.ceil(nameWidth / (width - BESIDE_NAME)),
    // Everything leads to the Shipper, so its edges meet in one arrow.
    ports: role === "shipper" ? [{ id: `into ${id}` }] : [],
    layoutOptions: {
      "elk.layered.layering.layerConstraint": role === "destination" ? "LAST" : "NONE",
    },
  };
}

function graphOf(nodes: Nodes, edges: readonly PipelineEdge[]): ElkNode {
  const is = (role: NodeRole, id: string): boolean => nodes.get(id)?.role === role;
  const layoutOptions = { "elk.edgeLabels.inline": "true" };
  return {
    id: "the sheet",
    layoutOptions: {
      "elk.padding": "[top=24,left=20,bottom=52,right=20]",
      "elk.spacing.nodeNode": "16",
      "elk.layered.spacing.nodeNodeBetweenLayers": "20",
      "elk.layered.spacing.edgeNodeBetweenLayers": "14",
      "elk.layered.nodePlacement.bk.fixedAlignment": "BALANCED",
      "elk.layered.thoroughness": "40",
      "elk.separateConnectedComponents": "false",
    },
    children: [...nodes.values()].map(boxOf),
    edges: edges.map((edge) => ({
      id: idOf(edge),
      sources: [edge.from],
      targets: [is("shipper", edge.to) ? `into ${edge.to}` : edge.to],
      // Nothing counts what passes a Rule.
      labels:
        is("rule", edge.from) || is("rule", edge.to)
          ? []
          : [{ text: "rate", width: 62, height: 17, layoutOptions }],
    })),
  };
}

export function FlowGraph(props: FlowProps): JSX.Element {
  const { pipeline, chosen } = props;
  const nodes = new Map(pipeline.nodes.map((node) => [node.id, node]));
  const edges = pipeline.edges.filter(({ from, to }) => nodes.has(from) && nodes.has(to));
  const { layout, error } = useLayout(graphOf(nodes, edges));
  if (!layout) return <Pending error={error} />;
  const begins = pipeline.backpressure.map(({ node }) => node);
  const lookOf = ({ to }: PipelineEdge): string =>
    begins.includes(to) ? HEALTH_TONES[nodes.get(to)?.health ?? "slow"] : "";
  const focus = layout.nodes.get(chosen ?? begins[0] ?? "shipper:shipper");
  const height = `clamp(240px, ${layout.height + 2}px, 72vh)`;
  return (
    <Canvas label="The flow of Records" layout={layout} focus={focus} height={height}>
      <svg aria-hidden="true">
        {/* Edges share stretches, so the coloured ones are drawn last. */}
        {edges
          .toSorted((a, b) => lookOf(a).length - lookOf(b).length)
          .map((edge) => (
            <Edge key={idOf(edge)} route={layout.edges.get(idOf(edge))} look={lookOf(edge)} />
          ))}
      </svg>
      {edges.map((edge) => {
        const box = layout.edges.get(idOf(edge))?.label;
        if (!box || edge.rate === null) return null;
        return (
          <div key={idOf(edge)} class="box flow" style={placed(box)} title={edge.inputs.join("\n")}>
            <span>{rate(edge.rate)}</span>
          </div>
        );
      })}
      {pipeline.nodes.map((node) => (
        <Card key={node.id} {...props} node={node} box={layout.nodes.get(node.id)} />
      ))}
    </Canvas>
  );
}
