import type { DescMethod } from "@bufbuild/protobuf";

/** As in `ateapi.Control/GetActor`. */
export function rpcName({ parent, name }: DescMethod): string {
  return `${parent.typeName}/${name}`;
}
