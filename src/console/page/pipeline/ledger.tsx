/** Where every Record went: the Ledger's two sums, and each loss under its cause. */
import type { JSX } from "preact";
import type { Loss, Pipeline } from "../../api.js";
import { shortNames } from "../short-names.js";
import { Badge, Count, Empty, Panel, type Tone } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";

/** Filtering and expiry are asked for, so they are no cause for alarm. */
export const FATE_TONES: Readonly<Record<string, Tone>> = {
  overflow: "bad",
  dead: "bad",
  evicted: "bad",
  gaps: "warn",
  faults: "warn",
  missing: "bad",
  refused: "bad",
  failed: "bad",
  shed: "bad",
  corrupt: "bad",
};

interface SumsProps<Key extends string> {
  readonly title: string;
  readonly keys: readonly Key[];
  readonly counts: Readonly<Record<string, Readonly<Record<Key, number>>>>;
}

function Sums<Key extends string>({ title, keys, counts }: SumsProps<Key>): JSX.Element {
  return (
    <div class="scroll sums">
      <table aria-label={`${title}s`}>
        <thead>
          <tr>
            <th scope="col">{title}</th>
            {keys.map((key) => (
              <th key={key} scope="col" class="number">
                {key}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {Object.entries(counts).map(([name, row]) => (
            <tr key={name}>
              <td>{name}</td>
              {keys.map((key) => (
                <td key={key} class="number" data-label={key}>
                  <Count value={row[key]} tone={FATE_TONES[key]} />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Ledger({ ledger }: Pick<Pipeline, "ledger">): JSX.Element {
  return (
    <Panel title="Ledger" area="ledger" note="Where every Record went">
      <Sums
        title="Source"
        keys={["received", "accepted", "filtered", "overflow", "dead", "gaps"]}
        counts={ledger.sources}
      />
      <Sums
        title="Destination"
        keys={["routed", "delivered", "pending", "evicted", "dead", "expired"]}
        counts={ledger.destinations}
      />
    </Panel>
  );
}

export function Losses({ losses, nodes }: Pipeline): JSX.Element {
  const names = new Map(nodes.map(({ id, name }) => [id, name]));
  const shortened = shortNames(names.values(), 18);
  const place = ({ node }: Loss): JSX.Element => (
    <span title={names.get(node)}>{shortened(names.get(node) ?? node)}</span>
  );
  const columns: Column<Loss>[] = [
    { title: "At", cell: place, sortBy: ({ node }) => node },
    {
      title: "Fate",
      width: 86,
      minor: true,
      cell: ({ fate }) => <Badge tone={FATE_TONES[fate] ?? "quiet"}>{fate}</Badge>,
      sortBy: ({ fate }) => `${FATE_TONES[fate] ? 0 : 1}${fate}`,
    },
    { title: "Cause", cell: ({ cause }) => <span title={cause}>{cause}</span> },
    {
      title: "Count",
      width: 96,
      number: true,
      cell: (loss) => <Count value={loss.count} tone={FATE_TONES[loss.fate]} />,
      sortBy: (loss) => loss.count,
    },
  ];
  return (
    <Panel title="Losses by cause" area="losses">
      {losses.length === 0 ? (
        <Empty>No Record has been lost or filtered.</Empty>
      ) : (
        <Table
          label="Losses"
          columns={columns}
          rows={losses}
          sortedBy="Fate"
          keyOf={({ node, fate, cause }) => JSON.stringify([node, fate, cause])}
        />
      )}
    </Panel>
  );
}
