import type { JSX } from "preact";
import type { NodeRole } from "../../api.js";
import { Card, type FlowProps } from "./card.js";

const STAGES: readonly (readonly NodeRole[])[] = [
  ["source", "measurement"],
  ["group", "rule"],
  ["shipper"],
  ["destination"],
];

/** The flow on a phone, where a graph's edges have no room: its stages, from top to bottom. */
export function FlowStages(props: FlowProps): JSX.Element {
  return (
    <ol class="stages">
      {STAGES.map((roles) => props.pipeline.nodes.filter(({ role }) => roles.includes(role)))
        .filter((nodes) => nodes.length > 0)
        .map((nodes) => (
          <li key={nodes[0]?.role}>
            {nodes.map((node) => (
              <Card key={node.id} {...props} node={node} />
            ))}
          </li>
        ))}
    </ol>
  );
}
