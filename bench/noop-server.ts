// The ceiling for any service on this transport: it decodes each request, and answers with an empty message.
import { create, fromBinary, toBinary, type DescMethod, type Message } from "@bufbuild/protobuf";
import { Server, ServerCredentials, type sendUnaryData } from "@grpc/grpc-js";
import { Control, WorkerService } from "../gen/ateapi/service_pb.js";

const server = new Server();

function serveNothing({ parent, name, input, output }: DescMethod): void {
  server.register(
    `/${parent.typeName}/${name}`,
    (_call: unknown, answer: sendUnaryData<Message>) => answer(null, create(output)),
    (response: Message) => Buffer.from(toBinary(output, response)),
    (bytes: Buffer) => fromBinary(input, bytes),
    "unary",
  );
}

[...Control.methods, ...WorkerService.methods].forEach(serveNothing);
server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.error(JSON.stringify({ msg: "listening", grpc: `127.0.0.1:${port}` }));
});
process.on("SIGTERM", () => process.exit(0));
