import { execFileSync } from "node:child_process";
import { type DescMethod, type DescService, fromBinary } from "@bufbuild/protobuf";
import {
  FileDescriptorProtoSchema,
  FileDescriptorSetSchema,
  ServiceDescriptorProtoSchema,
} from "@bufbuild/protobuf/wkt";
import type { Access } from "../../../src/api/access.js";
import { codeName, codeOf } from "../../../src/api/status.js";
import { type Reason, Refusal } from "../../../src/model/refusal.js";
import { ENDPOINTS } from "../../support/endpoints.js";
import { read, ROOT } from "../pages.js";
import { code, page, table } from "./markdown.js";

const REASONS_PROTO = "proto/ateapi/service.proto";

export function rpcsPage() {
  // The descriptors in gen/ have no comments, so the protos are compiled again.
  const { file: files } = fromBinary(
    FileDescriptorSetSchema,
    execFileSync("node_modules/.bin/buf", ["build", "--output", "-"], { cwd: ROOT }),
  );
  const services = [...new Set(ENDPOINTS.map(({ method }) => method.parent))];
  services.sort((a, b) => (a.typeName < b.typeName ? -1 : 1));

  function commentOn(service: DescService, method?: DescMethod) {
    const path = [FileDescriptorProtoSchema.field.service.number, service.file.services.indexOf(service)];
    if (method) path.push(ServiceDescriptorProtoSchema.field.method.number, service.methods.indexOf(method));
    const { location } = files.find(({ name }) => name === service.file.proto.name)!.sourceCodeInfo!;
    return location
      .find((each) => each.path.join() === path.join())!
      .leadingComments.replace(/^ /gm, "")
      .trim();
  }

  function section(service: DescService) {
    const proto = `proto/${service.file.proto.name}`;
    const rows = service.methods.map((method) => {
      const { access } = ENDPOINTS.find((endpoint) => endpoint.method === method)!;
      const comment = commentOn(service, method).replace(/\s+/g, " ");
      if (!comment) throw new Error(`say what ${method.name} does, in a comment in ${proto}`);
      return [code(method.name), callersOf(access), access.changes ? "yes" : "no", comment];
    });
    return [
      `## ${service.typeName}`,
      `Declared in [${proto}](../../${proto}).`,
      commentOn(service),
      table(["RPC", "Role", "Changes", "Does"], rows),
    ];
  }

  return page(
    "RPCs and errors",
    "the comments in `proto/`, and from `src/api`",
    "[The API](../api.md) says how to call these. The [roles](../security.md#roles) count only on a server with a policy. A call\n" +
      "that changes something is audited, and the client does not repeat it unless that is safe.",
    ...services.flatMap(section),
    "## Errors",
    table(["Reason", "Code", "Meaning"], reasons()),
  );
}

function callersOf(access: Access) {
  return access.public ? "anyone" : access.roles.join(" or ") || "anyone authenticated";
}

function reasons() {
  const meanings = read(REASONS_PROTO).replaceAll("\n//   ", " ");
  return (read("src/model/refusal.ts").match(/(?<=^ +\| ")\w+/gm) as Reason[]).sort().map((reason) => {
    const meaning = new RegExp(`^// ${reason}: (.*)`, "m").exec(meanings)?.[1];
    if (!meaning) throw new Error(`say what ${reason} means, at the end of ${REASONS_PROTO}`);
    return [code(reason), codeName(codeOf(new Refusal(reason, ""))), meaning];
  });
}
