import assert from "node:assert/strict";
import { codecFor } from "../../../src/formats/payload.js";
import { BadRecordError } from "../../../src/support/errors.js";
import { PROTOBUF, ROS1 } from "../../support/typed-messages.js";
import { mutateBytes } from "../mutate.js";
import { refused, type Target } from "../target.js";

function targetOf({ encoding, language, type, definition, payload }): Target {
  const form = language === "protobuf" ? "base64" : "utf8";
  const intact = { name: type, encoding: language, text: definition };
  return () => (random) => {
    const isSchemaChanged = random.oneIn(10);
    const schema = isSchemaChanged
      ? { ...intact, text: mutateBytes(random, Buffer.from(definition, form)).toString(form) }
      : intact;
    try {
      const bytes = isSchemaChanged ? payload : mutateBytes(random, Buffer.from(payload));
      assert.equal(typeof JSON.parse(codecFor({ encoding, schema }).json(bytes)), "object");
      return true;
    } catch (error) {
      return refused(error, BadRecordError);
    }
  };
}

export const ros1: Target = targetOf(ROS1);
export const protobuf: Target = targetOf(PROTOBUF);
