/** The other forms in which a ROS type arrives: IDL in a recording, and a node's own description. */
import assert from "node:assert/strict";
import { cdrCodec } from "../../../src/formats/cdr/codec.js";
import { encoderFor } from "../../../src/formats/cdr/encoder.js";
import { openDefinitions } from "../../../src/formats/msg/definitions.js";
import { msgTextOfIdl } from "../../../src/formats/msg/idl.js";
import { definitionIn, GET_TYPE_DESCRIPTION } from "../../../src/protocols/ros/type-description.js";
import { BadRecordError } from "../../../src/support/errors.js";
import { RULE } from "../../formats/cdr-support.js";
import { mutateBytes, mutateText } from "../mutate.js";
import { attempt, refused, type Target } from "../target.js";

const IDL = `${RULE}
IDL: p/msg/Root
#include "p/msg/T0.idl"
module p { module msg {
  typedef double double__3[3];
  module Root_Constants { const int32 LIMIT = 5; };
  @verbatim (language="comment", text="Every kind of field.")
  struct Root {
    @default (value=7) uint8 small;
    string<8> text;
    wstring name;
    double__3 spread;
    sequence<int16, 2> few;
    sequence<p::msg::T0> inner;
  };
}; };
${RULE}
IDL: p/msg/T0
module p { module msg { struct T0 { uint8 structure_needs_at_least_one_member; }; }; };`;

const IDL_WORDS = [
  ...[
    "module m {",
    "};",
    "struct",
    "Root",
    "T0",
    "p::msg::Root r;",
    "typedef",
    "const",
    "::",
    "<",
    ">",
  ],
  ...[
    "enum E { A };",
    "union U switch (long) { case 1: long a; };",
    "sequence<",
    "[2]",
    "[9999999999]",
  ],
  ...["boolean", "octet", "long double", "unsigned long long", "@key", "/*", "//", '"', "LIMIT"],
];

export const idl: Target = () => (random) => {
  const name = "p/msg/Root";
  const [text] = attempt(() => msgTextOfIdl(name, mutateText(random, IDL, IDL_WORDS)));
  if (text === undefined) return false;
  const schema = { name, encoding: "ros2msg", text };
  const [own] = attempt(() => encoderFor(schema)({}));
  if (own) assert.equal(typeof cdrCodec(schema).decode(own), "object");
  return own !== undefined;
};

function describe(type_name, fields) {
  const described = Object.entries(fields).map(([name, [type_id, nested_type_name = ""]]) => {
    return { name, type: { type_id, nested_type_name } };
  });
  return { type_name, fields: described };
}

/** An answer of `get_type_description`. */
export const typeDescription: Target = () => {
  const [type, time] = ["std_msgs/msg/Header", "builtin_interfaces/msg/Time"];
  const { typeHash } = openDefinitions([]).schemaFor(type);
  const { response: text } = GET_TYPE_DESCRIPTION;
  const schema = { name: "type_description_interfaces/msg/Response", encoding: "ros2msg", text };
  const raw_file_contents = "builtin_interfaces/Time stamp # when\nstring frame_id";
  const answer = encoderFor(schema)({
    successful: true,
    type_description: {
      type_description: describe(type, { stamp: [1, time], frame_id: [17] }),
      referenced_type_descriptions: [describe(time, { sec: [6], nanosec: [7] })],
    },
    type_sources: [{ type_name: type, encoding: "msg", raw_file_contents }],
  });
  const codec = cdrCodec(schema);
  return (random) => {
    try {
      const definition = definitionIn(codec.decode(mutateBytes(random, answer)), {
        type,
        typeHash,
      });
      assert.equal(definition.typeHash, typeHash);
      return true;
    } catch (error) {
      return refused(error, error instanceof BadRecordError ? BadRecordError : Error);
    }
  };
};
