import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { cp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { brotliDecompressSync } from "node:zlib";
import { afterAll, expect } from "vitest";
import { SnapshotFidelity } from "../../src/index.js";
import { createAuthority } from "../support/authority.js";
import { hostOf } from "../support/driver.js";
import { keyFile } from "../support/secret-key.js";
import { addDeveloperImage } from "./developer-image.js";
import { addLayer } from "./image.js";
import { CLASSES, test } from "./support.js";
import { SECRET, startUpstreams } from "./upstreams.js";

const authority = await createAuthority("upstreams");
const shared = mkdtempSync(join(tmpdir(), "berth-egress-"));
afterAll(() => rmSync(shared, { recursive: true }));

const PLACEHOLDER = "a-placeholder-for-the-secret";
const CURL = `curl -sS -H 'Authorization: ${PLACEHOLDER}'`;
const PREPARE = `cd $(mktemp -d); export HOME=$PWD; echo //api.test/npm/:_authToken=${PLACEHOLDER} >.npmrc`;
const npm = (name: string) =>
  `npm install --silent --no-audit --no-update-notifier --fetch-retries 0 --registry https://${name}/npm/ greeting`;
const pip = (name: string) =>
  `python3 -m pip install -q --disable-pip-version-check --retries 0 -t . -i https://u:p@${name}/simple/ greeting`;
const git = (url: string) =>
  `git -c http.extraHeader='Authorization: ${PLACEHOLDER}' clone -q --template= ${url}`;
const INSTALL = `${PREPARE}
  ${npm("api.test")} && node node_modules/greeting
  ${pip("api.test")} && python3 greeting.py
  ${git("https://api.test/repo.git")} a && cat a/README
  ${git("git://git.test/repo.git")} b && cat b/README
  curl -sS http://web.test/hello https://web.test/hello http://localhost/ready`;
const INSTALLED = "0 from npm\nfrom pip\nfrom git\nfrom git\nhello\nhello\n1";

/** Every file below a directory, unpacked if it is a snapshot's stream. */
function contentsOf(directory: string) {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && !entry.parentPath.includes("/shared"))
    .map(({ parentPath, name }) => {
      const bytes = readFileSync(join(parentPath, name));
      return name.endsWith(".br") ? brotliDecompressSync(bytes) : bytes;
    });
}

test.for(CLASSES)(
  "under %s, npm, pip and git use a secret that the sandbox never sees, also after a move",
  { timeout: 300_000 },
  async (driver, { berth, database, host }) => {
    await berth.restart({ secretKey: keyFile() });
    if (readdirSync(shared).length === 0) addDeveloperImage(shared, authority.cert);
    await cp(shared, host.images, { recursive: true });
    const upstreams = await startUpstreams(host.path("upstreams"), authority);
    const agents = [await host.agent("w1", driver, upstreams.env)];
    const onPort80 = {
      image: "oci:python",
      command: ["httpd", "-f", "-p", "80", "-h", "/www"],
      wakeupProbe: { httpGet: { path: "/ready", port: 80 } },
    };
    await host.actor("a", driver, onPort80, { interactive: true });
    const actor = { atespace: "default", name: "a" };
    // Each worker unpacks a large image first.
    const resume = async () => (await berth.control.resumeActor({ actor }, { timeoutMs: 120_000 })).actor!;
    await resume();
    const described = () => host.run("describe actor a");

    expect(await host.exec("a", "curl -sS http://web.test/hello")).toMatch(/^6 .*resolve host: web.test/);
    expect(await described()).toMatch(/web\.test.*no rule allows it/);

    writeFileSync(host.path("key"), SECRET);
    const secret = ["secret", "key", "--host", "api.test,impostor.test", "--from-file", host.path("key")];
    expect(await host.cli(["create", ...secret]).exited).toBe(0);
    expect(await host.run("allow actor a web.test git.test:9418")).toMatch(/^0/);
    expect(await host.run("allow actor a api.test impostor.test --secret key")).toMatch(/^0/);
    expect(await host.exec("a", INSTALL)).toBe(INSTALLED);
    const elsewhere = [npm("other.test"), pip("other.test"), git("https://other.test/repo.git")];
    const failures = elsewhere.map((command) => `${command} 2>/dev/null || echo failed`);
    expect(await host.exec("a", [PREPARE, ...failures].join("\n"))).toBe("0 failed\nfailed\nfailed");

    // The CLI would refuse this rule, which sends the secret to a host that is not its own.
    const egressPolicy = await berth.control.getActorEgressPolicy({ actor });
    egressPolicy.rules.find(({ https }) => https)!.https!.hostnames.push("other.test");
    await berth.control.updateActorEgressPolicy({ actor, egressPolicy });
    const attempts = [
      "-L --location-trusted https://api.test/away",
      "-H 'Host: other.test' https://api.test/hello",
      "https://impostor.test/hello",
      "https://git.test/hello",
    ];
    expect((await host.exec("a", attempts.map((each) => `${CURL} ${each}`).join("\n"))).split("\n")).toEqual([
      "0 Berth refused other.test:443: secret key may not be sent to that host",
      "Berth refused other.test:443: secret key may not be sent to that host",
      "Berth refused impostor.test:443: the worker's connection to it failed with ERR_TLS_CERT_ALTNAME_INVALID",
      "Berth refused git.test:443: no rule allows it",
    ]);

    const transfers = [
      `${CURL} https://api.test/endless`,
      "curl -sS --limit-rate 1k https://web.test/endless",
    ];
    const background = transfers.map(
      (each) => `(${each} -o /dev/null; echo $? >>/tmp/ended) >/dev/null 2>&1 &`,
    );
    await host.exec("a", background.join("\n"));
    await expect.poll(upstreams.endless).toBe(2);
    const everything = "env; cat /proc/[0-9]*/environ /.berth/*.pem /etc/*.conf; grep -r '' /tmp 2>&1";
    const seen = await host.exec("a", everything);
    expect([seen.includes(PLACEHOLDER), seen.includes(SECRET)]).toEqual([true, false]);
    agents.push(await host.agent("w2", driver, upstreams.env));
    const { status } = await berth.suspend("a");
    const fidelity = driver === "gvisor" ? SnapshotFidelity.MEMORY : SnapshotFidelity.ROOTFS;
    expect(status!.snapshots).toMatchObject([{ fidelity }]);
    await expect.poll(upstreams.endless).toBe(0);
    const saved = contentsOf(host.path("snapshots"));
    const isSaved = (text: string) => saved.some((bytes) => bytes.includes(text));
    expect([isSaved(PLACEHOLDER), isSaved(SECRET)]).toEqual([true, false]);

    await berth.control.drainWorker({ worker: { name: "w1" } });
    expect(hostOf(await resume())).toBe("w2");
    expect(await host.exec("a", INSTALL)).toBe(INSTALLED);
    if (driver === "gvisor") expect(await host.exec("a", "head -n 1 /tmp/ended")).toMatch(/^0 [1-9]/);

    expect([...upstreams.sawSecret]).toEqual(["api.test"]);
    const logs = [JSON.stringify(berth.logs), await described(), ...agents.map(({ output }) => output())];
    for (const bytes of [...logs, ...contentsOf(dirname(database.location))])
      expect(bytes.includes(SECRET)).toBe(false);
    for (const name of ["connections", "refusals", "bytes"])
      await expect
        .poll(async () => (await berth.metrics()).value(`berth_egress_${name}_total`))
        .toBeGreaterThan(0);
  },
);

test.for(CLASSES)(
  "under %s, a workload that begins with rules has its network from its first instruction",
  async (driver, { host }) => {
    const upstreams = await startUpstreams(host.path("upstreams"), authority);
    await host.agent("w", driver, upstreams.env);
    const command = ["sh", "-c", "wget -qO /tmp/first http://web.test/hello && exec counter"];
    await host.running("a", driver, { command }, { egressRules: [{ http: { hostnames: ["web.test"] } }] });
    expect(await host.inside("a", "cat /tmp/first /proc/1/comm; echo $SSL_CERT_FILE")).toBe(
      "hello\ninit\n/.berth/ca-certificates.pem",
    );
  },
);

test.for(CLASSES)(
  "under %s, a plain sandbox is untouched until it gets rules, and keeps its names' addresses",
  async (driver, { berth, host }) => {
    host.buildImage("counter", { user: "root" });
    addLayer(join(host.images, "counter"), "mkdir etc; echo nameserver 192.0.2.1 >etc/resolv.conf");
    const upstreams = await startUpstreams(host.path("upstreams"), authority);
    const first = await host.agent("w", driver, upstreams.env);
    await host.running("a", driver);
    const rawSockets = "ping -c 1 127.0.0.1 >/dev/null 2>&1 && echo raw";
    expect(await host.inside("a", `cat /etc/resolv.conf; env | grep .pem; ls /.berth; ${rawSockets}`)).toBe(
      `nameserver 192.0.2.1\nbin\ninit${driver === "runc" ? "\nraw" : ""}`,
    );

    await host.run("allow actor a web.test");
    await expect.poll(() => host.inside("a", "wget -qO- http://web.test/hello")).toBe("hello");
    const [address] = /127\.(?!0\.)[\d.]+/.exec(await host.inside("a", "nslookup web.test"))!;
    const byAddress = (name = "a") =>
      host.inside(name, `wget -qO- --header Host:web.test http://${address}/hello`);
    await host.inside("a", "kill -9 $(ps | awk '/[t]unnel.pl/ { print $1 }')").catch(() => undefined);
    await expect.poll(() => byAddress()).toBe("hello");
    await first.kill("SIGKILL");
    await host.agent("w", driver, upstreams.env);
    await expect.poll(() => byAddress()).toBe("hello");

    async function beginDownload() {
      await expect.poll(upstreams.endless).toBe(0);
      await host.inside(
        "a",
        "(wget -qO /dev/null http://web.test/endless; echo $?) >/tmp/ended 2>/dev/null &",
      );
      await expect.poll(upstreams.endless).toBe(1);
    }
    const downloadStatus = (name: string) => host.inside(name, "cat /tmp/ended");
    if (driver === "gvisor") {
      await beginDownload();
      expect(await host.run("fork actor a b")).toMatch(/^0/);
      await berth.actorIn("b", "RUNNING");
      for (const name of ["a", "b"]) {
        await expect.poll(() => downloadStatus(name)).toBe("1");
        await expect.poll(() => byAddress(name)).toBe("hello");
      }
    }

    await beginDownload();
    await host.run("deny actor a web.test");
    await expect.poll(upstreams.endless).toBe(0);
    await expect.poll(() => downloadStatus("a")).toBe("1");
    expect(await byAddress()).toContain("403 Forbidden");
  },
);
