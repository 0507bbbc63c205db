import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Topic, TopicList } from "../../api.js";
import { count, dateTime, matches, NONE, rate } from "../format.js";
import { linkTo, type Params } from "../route.js";
import { Empty, Notice, Panel, Pending, Search } from "../ui/parts.js";
import { type Column, Table } from "../ui/table.js";
import { keptAcrossTopics } from "./lines.js";
import { gist } from "./payload.js";

function Name({ topic, type, preview, link }: Topic & { link: string }): JSX.Element {
  return (
    <span class="topic">
      <span class="row">
        <a class="clip" href={link} title={topic}>
          {topic}
        </a>
        <span class="muted clip model">{type}</span>
      </span>
      <code class="muted clip">{gist(preview)}</code>
    </span>
  );
}

const COLUMNS: readonly Column<Topic & { link: string }>[] = [
  { title: "Topic and last value", cell: Name, sortBy: ({ topic }) => topic },
  {
    title: "Rate",
    width: 88,
    number: true,
    cell: (topic) => (
      <span title={`Last at ${dateTime(topic.last_ms)}`}>
        {topic.rate === null ? NONE : rate(topic.rate)}
      </span>
    ),
    sortBy: (topic) => topic.rate ?? -1,
  },
];

export function Topics({ list, params }: { list?: TopicList; params: Params }): JSX.Element {
  const [search, setSearch] = useState("");
  const kept = keptAcrossTopics(params);
  const rows = (list?.topics ?? [])
    .filter(({ topic, type }) => matches(search, topic, type ?? ""))
    .map((row) => ({ ...row, link: linkTo("data", { topic: row.topic, ...kept }) }));
  return (
    <Panel
      title="Topics"
      area="topics"
      note={list && count(rows.length)}
      tools={<Search label="Search topics" value={search} onChange={setSearch} />}
    >
      {list?.truncated && <Notice tone="warn">There are more topics than are listed.</Notice>}
      {!list && <Pending />}
      {list && rows.length === 0 && (
        <Empty>{search ? "No topic matches." : "No Record has arrived yet."}</Empty>
      )}
      {rows.length > 0 && (
        <Table
          label="Topics"
          columns={COLUMNS}
          rows={rows}
          rowHeight={50}
          sortedBy="Topic and last value"
          chosen={params.topic}
          keyOf={({ topic }) => topic}
          onChoose={({ link }) => location.assign(link)}
        />
      )}
    </Panel>
  );
}
