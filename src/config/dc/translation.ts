import { absoluteTopic } from "../../plugins/measurements/options.js";
import { EMIT_SOURCE, GRAPH_SOURCE } from "../../record/ledger.js";
import type { Nodes } from "./nodes.js";
import type { Findings, Param } from "./param.js";
import type { Placed } from "./placed.js";

/** What the parts of one translation tell each other. */
export class Translation {
  readonly nodes: Nodes;
  /** The topics that Measurements and Groups publish. */
  readonly outputs: Set<string> = new Set();
  /** The inputs of Groups and Destinations. */
  readonly inputs: Placed<string>[] = [];
  /** Set when something listens to the robot's own topics. */
  needsGraph = false;
  /** The first key that only Vector can honour. */
  needsVector: Param | undefined;
  hasTemplates = false;
  readonly #findings: Findings;
  readonly #ids = new Set<string>([EMIT_SOURCE, GRAPH_SOURCE]);

  constructor(nodes: Nodes, findings: Findings) {
    this.nodes = nodes;
    this.#findings = findings;
  }

  /** The blocks that a list of names selects. */
  listed(node: Param, list: string): [name: string, block: Param][] {
    const seen = new Set<string>();
    return node
      .get(list)
      .names()
      .flatMap(({ value: name, from: path }): [string, Param][] => {
        const block = node.get(name);
        const isFirst = !seen.has(name);
        seen.add(name);
        if (block.isGiven && isFirst) return [[name, block]];
        const fault = block.isGiven
          ? "is listed twice"
          : "has no block of that name beside the list";
        this.#findings.faults.push({ path, message: `"${name}" ${fault}` });
        return [];
      });
  }

  /** DC lets a Measurement and a Group have one name, and the Ledger needs two. */
  idFor(name: string, role: string): string {
    let id = name;
    for (let count = 1; this.#ids.has(id.toLowerCase()); count++) {
      id = `${name}_${role}${count > 1 ? count : ""}`;
    }
    this.#ids.add(id.toLowerCase());
    return id;
  }

  topicsIn(list: Param): Placed<string>[] {
    const topics = list.names().map((topic) => topic.with(absoluteTopic(topic.value)));
    for (const topic of topics) this.inputs.push(topic);
    return topics;
  }

  warn({ from: path }: Placed<unknown>, message: string): void {
    this.#findings.warnings.push({ path, message });
  }
}
