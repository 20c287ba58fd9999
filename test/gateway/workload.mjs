// A workload for the tests of the way into a sandbox. Any path that is not named here describes the request.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

let flooded = 0;

const routes = {
  "/print": (_, response, query) => process.stdout.write(query.get("text"), () => response.end()),
  "/echo": (request, response) => {
    response.flushHeaders();
    request.pipe(response);
  },
  "/cookies": (_, response) => response.writeHead(418, { "set-cookie": ["a=1", "b=2"] }).end("tea"),
  "/half": (request, response) => response.write("half", () => request.socket.destroy()),
  "/garbage": (request) => request.socket.end("HTTP/1.1 042 What\r\n\r\n"),
  "/flooded": (_, response) => response.end(String(flooded)),
  "/flood": (_, response) => {
    const chunk = Buffer.alloc(2 ** 20);
    const more = () => {
      flooded++;
      response.write(chunk, (error) => error || more());
    };
    more();
  },
};

createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "http://workload");
  if (routes[pathname]) return routes[pathname](request, response, searchParams);
  const { method, url, headers } = request;
  response.end(JSON.stringify({ method, url, headers, body: await text(request), pid: process.pid }));
})
  .on("upgrade", (request, socket) => {
    socket.on("error", () => undefined);
    if (request.url === "/no") return socket.end("HTTP/1.1 403 No\r\ncontent-length: 2\r\n\r\nno");
    socket.write(
      "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\nhello ",
    );
    socket.pipe(socket);
  })
  .listen(Number(process.env.PORT), "127.0.0.1");
