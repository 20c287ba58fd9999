import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { read } from "../docs/pages.js";
import type { Shell } from "../docs/shell.js";
import { createAuthority } from "../support/authority.js";
import { findPostgres } from "../support/postgres.js";
import { follow, save, test } from "./tutorial-machines.js";

const MACHINES = { admin: "10.9.0.1", s1: "10.9.0.11", s2: "10.9.0.12", w1: "10.9.0.21", w2: "10.9.0.22" };
const SERVICES = { db: "10.9.0.31", s3: "10.9.0.32", registry: "10.9.0.33" };
/** The machines' directories are side by side. */
const SCP = 'scp() { local to=${!#}; cp "${@:1:$#-1}" "../${to%.internal:}/"; }';

test("the tutorial's fleet moves a sandbox through S3, and outlasts a server", async ({
  host,
  openMachine,
}) => {
  const authority = await createAuthority("services");
  const [trusted, hosts] = [host.path("services.crt"), host.path("hosts")];
  const names = Object.entries({ ...MACHINES, ...SERVICES }).map(([name, ip]) => `${ip} ${name}.internal\n`);
  writeFileSync(trusted, authority.cert);
  writeFileSync(hosts, `127.0.0.1 localhost\n${names.join("")}`);

  // One machine holds the services and the bridge. No machine has a route to anywhere else.
  const open = async (name: string) => {
    const machine = await openMachine(name, { NODE_EXTRA_CA_CERTS: trusted, SSL_CERT_FILE: trusted });
    await machine.run(`mount --bind '${hosts}' /etc/hosts`);
    return machine;
  };
  const services = await open("services");
  await services.run("ip link add lan type bridge; ip link set lan up");
  for (const ip of Object.values(SERVICES)) await services.run(`ip addr add ${ip}/24 dev lan`);
  const machines: Record<string, Shell> = {};
  for (const [name, ip] of Object.entries(MACHINES)) {
    machines[name] = await open(name);
    await services.run(
      `ip link add ${name} master lan up type veth peer name eth0 netns ${machines[name].pid}`,
    );
    await machines[name].run(`ip addr add ${ip}/24 dev eth0; ip link set eth0 up`);
  }
  await startServices(
    services,
    await authority.server(...Object.keys(SERVICES).map((name) => `${name}.internal`)),
  );
  await services.run("skopeo copy --quiet oci:../images/counter:latest docker://registry.internal/busybox");
  for (const name of ["w1", "w2"]) host.removeSandboxesOf(`${name}/berth-data/workers/${name}`);

  await machines.admin.run(SCP);
  await follow(read("docs/tutorials/secured-fleet.md"), machines);

  const { metadata, status } = JSON.parse(await machines.admin.run("berth get actor a1 -a team-a -o json"));
  expect(status.workerAssignment.worker.name).toBe("w2");
  expect(host.list("services/s3/snapshots/berth/streams")).toEqual([metadata.uid]);
  await machines.admin.run(
    "berth check; berth check --snapshots; berth delete actor a1 -a team-a --any-state",
  );
});

/** PostgreSQL, MinIO and a registry, each with TLS. The role `berth` gets in only over TLS, and with its password. */
async function startServices(machine: Shell, { cert, key }: { cert: string; key: string }) {
  // PostgreSQL will not run as root, and no other user may enter the host's directory.
  const database = mkdtempSync(join(tmpdir(), "berth-postgres-"));
  onTestFinished(() => rmSync(database, { recursive: true }));
  const registry = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: "registry" } },
    http: { addr: `${SERVICES.registry}:443`, tls: { certificate: "public.crt", key: "private.key" } },
  };
  await save(machine, "public.crt", cert);
  await save(machine, "private.key", key);
  await save(machine, "registry.yml", `${JSON.stringify(registry)}\n`);
  const asPostgres = `setpriv --reuid postgres --regid postgres --clear-groups env -C '${database}' '${findPostgres()}'`;
  await machine.run(`
    docker-registry serve registry.yml >&2 &
    mkdir -p s3/snapshots
    MINIO_ROOT_USER=berth MINIO_ROOT_PASSWORD=change-me MINIO_UPDATE=off MINIO_BROWSER=off \\
      minio server --quiet --certs-dir . --address ${SERVICES.s3}:443 s3 >&2 &
    chown postgres '${database}'
    ${asPostgres}/initdb --no-sync --locale=C .
    install -o postgres -m 600 public.crt '${database}/server.crt'
    install -o postgres -m 600 private.key '${database}/server.key'
    printf 'host all postgres samenet trust\\nhostssl berth berth samenet scram-sha-256\\n' >'${database}/pg_hba.conf'
    ${asPostgres}/postgres -D . -h ${SERVICES.db} -k '' -F -c ssl=on -c dynamic_shared_memory_type=sysv &`);
  const ready = `pg_isready -q -h db.internal && curl -sf --fail-early https://s3.internal/minio/health/cluster https://registry.internal/v2/`;
  await expect.poll(() => machine.run(`${ready} && echo ready || true`)).toContain("ready");
}
