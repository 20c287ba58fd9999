import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { onTestFinished } from "vitest";

export const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER = "00f067aa0ba902b7";

export const from = (trace = TRACE, flags = "01") => ({ traceparent: `00-${trace}-${CALLER}-${flags}` });

/** The fields of one number in a protobuf message, of those that hold bytes, text or a message. */
function fields(message: Uint8Array, number: number) {
  const [reader, found] = [new BinaryReader(message), [] as Buffer[]];
  while (reader.pos < reader.len) {
    const [field, type] = reader.tag();
    if (field === number && type === WireType.LengthDelimited) found.push(Buffer.from(reader.bytes()));
    else reader.skip(type);
  }
  return found;
}

function textAttributes(message: Uint8Array, number: number): Record<string, string> {
  const pairs = fields(message, number).map((pair) => [fields(pair, 1), fields(fields(pair, 2)[0], 1)]);
  return Object.fromEntries(pairs.map((pair) => pair.map(String)));
}

/** The numbers are those of OTLP's ExportTraceServiceRequest and the messages in it. */
function spansIn(request: Buffer) {
  return fields(request, 1).flatMap((ofResource) =>
    fields(ofResource, 2)
      .flatMap((ofScope) => fields(ofScope, 2))
      .map((span) => ({
        service: textAttributes(fields(ofResource, 1)[0], 1)["service.name"],
        trace: fields(span, 1)[0].toString("hex"),
        id: fields(span, 2)[0].toString("hex"),
        parent: fields(span, 4)[0]?.toString("hex"),
        name: String(fields(span, 5)),
        attributes: textAttributes(span, 9),
      })),
  );
}

/** An OTLP receiver on loopback. With a `status` of 0 it never answers. */
export async function startCollector(status = 200) {
  const requests: { path?: string; headers: IncomingHttpHeaders; body: Buffer }[] = [];
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, headers: request.headers, body: await buffer(request) });
    if (status) response.writeHead(status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const spans = (trace = TRACE) =>
    requests.flatMap(({ body }) => spansIn(body)).filter((span) => span.trace === trace);

  /** The spans below the caller's, one on each line, indented by depth and otherwise in order of name. */
  function tree(trace = TRACE, parent = CALLER): string[] {
    return spans(trace)
      .filter((span) => span.parent === parent)
      .sort((a, b) => a.name.localeCompare(b.name))
      .flatMap(({ service, name, id, attributes }) => [
        [`${service}: ${name}`, attributes["error.type"] ?? []].flat().join(" ! "),
        ...tree(trace, id).map((line) => `  ${line}`),
      ]);
  }
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  return { env, requests, spans, tree };
}
