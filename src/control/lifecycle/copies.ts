import { setMaxListeners } from "node:events";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { Tag } from "../../../gen/ateapi/tag_pb.js";
import { forkActor } from "../../domain/actors/forks.js";
import { inFlight, operationOf } from "../../domain/actors/operations.js";
import { wrongState } from "../../domain/actors/status.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { command, type Ledger } from "../../domain/ledger.js";
import { find, requireFreeName } from "../../domain/objects.js";
import { TAGS } from "../../domain/tags/tables.js";
import { createTag } from "../../domain/tags/tags.js";
import type { RowKey } from "../../ledger/table.js";
import { durableSnapshot, stateOf } from "../../model/actor.js";
import { metadataOf, pathOf, present, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { checkpoint } from "./checkpoint.js";
import { type Cancellable, type Lifecycle } from "./operate.js";
import { joinStart } from "./verbs.js";

// Tags and forks. Both use the snapshot of a SUSPENDED actor, and take one of a RUNNING actor first.

interface Copy<Result> {
  readonly name: string;
  readonly source: Ref;
  readonly reads: readonly RowKey[];
  /** Refuses what is sure to be refused, before a checkpoint is spent on it. */
  readonly check: (ledger: Ledger) => void;
  readonly make: (ledger: Ledger, source: Actor) => Result;
}

export function tag(server: Lifecycle, spec: Tag, call: Cancellable): Promise<Tag> {
  return copy(server, call, {
    name: "create tag",
    source: present(spec.sourceActor),
    reads: [],
    check: (ledger) => requireFreeName(ledger, TAGS, metadataOf(spec)),
    make: (ledger, source) => createTag(ledger, spec, source),
  });
}

/** The forks, once all are ready. If one fails to start they all stay, and the error names it. */
export async function fork(
  server: Lifecycle,
  source: Ref,
  names: readonly string[],
  call: Cancellable,
): Promise<Actor[]> {
  const refs = names.map((name) => ({ atespace: source.atespace, name }));
  await copy(server, call, {
    name: "fork",
    source,
    reads: refs.map(actorRow),
    check: (ledger) => refs.forEach((ref) => requireFreeName(ledger, ACTORS, ref)),
    make: (ledger, actor) => forkActor(ledger, actor, names),
  });
  // The wait for each fork adds a listener.
  setMaxListeners(0, call.signal);
  return Promise.all(refs.map((ref) => joinStart(server, ref, call)));
}

async function copy<Result>(
  server: Lifecycle,
  call: Cancellable,
  { name, source, reads, check, make }: Copy<Result>,
): Promise<Result> {
  const run = <Value>(decide: (ledger: Ledger, actor: Actor) => Value): Promise<Value> =>
    server.writer.run(
      command(name, [actorRow(source), ...reads], (ledger) => decide(ledger, find(ledger, ACTORS, source))),
    );

  const atOnce = await run((ledger, actor) => {
    check(ledger);
    const operation = operationOf(ledger, actor);
    if (operation) throw inFlight(actor, operation);
    if (stateOf(actor) === ActorState.CRASHED) throw wrongState(actor, "be tagged or forked");
    return stateOf(actor) === ActorState.SUSPENDED ? { made: make(ledger, actor) } : undefined;
  });
  if (atOnce) return atOnce.made;

  const saved = await checkpoint(server, source, call);
  return run((ledger, actor) => {
    // A later snapshot will do too, unless it is the interval's, which leaves the memory out.
    const [taken, latest] = [present(durableSnapshot(saved)), durableSnapshot(actor)];
    if (metadataOf(actor).uid === metadataOf(saved).uid && latest && latest.fidelity >= taken.fidelity)
      return make(ledger, actor);
    throw new Refusal(
      "OPERATION_IN_FLIGHT",
      `actor ${pathOf(source)} changed straight after its checkpoint; retry`,
    );
  });
}
