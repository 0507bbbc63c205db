import type { Config } from "../../config/model.js";
import { ALERTS_TOPIC } from "../../record/alert.js";
import { matchesTopic } from "../../record/record.js";
import type { PipelineEdge, PipelineNode } from "../api.js";

export const SHIPPER_NODE = "shipper:shipper";
export const UPLOADER_NODE = "shipper:uploader";

/** Has the rate of Records that went from a node into the log, or from the log towards it. */
export interface CountedNode extends PipelineNode {
  readonly logRate: number | null;
}

interface Supplier {
  readonly node: string;
  /** Undefined for a Source, whose topics are known only as they come. */
  readonly topic: string | undefined;
}

function suppliersOf(nodes: readonly CountedNode[], config: Config): Supplier[] {
  const services = [config.ruleEngine, config.captures, config.ingest, config.files];
  const outputs = new Map([
    ...services.flatMap((service) => Object.entries(service?.outputs ?? {})),
    ...config.collectors.map(({ id, output }) => [id, output] as const),
  ]);
  return nodes
    .filter(({ role }) => role === "source" || role === "measurement" || role === "group")
    .map(({ id, name }) => ({ node: id, topic: outputs.get(name) }));
}

/** An input that nothing inside the engine makes is drawn from every Source. */
function edgesInto(to: string, inputs: readonly string[], all: Supplier[]): PipelineEdge[] {
  const suppliers = all.filter(({ node }) => node !== to);
  const makes = (input: string, { topic }: Supplier): boolean =>
    topic !== undefined && matchesTopic(input, topic);
  const isOutside = (input: string): boolean => !all.some(({ topic }) => topic === input);
  return suppliers.flatMap((supplier) => {
    const taken = [...new Set(inputs)].filter((input) =>
      supplier.topic === undefined ? isOutside(input) : makes(input, supplier),
    );
    return taken.length > 0 ? [{ from: supplier.node, to, rate: null, inputs: taken }] : [];
  });
}

function innerEdges(nodes: readonly CountedNode[], config: Config): PipelineEdge[] {
  const suppliers = suppliersOf(nodes, config);
  const sources = suppliers.filter(({ topic }) => topic === undefined);
  const alerts = suppliers.find(({ topic }) => topic === ALERTS_TOPIC);
  const files = config.files?.destinations ?? [];
  const filesInputs = files.flatMap(({ inputs }) => inputs);
  return [
    ...config.collectors.flatMap(({ role, id, inputs }) => {
      const topics = inputs.map(({ topic }) => topic);
      return edgesInto(`${role}:${id}`, topics, suppliers);
    }),
    ...nodes.flatMap(({ id, role }) => {
      if (role !== "rule") return [];
      const feeding = sources.filter(({ node }) => feedsRules(config, node));
      const out = alerts ? [{ from: id, to: alerts.node, rate: null, inputs: [ALERTS_TOPIC] }] : [];
      return [
        ...feeding.map(({ node }) => ({ from: node, to: id, rate: null, inputs: [] })),
        ...out,
      ];
    }),
    ...edgesInto(UPLOADER_NODE, filesInputs, suppliers),
    ...files.map(({ id, inputs }) => {
      return { from: UPLOADER_NODE, to: `destination:${id}`, rate: null, inputs };
    }),
  ];
}

function feedsRules({ ruleEngine }: Config, node: string): boolean {
  return ruleEngine?.rule_sources?.some((id) => node === `source:${id}`) ?? true;
}

/** Without a configuration there is only what the Ledger says: all meets at the Shipper. */
export function edgesOf(nodes: readonly CountedNode[], config?: Config): PipelineEdge[] {
  const inner = config ? innerEdges(nodes, config) : [];
  const logged = nodes.flatMap(({ id, role, name, unit, logRate: rate }): PipelineEdge[] => {
    if (role === "rule" || role === "shipper") return [];
    if (role !== "destination") {
      const output = config?.collectors.find((collector) => collector.id === name)?.output;
      return [{ from: id, to: SHIPPER_NODE, rate, inputs: output ? [output] : [] }];
    }
    if (inner.some(({ to }) => to === id)) return [];
    if (unit === "files") return [{ from: UPLOADER_NODE, to: id, rate, inputs: [] }];
    const inputs = config?.destinations.find((entry) => entry.id === name)?.inputs ?? [];
    return [{ from: SHIPPER_NODE, to: id, rate, inputs }];
  });
  return [...logged, ...inner];
}
