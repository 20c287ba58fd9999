import { randomUUID } from "node:crypto";
import type { z } from "zod";
import { type Actor, TtlMode } from "../../../gen/ateapi/actor_pb.js";
import type { WarmPool } from "../../../gen/berth/v1/warm_pool_pb.js";
import { listPages } from "../../client/pages.js";
import { metadataOf, present, type Ref, refTo } from "../../model/refs.js";
import { GatewayRefusal } from "../refusal.js";
import { newName, STARTED_LABEL } from "./ids.js";
import { accessTo } from "./info.js";
import { rulesFor, setRules } from "./network.js";
import type { createRequest, forkRequest } from "./requests.js";
import { whenNotBusy, type Session } from "./session.js";
import { findOrigin } from "./templates.js";

type CreateRequest = z.output<typeof createRequest>;

/** What both an actor and a claim take. */
type Settings = Pick<
  Actor,
  "labels" | "annotations" | "ttlSeconds" | "ttlMode" | "idleSuspendSeconds" | "noWake" | "allPortsPublic"
> & { readonly env: { name: string; value: string }[] };

export async function createSandbox(session: Session, request: CreateRequest): Promise<object> {
  const { client, call, atespace } = session;
  const [{ template, tag }, pool] = await Promise.all([
    findOrigin(session, request.templateID),
    readyPool(session, request.templateID),
  ]);
  if (!template.interactive)
    throw new GatewayRefusal(
      400,
      `template ${metadataOf(template).name} serves no commands or files; make it with --interactive`,
    );
  const rules = rulesFor(
    { ...request.network, allow_internet_access: request.allow_internet_access },
    template,
  );
  const settings = settingsOf(request);

  // A member runs under its template's rules, and would keep them for a moment after the create had returned.
  const replacesRules = rules !== undefined && template.egressRules.length > 0;
  if (pool && !replacesRules) {
    const claim = { warmPool: refTo(pool), id: randomUUID(), settings };
    const member = present((await client.warmPools.claimActor(claim, call)).actor);
    await deleteOnFailure(session, [refTo(member)], () => setRules(session, member, rules));
    return accessTo(session, member);
  }

  const actor = { atespace, name: newName("e2b") };
  // The variables are meant for commands. Given before the start, they could rule out the golden snapshot.
  const envAfterStart = template.status?.goldenSnapshotStatus?.goldenTag ? settings.env : [];
  const spec = {
    ...settings,
    ...(envAfterStart.length > 0 && { env: [] }),
    metadata: actor,
    sourceTag: tag,
    actorTemplate: refTo(template),
  };
  const created = await client.control.createActor({ actor: spec }, call);
  await deleteOnFailure(session, [actor], async () => {
    await setRules(session, created, rules);
    await client.control.resumeActor({ actor }, call);
    if (envAfterStart.length > 0)
      await client.settings.configureActor({ actor, settings: { env: envAfterStart } }, call);
  });
  return accessTo(session, created);
}

export async function forkSandbox(
  session: Session,
  source: Actor,
  { count, timeout }: z.output<typeof forkRequest>,
): Promise<object[]> {
  const { client, call, atespace } = session;
  const refs = Array.from({ length: count }, () => ({ atespace, name: newName("e2b") }));
  const request = { actor: refTo(source), names: refs.map(({ name }) => name) };
  return deleteOnFailure(session, refs, async () => {
    const { actors } = await whenNotBusy(() => client.snapshots.forkActor(request, call));
    const settings = { labels: startedNow(), ttlSeconds: timeout };
    await Promise.all(refs.map((actor) => client.settings.configureActor({ actor, settings }, call)));
    return actors.map((fork) => ({ sandbox: accessTo(session, fork) }));
  });
}

function settingsOf({
  metadata,
  envVars,
  timeout,
  autoPause,
  autoPauseMemory,
  autoResume,
  network,
}: CreateRequest): Settings {
  const onPause =
    autoPauseMemory === false ? TtlMode.RUN_THEN_SUSPEND_WITHOUT_MEMORY : TtlMode.RUN_THEN_SUSPEND;
  return {
    labels: startedNow(),
    annotations: metadata ?? {},
    env: Object.entries(envVars ?? {}).map(([name, value]) => ({ name, value })),
    ttlSeconds: timeout,
    ttlMode: autoPause ? onPause : TtlMode.RUN_THEN_DELETE,
    // The SDK's user expects a sandbox to run until its timeout.
    idleSuspendSeconds: 0,
    noWake: !autoResume?.enabled,
    allPortsPublic: network?.allowPublicTraffic !== false,
  };
}

function startedNow(): Record<string, string> {
  return { [STARTED_LABEL]: String(Date.now()) };
}

async function readyPool(
  { client, call, atespace }: Session,
  template: string,
): Promise<WarmPool | undefined> {
  const fits = ({ actorTemplate, status }: WarmPool): boolean =>
    actorTemplate?.atespace === atespace && actorTemplate.name === template && !!status?.ready;
  for await (const { warmPools } of listPages(client.warmPools.listWarmPools, { atespace }, call))
    if (warmPools.some(fits)) return warmPools.find(fits);
  return undefined;
}

/** Deletes new actors if their set-up fails, or if nobody is left to learn their ids. */
async function deleteOnFailure<Result>(
  { client, call, hasCallerLeft }: Session,
  actors: readonly Ref[],
  setUp: () => Promise<Result>,
): Promise<Result> {
  try {
    const result = await setUp();
    if (hasCallerLeft()) throw new GatewayRefusal(408, "the caller has left");
    return result;
  } catch (error) {
    await Promise.allSettled(
      actors.map((actor) => client.control.deleteActor({ actor, anyState: true }, call)),
    );
    throw error;
  }
}
