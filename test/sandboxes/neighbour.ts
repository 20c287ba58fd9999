// A host in a network namespace of the guard's test. It serves DNS from the table in its argument, and HTTP.
import { createSocket } from "node:dgram";
import { createServer } from "node:http";
import dnsPacket from "dns-packet";

/** A name's entries are given in turn, and then the last again. Each has the addresses of one answer. */
const answersFor = JSON.parse(process.argv[2]) as Record<string, string[][]>;

const dns = createSocket("udp4").bind(53);
dns.on("message", (query, { port, address }) => {
  const { id, questions = [] } = dnsPacket.decode(query);
  const [{ name, type }] = questions;
  const turns = type === "A" ? (answersFor[name] ?? [[]]) : [[]];
  const addresses = turns.length > 1 ? turns.shift()! : turns[0];
  const answers = addresses.map((data) => ({ type: "A" as const, name, data }));
  dns.send(dnsPacket.encode({ type: "response", id, questions, answers }), port, address);
});

createServer(({ socket }, response) => response.end(`${socket.localAddress}\n`))
  .on("connection", ({ localAddress }) => console.log(`dialled ${localAddress}`))
  .listen(80, "0.0.0.0", () => console.log("listening"));
