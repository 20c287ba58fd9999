import { isMessage } from "@bufbuild/protobuf";
import { ActorSchema, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { BerthClient } from "../../client/client.js";
import { reasonOf } from "../../client/errors.js";
import { listPages } from "../../client/pages.js";
import { hostOf, stateOf } from "../../model/actor.js";
import { type Ref, refTo } from "../../model/refs.js";
import { actors } from "../kinds/actors.js";
import { egressPolicies } from "../kinds/egress-policies.js";
import { type Resource, subjectOf } from "../kinds/kind.js";
import { warmPools } from "../kinds/warm-pools.js";
import type { Entry } from "../manifest/load.js";
import { countText } from "../output/cells.js";
import type { Session } from "../session.js";
import type { Terminal } from "../terminal.js";
import type { WaitFlags } from "../waiting/flags.js";
import { GOALS } from "../waiting/goals.js";
import { awaitOperation } from "../waiting/operation.js";
import { until } from "../waiting/until.js";
import { findLive, idOf, inOrderOfCreation, type Target, targetOf } from "./references.js";

type Flags = WaitFlags & { readonly anyState?: boolean };

/** Deletes what manifests hold, each before what it needs. It stops at a refusal, since the rest may still be in use. */
export async function deleteEntries(
  { client, attempt }: Session,
  terminal: Terminal,
  entries: readonly Entry[],
  flags: Flags,
): Promise<void> {
  const all = inOrderOfCreation(entries).map(targetOf).reverse();
  const ids = new Set(all.map(idOf));
  // Deleting an actor deletes its policy. If the policy went first, the actor would run under its template's rules meanwhile.
  const targets = all.filter(
    ({ kind, ref }) => kind !== egressPolicies || !ids.has(idOf({ kind: actors, ref })),
  );
  const subject = ({ kind, ref }: Target): string => subjectOf(kind, ref, flags.atespace);

  for (const target of targets.filter(({ kind }) => kind === actors && !flags.anyState)) {
    const live = await findLive(client, target);
    if (isMessage(live, ActorSchema) && hostOf(live) !== undefined && stateOf(live) !== ActorState.DELETING)
      terminal.fail(
        `${subject(target)} is ${ActorState[stateOf(live)]}. Suspend it, or use --any-state to delete it as it is.`,
      );
  }
  if (terminal.failed) {
    terminal.note("Nothing was deleted.");
    return;
  }

  for (const [index, target] of targets.entries()) {
    const outcome = await attempt(() => remove(client, terminal, target, flags), subject(target));
    if (!outcome) {
      terminal.note(`Stopped with ${countText(targets.length - index, "object")} left.`);
      return;
    }
    terminal.print(`${subject(target)} ${outcome}`);
  }
}

async function remove(
  client: BerthClient,
  terminal: Terminal,
  { kind, ref }: Target,
  flags: Flags,
): Promise<string> {
  const call = (): Promise<Resource> =>
    kind.delete(client, ref, { anyState: flags.anyState, timeoutMs: flags.timeout });
  try {
    await (kind === actors ? awaitOperation(client, terminal, ref, flags, call) : call());
  } catch (error) {
    if (reasonOf(error) === "NOT_FOUND") return "was already gone";
    throw error;
  }
  if (kind === warmPools) await membersGone(client, terminal, ref, flags.timeout);
  return "deleted";
}

/** A deleted pool's members take a moment to stop, and until then they use its template. */
async function membersGone(
  client: BerthClient,
  terminal: Terminal,
  pool: Ref,
  timeoutMs: number,
): Promise<void> {
  const request = { atespace: pool.atespace, state: ActorState.DELETING };
  for await (const page of listPages(client.survey.findActors, request)) {
    for (const member of page.actors.filter(({ status }) => status?.warmPool === pool.name))
      await until(client, terminal, refTo(member), GOALS.deleted, timeoutMs);
  }
}
