import { expect, test } from "vitest";
import { referencesIn } from "../../src/actors/uploads/intents.js";

const found = (data, id = "s3") =>
  referencesIn(data).map((reference) => [reference.path, reference.keyAt(id)]);

const plain = { local_paths: { raw: "/a" }, remote_paths: { s3: { raw: "k" } } };

test.each([
  ["at the top", plain],
  ["nested", { group: { camera: plain } }],
  ["in a list", { cameras: [1, plain] }],
  ["as JSON pointers", { "/local_paths/raw": "/a", "/remote_paths/s3/raw": "k" }],
  ["nested, then as pointers", { "/c/local_paths/raw": "/a", "/c/remote_paths/s3/raw": "k" }],
  ["joined by dots", { "c.local_paths.raw": "/a", "c.remote_paths.s3.raw": "k" }],
  ["as pointers in a Group", { "c./local_paths/raw": "/a", "c./remote_paths/s3/raw": "k" }],
  ["half flattened", { "c.local_paths": { raw: "/a" }, "c.remote_paths.s3": { raw: "k" } }],
  ["as lists", { local_paths: ["/a"], remote_paths: { s3: ["k"] } }],
  ["as single texts", { local_paths: "/a", remote_paths: { s3: "k" } }],
  ["beside unsaved ones", { ...plain, local_paths: { raw: "/a", rotated: "", other: null } }],
])("finds a File and its key %s", (_, data) => {
  expect(found(data)).toEqual([["/a", "k"]]);
});

test("each File takes the key beside it, and no other's", () => {
  const data = { "a.local_paths.f": "/a", "b.local_paths.f": "/b", "b.remote_paths.s3.f": "kb" };
  expect(found({ ...data, inner: plain })).toEqual([
    ["/a", undefined],
    ["/b", "kb"],
    ["/a", "k"],
  ]);
});

test("dots in an id or a label, and the names of an object's own members, are plain text", () => {
  const data = JSON.parse(
    '{"local_paths":{"a.b":"/a","__proto__":"/b"},"remote_paths":{"s.3":{"a.b":"k","__proto__":"p"}}}',
  );
  expect(found(data, "s.3")).toEqual([
    ["/a", "k"],
    ["/b", "p"],
  ]);
  expect(found(plain, "constructor")).toEqual([["/a", undefined]]);
});

test.each([null, 3, "local_paths", { my_local_paths: { a: "/a" } }, { local_paths_old: "/a" }])(
  "finds none in %j",
  (data) => expect(found(data)).toEqual([]),
);
