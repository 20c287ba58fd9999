import type { Actor, DeleteActorRequest } from "../../../gen/ateapi/actor_pb.js";
import type { ObjectRef, Resources } from "../../../gen/ateapi/common_pb.js";
import { Verb } from "../../../gen/berth/store/v1/store_pb.js";
import { createActor } from "../../domain/actors/actors.js";
import { deleteActor, revertActor, suspendActor } from "../../domain/actors/lifecycle.js";
import { resizeActor } from "../../domain/actors/resize.js";
import { ACTORS } from "../../domain/actors/tables.js";
import { swapWhenSuspended } from "../../domain/actors/template-swap.js";
import { callOffMove } from "../../domain/evacuation/evacuation.js";
import type { Ledger } from "../../domain/ledger.js";
import { findGuarded } from "../../domain/objects.js";
import { metadataOf, pathOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { type ActorRequest, type Cancellable, type Lifecycle, operate, requireSuccess } from "./operate.js";

// The operations that are one command and one wait.

export async function add(server: Lifecycle, spec: Actor, call: Cancellable): Promise<Actor> {
  const request = { actor: metadataOf(spec), locate: (ledger: Ledger) => createActor(ledger, spec) };
  return (await operate(server, request, call, { operation: "create", act: (_, created) => created })).actor;
}

export async function suspend(
  server: Lifecycle,
  request: ActorRequest & { nextTemplate?: ObjectRef; withoutMemory?: boolean },
  call: Cancellable,
): Promise<Actor> {
  function act(ledger: Ledger, actor: Actor): Actor {
    callOffMove(ledger, actor);
    const suspending = suspendActor(ledger, actor, Verb.SUSPEND, request);
    return request.nextTemplate ? swapWhenSuspended(ledger, suspending, request.nextTemplate) : suspending;
  }
  return (await operate(server, request, call, { operation: "suspend", act })).actor;
}

export async function pause(server: Lifecycle, request: ActorRequest, call: Cancellable): Promise<Actor> {
  const act = (ledger: Ledger, actor: Actor): Actor => suspendActor(ledger, actor, Verb.PAUSE);
  return (await operate(server, request, call, { operation: "pause", act })).actor;
}

export async function revert(server: Lifecycle, request: ActorRequest, call: Cancellable): Promise<Actor> {
  return (await operate(server, request, call, { operation: "revert", act: revertActor })).actor;
}

export async function resize(
  server: Lifecycle,
  request: ActorRequest & { resources: Resources },
  call: Cancellable,
): Promise<Actor> {
  const act = (ledger: Ledger, actor: Actor): Actor => resizeActor(ledger, actor, request.resources);
  return (await operate(server, request, call, { operation: "resize", act })).actor;
}

export async function remove(
  server: Lifecycle,
  { actor: ref, anyState, options }: DeleteActorRequest & { actor: Ref },
  call: Cancellable,
): Promise<Actor> {
  const locate = (ledger: Ledger): Actor => findGuarded(ledger, ACTORS, ref, options);
  const act = (ledger: Ledger, actor: Actor): Actor => deleteActor(ledger, actor, anyState);
  return (await operate(server, { actor: ref, locate }, call, { operation: "delete", act })).actor;
}

/** Waits for the start of an actor that an earlier command of the same call has placed. */
export async function joinStart(server: Lifecycle, actor: Ref, call: Cancellable): Promise<Actor> {
  try {
    const started = await operate(server, { actor }, call, { operation: "resume", act: (_, found) => found });
    return requireSuccess("resume", started.actor);
  } catch (error) {
    // These two tell a client that its call changed nothing, which is no longer true.
    if (!(error instanceof Refusal) || (error.reason !== "OVERLOADED" && error.reason !== "SHUTTING_DOWN"))
      throw error;
    throw new Refusal(
      "STILL_IN_FLIGHT",
      `actor ${pathOf(actor)} is made, and is starting; resume it, or repeat its claim, to wait for it`,
    );
  }
}
