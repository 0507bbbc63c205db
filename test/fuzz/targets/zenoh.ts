import { attachmentOf, parseAttachment } from "../../../src/protocols/ros/zenoh/attachment.js";
import { dataKey, parseDataKey } from "../../../src/protocols/ros/zenoh/keys.js";
import { endpointToken, parseToken } from "../../../src/protocols/ros/zenoh/tokens.js";
import { Declaration, Extension, Flag, Transport } from "../../../src/protocols/zenoh/codes.js";
import { BatchDecoder, NetworkDecoder, Reader } from "../../../src/protocols/zenoh/decode.js";
import * as encode from "../../../src/protocols/zenoh/encode.js";
import { answerInitAck } from "../../../src/protocols/zenoh/tcp-link.js";
import { USUAL_QOS } from "../../../src/record/qos.js";
import { mutateBytes, mutateText } from "../mutate.js";
import { attempt, hexes, type Target } from "../target.js";

const TOKENS = hexes("00 04 05 25 66 80 ff ffffffff0f ffffffffffffffffff 1d 1e 1f 1a 9d c3 5f 31");
const SESSION = "ab".repeat(16);
const TOPIC = { name: "/a/b", type: "std_msgs/msg/String", typeHash: `RIHS01_${"0".repeat(64)}` };
const NODE = { domain: 0, sessionId: SESSION, nodeId: 1, nodeName: "/n/node" };

function networkMessages(key: string, token: string) {
  const attachment = attachmentOf({ sequence: 1, sourceTime: 5n, gid: SESSION });
  const message = { key, payload: Buffer.from("payload"), attachment, time: 10n ** 18n };
  return [
    encode.declare(Declaration.keyId, 1, "0/a"),
    encode.declare(Declaration.token, 2, token),
    encode.declare(Declaration.queryable, 3, key),
    encode.push(message, SESSION, true),
    encode.push({ ...message, payload: Buffer.alloc(300) }, SESSION, false),
    encode.request(4, { ...message, parameters: "a=b" }, 100),
    encode.reply(4, message, SESSION),
    encode.errorReply(4, key, "no"),
    encode.responseFinal(4),
    encode.tokenInterest(5, "**"),
    encode.undeclare(Declaration.token, 2),
  ].map(encode.join);
}

/** One frame, or the fragments of one message. */
function batchesOf(random, messages: Buffer[]) {
  if (random.oneIn(2)) return [encode.join([Transport.frame | Flag.reliable, 0, ...messages])];
  const [whole] = messages;
  const size = 1 + random.below(whole.length);
  return Array.from({ length: Math.ceil(whole.length / size) }, (_, number) => {
    const header = Transport.fragment | ((number + 1) * size < whole.length ? Flag.more : 0);
    const first = number === 0 ? [Extension.firstFragment] : undefined;
    const head = encode.headed(header, encode.varint(number), [Extension.priority, 5], first);
    return encode.join([...head, whole.subarray(number * size, (number + 1) * size)]);
  });
}

const sample = ({ key, attachment }) => [parseDataKey(key), parseAttachment(attachment)];
const ignore = () => {};
const EVENTS = { sample, token: parseToken, request: ignore, replyError: ignore, final: ignore };

export const zenoh: Target = () => {
  const key = dataKey(0, TOPIC);
  const token = endpointToken(NODE, 2, { ...TOPIC, kind: "publisher", qos: USUAL_QOS });
  const valid = networkMessages(key, token);
  return (random) => {
    const all = random.oneIn(4)
      ? networkMessages(mutateText(random, key), mutateText(random, token, [..."/:,%"]))
      : valid;
    const batches = batchesOf(random, all.slice(random.below(all.length)));
    const at = random.below(batches.length);
    if (all === valid) batches[at] = mutateBytes(random, batches[at], TOKENS);
    const network = new NetworkDecoder({ ...EVENTS, reply: (_, given) => sample(given) }, 200);
    const decoder = new BatchDecoder((reader, cut) => network.decode(reader, cut), 400);
    decoder.marksFirstFragments = !random.oneIn(4);
    const decodeAll = () => batches.map((batch) => decoder.decode(new Reader(batch)));
    return attempt(decodeAll, Error).length > 0;
  };
};

export const zenohHandshake: Target = () => {
  const fields = [9, 0xf0, Buffer.alloc(16, 7), 0x0a, 0xff, 0xff, ...encode.blob(Buffer.alloc(9))];
  const header = Transport.init | Flag.acknowledges | Flag.sizes;
  const ack = encode.join(encode.headed(header, fields, [Extension.patchLevel, 1]));
  return (random) =>
    attempt(() => answerInitAck(new Reader(mutateBytes(random, ack, TOKENS))), Error).length > 0;
};
