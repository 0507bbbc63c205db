/** Finds a message's type in a `protobuf` schema, whose text is a `FileDescriptorSet` in base64. */
import { createRequire } from "node:module";
import type { DescFile, DescMessage } from "@bufbuild/protobuf";
import type { DescriptorProto, FileDescriptorProto } from "@bufbuild/protobuf/wkt";
import type { Schema } from "../../record/record.js";
import { BadRecordError, messageOf } from "../../support/errors.js";
import { SCHEMA_LENGTH_MAX } from "../msg/message-type.js";
import { quoted } from "../payload-value.js";

const load: NodeJS.Require = createRequire(import.meta.url);

/** The messages of a file, nested ones too, by their full names with a leading dot. */
function messagesOf(file: FileDescriptorProto): [name: string, DescriptorProto][] {
  const named = (scope: string, types: DescriptorProto[]): [string, DescriptorProto][] =>
    types.flatMap(
      (type) =>
        [[`${scope}.${type.name}`, type], ...named(`${scope}.${type.name}`, type.nestedType)] as [
          string,
          DescriptorProto,
        ][],
    );
  return named(scopeOf(file), file.messageType);
}

function scopeOf(file: FileDescriptorProto): string {
  return file.package ? `.${file.package}` : "";
}

/**
 * The files that the type needs, each behind those that it uses. The library wants that order and
 * full type names, while protobuf.js writes relative names and lists no imports.
 */
function linkedFiles(files: readonly FileDescriptorProto[], root: string): FileDescriptorProto[] {
  const homes = new Map<string, FileDescriptorProto>();
  for (const file of files) {
    for (const [scope, { enumType }] of [[scopeOf(file), file] as const, ...messagesOf(file)]) {
      for (const { name } of enumType) homes.set(`${scope}.${name}`, file);
    }
    for (const [name] of messagesOf(file)) homes.set(name, file);
  }
  const fullName = (written: string, scope: string): string => {
    const steps = written.startsWith(".") ? [] : scope.split(".");
    const meanings = steps.map((_, at) =>
      [...steps.slice(0, steps.length - at), written].join("."),
    );
    const found = [...meanings, written].find((name) => homes.has(name));
    if (found === undefined) throw new Error(`it does not define ${quoted(written)}`);
    return found;
  };
  const [met, ordered] = [new Set<FileDescriptorProto>(), [] as FileDescriptorProto[]];
  const add = (typeName: string): void => {
    const file = homes.get(typeName) as FileDescriptorProto;
    if (met.has(file)) return;
    met.add(file);
    // None of these affects a message's fields, and each could name a file that is left out.
    Object.assign(file, { dependency: [], publicDependency: [], service: [], extension: [] });
    for (const [scope, type] of messagesOf(file)) {
      type.extension = [];
      for (const field of type.field.filter(({ typeName }) => typeName)) {
        field.typeName = fullName(field.typeName, scope);
        add(field.typeName);
      }
    }
    ordered.push(file);
  };
  add(fullName(root, ""));
  return ordered;
}

/** Throws `BadRecordError`. */
export function descriptorOf({ name, encoding, text }: Schema): DescMessage {
  const library: typeof import("@bufbuild/protobuf") = load("@bufbuild/protobuf");
  const wkt: typeof import("@bufbuild/protobuf/wkt") = load("@bufbuild/protobuf/wkt");
  try {
    if (encoding !== "protobuf")
      throw new Error(`its encoding is ${quoted(encoding)}, not "protobuf"`);
    if (!text) throw new Error("it is empty");
    if (text.length > SCHEMA_LENGTH_MAX)
      throw new Error(`it is longer than ${SCHEMA_LENGTH_MAX} characters`);
    const set = library.fromBinary(wkt.FileDescriptorSetSchema, Buffer.from(text, "base64"));
    // Some writers leave out the files that come with protobuf.
    const standard: DescFile[] = [
      wkt.file_google_protobuf_timestamp,
      wkt.file_google_protobuf_duration,
      wkt.file_google_protobuf_wrappers,
      wkt.file_google_protobuf_empty,
    ];
    const copies = standard.map(({ proto }) => library.clone(wkt.FileDescriptorProtoSchema, proto));
    set.file = linkedFiles([...copies, ...set.file], name);
    const type = library.createFileRegistry(set).getMessage(name.replace(/^\./, ""));
    if (!type) throw new Error("it does not define that message");
    return type;
  } catch (error) {
    const cause = messageOf(error) || "its descriptors are not valid";
    throw new BadRecordError(`cannot use the schema of ${quoted(name)}: ${cause}`);
  }
}
