import type { JSX } from "preact";
import type { Pipeline, PipelineNode } from "../../api.js";
import { bytes, count, duration, NONE, plural, rate } from "../format.js";
import { go } from "../route.js";
import { usePhone } from "../ui/hooks.js";
import { IconButton } from "../ui/icon.js";
import { Empty, Fact, Figure, Notice, Panel, Pending } from "../ui/parts.js";
import type { ViewProps } from "../view.js";
import { backlogOf, roleOf } from "./card.js";
import { DeadLetters } from "./dead-letters.js";
import { FlowGraph } from "./graph.js";
import { Ledger, Losses } from "./ledger.js";
import { FlowStages } from "./stages.js";
import { Uploads } from "./uploads.js";

const FILE_FATES = /missing|refused|failed|shed|corrupt/;

function sum<Item>(items: readonly Item[], of: (item: Item) => number | null): number {
  return items.reduce((total, item) => total + (of(item) ?? 0), 0);
}

function Summary({ nodes, ledger, losses, backpressure }: Pipeline): JSX.Element {
  const destinations = nodes.filter(({ role }) => role === "destination");
  // A File that waits for two Destinations is still one File.
  const queues = nodes.filter(
    ({ role, unit }) => role === (unit === "files" ? "shipper" : "destination"),
  );
  const files = sum(queues, (node) => (node.unit === "files" ? node.backlog : 0));
  const filesLost = sum(losses, (loss) => (FILE_FATES.test(loss.fate) ? loss.count : 0));
  const oldest = Math.max(0, ...queues.map((node) => node.backlog_age_ms ?? 0));
  const lost = sum(losses, (loss) => (/overflow|evicted|gaps/.test(loss.fate) ? loss.count : 0));
  const notes = [files > 0 && plural(files, "File"), oldest >= 1000 && `${duration(oldest)} old`];
  return (
    <dl class="figures">
      <Figure
        label="Delivered"
        value={ledger.running ? rate(sum(destinations, (node) => node.rate)) : NONE}
      />
      <Figure
        label="Backlog"
        value={count(sum(queues, (node) => node.backlog))}
        note={notes.filter(Boolean).join(", ")}
        tone={backpressure.length > 0 ? "warn" : undefined}
      />
      <Figure label="Log on disk" value={bytes(sum(Object.values(ledger.lanes), (l) => l.bytes))} />
      <Figure label="Records lost" value={count(lost)} tone={lost > 0 ? "bad" : undefined} />
      {filesLost > 0 && <Figure label="Files lost" value={count(filesLost)} tone="bad" />}
    </dl>
  );
}

function NodeFacts({ node, edges }: { node: PipelineNode } & Pick<Pipeline, "edges">): JSX.Element {
  const inputs = new Set(edges.filter(({ to }) => to === node.id).flatMap((edge) => edge.inputs));
  return (
    <aside class="node-facts" aria-label={node.name}>
      <dl class="facts">
        <Fact label={roleOf(node)}>
          {node.name}: {node.state}, {backlogOf(node)}
        </Fact>
        {inputs.size > 0 && <Fact label="Takes">{[...inputs].join(", ")}</Fact>}
        {node.parked > 0 && <Fact label="Dead letters">{count(node.parked)}</Fact>}
        {node.error && <Fact label="Error">{node.error}</Fact>}
      </dl>
      <IconButton icon="close" label="Close" onClick={() => go({ node: undefined })} />
    </aside>
  );
}

export function PipelineView({ known: { pipeline }, params }: ViewProps): JSX.Element {
  const Flow = usePhone() ? FlowStages : FlowGraph;
  if (!pipeline) return <Pending />;
  const nodes = new Map(pipeline.nodes.map((node) => [node.id, node]));
  const chosen = nodes.get(params.node ?? "");
  return (
    <>
      <Summary {...pipeline} />
      <Panel title="Flow" area="flow" note="Records a second">
        {pipeline.backpressure.map(({ node, reason }) => (
          <Notice key={node} tone={nodes.get(node)?.health === "down" ? "bad" : "warn"}>
            <strong>Backpressure:</strong> {reason}
            <span class="notice-cause">
              {nodes.get(node)?.role === "destination" && nodes.get(node)?.error}
            </span>
          </Notice>
        ))}
        {nodes.size > 0 ? (
          <Flow pipeline={pipeline} chosen={chosen?.id} />
        ) : (
          <Empty>No engine has run here yet.</Empty>
        )}
        {chosen && <NodeFacts node={chosen} edges={pipeline.edges} />}
      </Panel>
      <Ledger ledger={pipeline.ledger} />
      <Losses {...pipeline} />
      <DeadLetters />
      <Uploads uploads={pipeline.uploads} />
    </>
  );
}
