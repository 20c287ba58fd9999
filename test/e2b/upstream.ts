import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

/** Stands for the internet, on loopback. `git.test` serves the repositories in a directory to `me:secret`. */
export async function startUpstream(repositories: string) {
  const server = createServer((request, response) => {
    if (request.headers.host !== "git.test") response.end(`hello from ${request.headers.host}`);
    else if (request.headers.authorization === `Basic ${btoa("me:secret")}`) void serveGit(request, response);
    else response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
  });

  async function serveGit(request: IncomingMessage, response: ServerResponse) {
    const [PATH_INFO, QUERY_STRING] = request.url!.split("?");
    const env = {
      ...{
        PATH: process.env.PATH,
        GIT_PROJECT_ROOT: repositories,
        GIT_HTTP_EXPORT_ALL: "1",
        REMOTE_USER: "me",
      },
      ...{
        PATH_INFO,
        QUERY_STRING,
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers["content-type"],
      },
    };
    const backend = spawn("git", ["http-backend"], { env });
    request.pipe(backend.stdin.on("error", () => undefined));
    const answer = await buffer(backend.stdout);
    const end = answer.indexOf("\r\n\r\n");
    const [, type = "text/plain"] = /^content-type: (.*)$/im.exec(answer.toString("latin1", 0, end)) ?? [];
    response.setHeader("content-type", type).end(answer.subarray(end + 4));
  }

  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const routes = ["web", "other", "git"].map((name) => `${name}.test:80=127.0.0.1:${port}`).join();
  return { routes, close: () => void server.close().closeAllConnections() };
}
