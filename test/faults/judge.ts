import { type Change, GPUS, GRACE_MS, type History, type Kind, PROBE, type Version } from "./history.js";

// Pure functions of a history. They share no code with the server, so that they cannot share its mistakes.

type Rule = (history: History, log: Change[]) => Iterable<string>;

const AT_REST = new Set(["RUNNING", "SUSPENDED", "CRASHED"]);

const RULES = {
  "no acknowledged write is lost": lostWrites,
  "no answer is older than an earlier one": staleAnswers,
  "no class changes": classChanges,
  "no slot is sold twice": oversoldSlots,
  "no quota or named resource is exceeded": exceededLimits,
  "a claim has one actor": brokenClaims,
  "every watcher sees the same order": disorder,
  "no fault evicts an actor": evictions,
  "a crowd or a graceful restart fails no call": needlessFailures,
  "a full disk refuses writes": fullDiskAnswers,
  "everything settles": unsettled,
  "nothing breaks": breakages,
} satisfies Record<string, Rule>;

export type RuleName = keyof typeof RULES;

export function judge(history: History): { rule: RuleName; message: string }[] {
  const log = [...firstWatch(history, "worker"), ...firstWatch(history, "actor")];
  log.sort((a, b) => a.revision - b.revision);
  return Object.entries<Rule>(RULES).flatMap(([rule, check]) =>
    Array.from(check(history, log), (message) => ({ rule: rule as RuleName, message })),
  );
}

/** What the first watcher saw stands for the order of commits. `disorder` checks that the others saw the same. */
function firstWatch({ watches }: History, kind: Kind): Change[] {
  return watches.find((watch) => watch.kind === kind)?.changes ?? [];
}

function* lostWrites({ calls, ending }: History, log: Change[]) {
  const logged = new Set(log.map(({ object, deleted }) => fingerprint(object, deleted)));
  for (const { verb, effect, result } of calls) {
    if (result && result.kind !== "pool" && !logged.has(fingerprint(result, effect === "deletes")))
      yield `${verb} was answered with ${describe(result)}, which is not in the log`;
  }

  const latest = new Map<string, Version>();
  for (const { object, deleted } of log) {
    const before = latest.get(pathOf(object));
    const follows = before
      ? before.uid === object.uid && (deleted || object.version === before.version + 1)
      : object.version === 1 && !deleted;
    if (!follows) yield `in the log, ${describe(object)} follows ${before ? describe(before) : "nothing"}`;
    if (deleted) latest.delete(pathOf(object));
    else latest.set(pathOf(object), object);
  }

  if (!ending) return;
  const stored = new Map(ending.objects.map((object) => [pathOf(object), object]));
  for (const path of new Set([...latest.keys(), ...stored.keys()])) {
    const [last, kept] = [latest, stored].map((side) => side.get(path));
    if (last?.digest !== kept?.digest)
      yield `the log ends with ${last ? describe(last) : `no ${path}`}, but the store has ${kept ? describe(kept) : "none"}`;
  }
}

function* exceededLimits(_: History, log: Change[]) {
  const hosts = new Map<string, string>();
  for (const { object, deleted, revision } of log) {
    if (object.kind !== "actor" || object.sandboxClass !== GPUS.sandboxClass) continue;
    if (object.host && !deleted) hosts.set(object.uid, object.host);
    else hosts.delete(object.uid);
    if (hosts.size > GPUS.quota) yield `at revision ${revision}, ${hosts.size} GPUs are booked`;
    for (const [worker, gpus] of Object.entries(GPUS.byWorker))
      if ([...hosts.values()].filter((host) => host === worker).length > gpus)
        yield `at revision ${revision}, ${worker} has more than its ${gpus} GPUs booked`;
  }
}

function* staleAnswers({ calls }: History) {
  const moments = calls.flatMap(({ verb, result, startMs, endMs }) =>
    result
      ? [
          { atMs: startMs, answered: false, verb, result },
          { atMs: endMs, answered: true, verb, result },
        ]
      : [],
  );
  const known = new Map<string, number>();
  for (const { answered, verb, result } of moments.sort((a, b) => a.atMs - b.atMs)) {
    const version = known.get(result.uid) ?? 0;
    if (answered) known.set(result.uid, Math.max(version, result.version));
    else if (result.version < version)
      yield `${verb} was answered with ${describe(result)}, though it began after an answer with version ${version}`;
  }
}

function* classChanges({ calls }: History, log: Change[]) {
  const fixed = new Map<string, string>();
  const workers = new Map<string, Version>();
  for (const { object } of log) {
    if (object.kind === "worker") {
      workers.set(object.name, object);
      const first = fixed.get(object.uid) ?? object.sandboxClass;
      if (first) fixed.set(object.uid, first);
      if (object.sandboxClass !== first)
        yield `${describe(object)} has class ${object.sandboxClass}, after ${first}`;
    } else if (object.host && workers.get(object.host)?.sandboxClass !== object.sandboxClass) {
      yield `${describe(object)} is on ${object.host}, which is not of class ${object.sandboxClass}`;
    }
  }
  for (const { sandboxClass, result } of calls) {
    const first = result && fixed.get(result.uid);
    if (sandboxClass && first && sandboxClass !== first)
      yield `a report of class ${sandboxClass} was accepted for ${describe(result)}, of class ${first}`;
  }
}

/** Counted three ways: by the workers' sums, by where the actors say they are, and by what agents ran. */
function* oversoldSlots({ runs }: History, log: Change[]) {
  const workers = new Map<string, Version>();
  const hosts = new Map<string, string>();
  const slotsOf = (worker: string) => workers.get(worker)?.slots ?? 0;
  for (const { object, deleted } of log) {
    const { kind, name, uid, host, allocated = 0, slots = 0 } = object;
    if (kind === "worker") {
      if (allocated > slots && allocated > (workers.get(name)?.allocated ?? 0))
        yield `${describe(object)} has booked ${allocated} of ${slots} slots`;
      // A worker that is created again has no slots until it registers. Keep the old number, to judge the runs below by.
      workers.set(name, { ...object, slots: object.slots ?? slotsOf(name) });
    } else if (deleted || !host) {
      hosts.delete(uid);
    } else if (hosts.get(uid) !== host) {
      hosts.set(uid, host);
      const guests = [...hosts.values()].filter((each) => each === host).length;
      if (guests > slotsOf(host))
        yield `${describe(object)} makes ${guests} actors in the ${slotsOf(host)} slots of ${host}`;
    }
  }

  let live: History["runs"] = [];
  for (const run of runs) {
    live = live.filter(({ stopMs = Infinity }) => stopMs > run.startMs);
    if (live.some(({ actorUid }) => actorUid === run.actorUid))
      yield `sandbox ${run.sandboxId} started while its actor ran in another`;
    if (live.filter(({ worker }) => worker === run.worker).length >= slotsOf(run.worker))
      yield `sandbox ${run.sandboxId} started while every slot of ${run.worker} was in use`;
    live.push(run);
  }
}

/** An id may get another actor only once its first has been deleted. */
function* brokenClaims({ calls }: History, log: Change[]) {
  const claimed = new Map<string, Version>();
  for (const { object, deleted } of log) {
    const { uid, pool, claimId } = object;
    const owner = claimed.get(uid)?.claimId;
    if (owner && claimId !== owner)
      yield `${describe(object)} passed from claim ${owner} to ${claimId ?? "its pool"}`;
    const rival =
      !owner &&
      claimId &&
      [...claimed.values()].find((each) => each.pool === pool && each.claimId === claimId);
    if (rival) yield `claim ${claimId} got ${describe(object)}, while it had ${describe(rival)}`;
    if (claimId && !deleted) claimed.set(uid, object);
    else claimed.delete(uid);
  }
  for (const { subject, claimId, result } of calls) {
    if (claimId && result && (result.pool !== subject || result.claimId !== claimId))
      yield `claim ${claimId} was answered with ${describe(result)}, which is not its own`;
  }
}

function* disorder(history: History) {
  const show = (change?: Change) =>
    change ? `${fingerprint(change.object, change.deleted)} at revision ${change.revision}` : "nothing";
  for (const { watcher, kind, changes } of history.watches) {
    const back = changes.find(({ revision }, index) => revision <= (changes[index - 1]?.revision ?? 0));
    if (back) yield `${watcher} went back to ${show(back)}`;
    const first = firstWatch(history, kind);
    const longer = changes.length > first.length ? changes : first;
    const index = longer.findIndex((_, at) => show(changes[at]) !== show(first[at]));
    if (index >= 0) yield `${watcher} saw ${show(changes[index])} where the first saw ${show(first[index])}`;
  }
}

/**
 * An actor leaves its sandbox only because a client asked that of it or of its pool, or evacuated or deleted its
 * worker, or because its own agent is gone. So no outage of a replica, the store or the issuer may cost one.
 */
function* evictions({ calls, faults }: History, log: Change[]) {
  // The grace runs from the last heartbeat, which came a little before the loss.
  const dueMs = new Map(
    faults.flatMap(
      ({ lost }) => lost?.workers.map((name) => [name, lost.atMs + GRACE_MS / 2] as const) ?? [],
    ),
  );
  const firstAskedMs = new Map<string, number>();
  for (const { subject, effect, startMs } of calls) {
    const key = effect === "evacuates" ? `evacuation of ${subject}` : subject;
    if (effect) firstAskedMs.set(key, Math.min(startMs, firstAskedMs.get(key) ?? Infinity));
  }

  const actors = new Map<string, Version>();
  for (const { object, deleted, seenMs } of log.filter(({ object }) => object.kind === "actor")) {
    const before = actors.get(object.uid);
    actors.set(object.uid, object);
    const asked = (subject = "") => (firstAskedMs.get(subject) ?? Infinity) < seenMs;
    if (object.state === "CRASHED") {
      const deletedWorker = object.reason === "WorkerDeleted" && asked(before?.host);
      const lostAgent =
        object.reason === "WorkerLost" && (dueMs.get(before?.host ?? "") ?? Infinity) < seenMs;
      if (before?.state !== "CRASHED" && !deletedWorker && !lostAgent)
        yield `${describe(object)} crashed: ${object.reason}`;
    } else if (before?.sandboxId && (deleted || object.sandboxId !== before.sandboxId)) {
      const dismissed = !object.claimId && asked(object.pool);
      const evacuated = !deleted && asked(`evacuation of ${before.host}`);
      if (!asked(object.name) && !dismissed && !evacuated)
        yield `${describe(object)} left ${before.host}, and nobody had asked`;
    }
  }
}

/** A client that knows only a stopping replica has nowhere to go, but must be told that nothing was changed. */
function* needlessFailures({ faults, calls }: History) {
  for (const fault of faults.filter(({ harmless }) => harmless)) {
    for (const { verb, subject, replica, hangUpMs, startMs, endMs, error } of calls) {
      if (!error || startMs < fault.startMs || endMs > fault.liftedMs) continue;
      const refused = error.reason && error.code !== "Unavailable";
      const hungUp = hangUpMs && error.code === "Canceled" && endMs - startMs > hangUpMs / 2;
      const turnedAway = replica !== undefined && fault.victims.includes(replica) && !error.outcomeUnknown;
      if (!refused && !hungUp && !turnedAway)
        yield `during "${fault.kind}", ${verb} of ${subject} got ${error.message}`;
    }
  }
}

function* fullDiskAnswers({ faults, calls }: History) {
  for (const { fullMs, liftedMs } of faults) {
    if (fullMs === undefined) continue;
    const writes = calls.filter(
      ({ verb, startMs, endMs }) => verb === PROBE && startMs >= fullMs && endMs <= liftedMs,
    );
    if (writes.length === 0) yield "no write was answered while the disk was full";
    for (const { error } of writes) {
      if (error?.code !== "Unavailable" || error.reason !== "STORE_UNAVAILABLE")
        yield `a write to the full disk got ${error?.message ?? "a success"}`;
    }
  }
}

function* unsettled({ ending, runs }: History): Generator<string, void> {
  if (!ending) return yield "the store could not be read at the end";
  yield* ending.discrepancies.map((discrepancy) => `the ledger check says: ${discrepancy}`);
  const live = new Set(runs.filter(({ stopMs }) => stopMs === undefined).map(({ sandboxId }) => sandboxId));
  const withAgent = new Set(ending.objects.filter(({ connected }) => connected !== undefined).map(pathOf));
  for (const object of ending.objects) {
    if (object.kind === "worker") {
      const guests = ending.objects.filter(({ host }) => host === object.name).length;
      if (object.connected === false) yield `${describe(object)} has not got its agent back`;
      if (guests !== (object.allocated ?? 0))
        yield `${describe(object)} has booked ${object.allocated} slots for ${guests} actors`;
    } else {
      if (!AT_REST.has(object.state)) yield `${describe(object)} is still ${object.state}`;
      if (withAgent.has(`worker ${object.host}`) && !live.delete(object.sandboxId ?? ""))
        yield `${describe(object)} has no sandbox on ${object.host}`;
    }
  }
  for (const sandboxId of live) yield `sandbox ${sandboxId} runs for no actor`;
}

function* breakages({ incidents, calls }: History) {
  yield* incidents;
  for (const { verb, subject, error } of calls) {
    // A tag's checkpoint rightly fails if another client reverts or pauses the actor meanwhile.
    if (error?.message.endsWith("Another call stopped it first")) continue;
    if (error?.reason === "INTERNAL" || error?.reason === "OPERATION_FAILED") {
      yield `${verb} of ${subject} got ${error.message}`;
    }
  }
}

/** A deletion is known by its uid alone: the call and the log may show different last versions. */
function fingerprint({ kind, name, uid, version, digest }: Version, deleted: boolean): string {
  return `${kind} ${name} ${uid} ${deleted ? "deleted" : `${version} ${digest}`}`;
}

function pathOf({ kind, name }: Version): string {
  return `${kind} ${name}`;
}

function describe(object: Version): string {
  return `${pathOf(object)} (uid ${object.uid}, version ${object.version})`;
}
