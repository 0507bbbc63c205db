import { expect, test } from "vitest";
import { msgTextOfIdl } from "../../src/formats/msg/idl.js";

const ROOT = "module p { module msg { struct Root { uint8 n; }; }; };";
const nested = (depth) => `${"module m {".repeat(depth)} const uint8 N = 1; ${"};".repeat(depth)}`;

test("IDL with modules nested past the limit is refused before it is parsed", () => {
  expect(msgTextOfIdl("p/msg/Root", ROOT + nested(64))).toContain("uint8 n");
  for (const depth of [65, 2000]) {
    expect(() => msgTextOfIdl("p/msg/Root", ROOT + nested(depth))).toThrow("more than 64 braces");
  }
});
