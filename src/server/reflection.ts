import {
  clone,
  createRegistry,
  type DescFile,
  type DescMethod,
  type DescService,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import { z } from "zod";
import { file_google_rpc_error_details } from "../../gen/google/rpc/error_details_pb.js";
import {
  ServerReflection,
  type ServerReflectionRequest,
  type ServerReflectionResponseSchema,
} from "../../gen/grpc/reflection/v1/reflection_pb.js";
import { reads } from "../api/access.js";
import { type Endpoint, streaming } from "../api/endpoint.js";

type Answer = MessageInitShape<typeof ServerReflectionResponseSchema>["messageResponse"];

/** gRPC's reflection service, answered from the generated descriptors. */
export function reflectionEndpoints(served: readonly DescService[]): Endpoint[] {
  const services = [...served, ServerReflection];
  // The error details are there so that tools can print them.
  const files = withImports([...services.map(({ file }) => file), file_google_rpc_error_details]);
  const registry = createRegistry(...files);

  function fileNamed(name: string): DescFile | undefined {
    return files.find((file) => file.proto.name === name);
  }

  function answer({ messageRequest: request }: ServerReflectionRequest): Answer {
    switch (request.case) {
      case "listServices":
        return {
          case: "listServicesResponse",
          value: { service: services.map(({ typeName }) => ({ name: typeName })) },
        };
      case "fileByFilename":
        return descriptors(fileNamed(request.value));
      case "fileContainingSymbol": {
        // A method or a field is found through what declares it.
        const parent = request.value.slice(0, request.value.lastIndexOf("."));
        return descriptors((registry.get(request.value) ?? registry.get(parent))?.file);
      }
      case "allExtensionNumbersOfType":
        return { case: "allExtensionNumbersResponse", value: { baseTypeName: request.value } };
      default:
        return descriptors(undefined);
    }
  }

  const endpoint = streaming(
    ServerReflection.method.serverReflectionInfo,
    reads([]),
    z.object({}),
    (request) => [{ validHost: request.host, originalRequest: request, messageResponse: answer(request) }],
  );
  // Many tools still ask for v1alpha, which differs only in its name.
  const parent = { ...ServerReflection, typeName: "grpc.reflection.v1alpha.ServerReflection" };
  return [endpoint, { ...endpoint, method: { ...endpoint.method, parent } satisfies DescMethod }];
}

function descriptors(file: DescFile | undefined): Answer {
  if (!file)
    return {
      case: "errorResponse",
      value: { errorCode: Code.NotFound, errorMessage: "no such file or symbol" },
    };
  const fileDescriptorProto = withImports([file]).map(({ proto, dependencies }) =>
    // Generated descriptors leave their imports out.
    toBinary(
      FileDescriptorProtoSchema,
      Object.assign(clone(FileDescriptorProtoSchema, proto), {
        dependency: dependencies.map((each) => each.proto.name),
      }),
    ),
  );
  return { case: "fileDescriptorResponse", value: { fileDescriptorProto } };
}

function withImports(roots: readonly DescFile[]): DescFile[] {
  const files = new Set(roots);
  for (const file of files) for (const dependency of file.dependencies) files.add(dependency);
  return [...files];
}
