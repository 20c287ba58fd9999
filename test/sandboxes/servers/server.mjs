// The routes of the busybox test image, from Node. The count is in memory alone.
import { exec } from "node:child_process";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

let count = 0;

async function answer(request, response) {
  if (request.url === "/echo") return request.pipe(response);
  if (request.url === "/throw") return setImmediate(fail, 10);
  if (request.url !== "/cgi-bin/run") return response.end(request.url === "/ready" ? "" : String(++count));
  exec(await text(request), (_, output, errors) => response.end(output + errors));
}

function fail(depth) {
  if (depth > 0) fail(depth - 1);
  for (let line = 1; line <= 6; line++) console.log(`log line ${line} ${"-".repeat(200)}`);
  throw new Error("the one line that matters");
}

createServer(answer).listen(8080, process.env.HOST);
if (process.env.SOCKET) createServer(answer).listen(process.env.SOCKET);
