/** Who ships for a DC file, and where its data folder and its gate are. */
import { addressText, tcpPort } from "../../plugins/api/endpoint.js";
import { DEFAULT_VECTOR_ADDRESS } from "../vector/keys.js";
import type { Nodes } from "./nodes.js";
import { Placed, unlessEmpty } from "./placed.js";
import type { Translation } from "./translation.js";

const DEFAULT_DATA_DIR = "$HOME/.dc/buffer";

const NO_VECTOR = "it has no effect, since this file needs no Vector: dc-engine delivers by itself";

/** An unmanaged Vector's `data_dir` may be in another container, so the log cannot go there. */
export function dataDirOf({ dc_bridge: node }: Nodes): Placed<string | undefined> {
  const isManaged = node.get("shipper.managed").flag(true);
  return node.get(isManaged ? "shipper.data_dir" : "uploader.data_dir").expanded(DEFAULT_DATA_DIR);
}

export function gateOf({ bridge_ready_gate: node }: Nodes): object {
  const keys = ["service", "timeout_s", "poll_interval_s"];
  return Object.fromEntries(keys.map((key) => [key, node.get(key).kept()]));
}

/** Comes after the Destinations, some of which only Vector can serve. */
export function shipperOf(dc: Translation, forVector: boolean): object {
  const node = dc.nodes.dc_bridge;
  const [host, port] = [node.get("vector_forward_host"), node.get("vector_forward_port")];
  const [managed, bindHost] = [node.get("shipper.managed"), node.get("shipper.bind_host")];
  const [binary, configPath] = [node.get("vector_binary"), node.get("shipper.config_path")];
  const files = node.get("custom_config_files");
  const address = addressText({
    host: host.text() ?? DEFAULT_VECTOR_ADDRESS.host,
    port: port.as(tcpPort) ?? DEFAULT_VECTOR_ADDRESS.port,
  });
  const snippets = files
    .names()
    .map(({ value, from }) => new Placed(value, from, { hasVariables: true }));
  const vector = {
    managed: managed.flag(true) ? undefined : false,
    binary: binary.expanded(),
    config_path: configPath.expanded(),
    data_dir: node.get("shipper.data_dir").expanded(DEFAULT_DATA_DIR),
    bind_host: bindHost.gives(bindHost.text()),
    buffer_size: node.get("shipper.buffer_max_bytes").kept(),
    snippets: files.gives(unlessEmpty(snippets)),
    templates: dc.hasTemplates || undefined,
  };
  const data_dir = dataDirOf(dc.nodes);
  const isChosen = forVector || snippets.length > 0 || vector.managed === false;
  if (!isChosen) {
    dc.needsVector?.warn("only Vector can do this, so the file runs with shipper.mode: vector");
  }
  if (isChosen || dc.needsVector) {
    return { mode: "vector", data_dir, address: host.gives(address), vector };
  }
  for (const param of [binary, configPath, bindHost]) if (param.value) param.warn(NO_VECTOR);
  if (address !== addressText(DEFAULT_VECTOR_ADDRESS)) (port.isGiven ? port : host).warn(NO_VECTOR);
  return { data_dir, max_size: vector.buffer_size };
}
