// A workload for the process driver. Each request to / counts one more, and the count is kept in the
// durable directory `data`, so it survives a suspend. counter.yaml is its template.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

const file = join(process.env.BERTH_VOLUME_DATA ?? "/data", "count");
let count = existsSync(file) ? Number(readFileSync(file, "utf8")) : 0;

createServer((request, response) => {
  if (request.url === "/ready") return response.end("ready\n");
  if (request.url !== "/") return response.writeHead(404).end();
  // A snapshot may be taken between any two steps, so the file is replaced whole.
  writeFileSync(`${file}.next`, String(++count));
  renameSync(`${file}.next`, file);
  return response.end(`${count}\n`);
}).listen(Number(process.env.PORT ?? 8080), "127.0.0.1");
