import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer, type RequestListener } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { createAuthority } from "../support/authority.js";

export const SECRET = "sk-the-sandbox-never-sees-this";

/** An npm package, a wheel and a repository, each of which holds a greeting. */
const PUBLISH = `
mkdir -p package npm simple/greeting work/greeting-1.0.dist-info
echo '{"name":"greeting","version":"1.0.0"}' >package/package.json
echo 'console.log("from npm")' >package/index.js
tar -czf npm/greeting.tgz package
echo '{"name":"greeting","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"greeting","version":"1.0.0",
  "dist":{"tarball":"https://api.test/npm/greeting.tgz"}}}}' >npm/greeting
cd work
echo 'print("from pip")' >greeting.py
printf 'Metadata-Version: 2.1\\nName: greeting\\nVersion: 1.0\\n' >greeting-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n' >greeting-1.0.dist-info/WHEEL
touch greeting-1.0.dist-info/RECORD
wheel=greeting-1.0-py3-none-any.whl
/usr/bin/python3 -m zipfile -c ../simple/greeting/$wheel *
echo "<!DOCTYPE html><a href=$wheel>$wheel</a>" >../simple/greeting/index.html
echo from git >README
git init -q && git add README && git -c user.name=t -c user.email=t@t.test commit -qm first
git clone -q --bare . ../repo.git && git -C ../repo.git update-server-info
`;

/**
 * Starts the hosts that a sandbox may be allowed, on loopback, and gives the variables that route an agent to them.
 * `api.test` serves only requests that have the secret. `impostor.test` has a certificate for other names.
 */
export async function startUpstreams(
  directory: string,
  authority: Awaited<ReturnType<typeof createAuthority>>,
) {
  mkdirSync(directory);
  execFileSync("sh", ["-ec", PUBLISH], { cwd: directory, stdio: "pipe" });
  writeFileSync(join(directory, "hello"), "hello\n");
  writeFileSync(join(directory, "authority.pem"), authority.cert);
  /** The hosts whose requests had the secret. */
  const sawSecret = new Set<string>();
  let endless = 0;

  const serve: RequestListener = ({ url = "", headers }, response) => {
    if (JSON.stringify(headers).includes(SECRET)) sawSecret.add(headers.host!);
    const file = join(directory, url.replace(/\?.*/, "").replace(/\/$/, "/index.html"));
    if (headers.host === "api.test" && headers.authorization !== `Bearer ${SECRET}`) {
      response.writeHead(401).end();
    } else if (url === "/away") {
      response.writeHead(302, { location: "https://other.test/hello" }).end();
    } else if (url === "/endless") {
      endless++;
      const timer = setInterval(() => response.writableNeedDrain || response.write(Buffer.alloc(2 ** 16)), 5);
      response.once("close", () => (endless--, clearInterval(timer)));
    } else if (existsSync(file)) {
      response.setHeader("content-type", file.endsWith(".html") ? "text/html" : "application/octet-stream");
      response.end(readFileSync(file));
    } else {
      response.writeHead(404).end();
    }
  };
  function gitDaemon(socket: Socket) {
    const daemon = spawn("git", ["daemon", "--inetd", "--export-all", `--base-path=${directory}`]);
    socket.on("error", () => undefined).pipe(daemon.stdin.on("error", () => undefined));
    daemon.stdout.pipe(socket);
  }
  const http = await listen(createHttpServer(serve));
  const https = await listen(
    createHttpsServer(await authority.server("api.test", "web.test", "other.test"), serve),
  );
  const routes = [
    `web.test:80=${http}`,
    `git.test:9418=${await listen(createServer(gitDaemon))}`,
    ...["api", "web", "other", "impostor"].map((name) => `${name}.test:443=${https}`),
  ];
  const env = { BERTH_EGRESS_ROUTE: routes.join(), NODE_EXTRA_CA_CERTS: join(directory, "authority.pem") };
  return { env, sawSecret, endless: () => endless };
}

async function listen(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}
