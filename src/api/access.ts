import type { Message } from "@bufbuild/protobuf";
import { DNS_LABEL } from "../model/names.js";
import type { Ref } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import { type Caller, hasRole, type Role } from "./caller.js";

/** Who may call one RPC. Handlers narrow this where it takes stored data: to a node's workers, or a tenant's rows. */
export interface Access<Request = Message> {
  /** It needs no credentials. */
  readonly public?: true;
  /** Any one of these will do. None means anyone who has proved who they are. */
  readonly roles: readonly Role[];
  /** A call that changes nothing is not audited, and the client repeats it when a replica fails. */
  readonly changes: boolean;
  /** What the request is about. The role is needed in its atespace. */
  readonly target?: (request: Request) => Partial<Ref> | undefined;
  /** A template that the request makes use of, whose atespace the caller must be able to see. */
  readonly template?: (request: Request) => Ref | undefined;
}

/** Probes and load balancers have no credentials. */
export const PUBLIC: Access = { public: true, roles: [], changes: false };

export function reads<Request>(roles: Role[], target?: Access<Request>["target"]): Access<Request> {
  return { roles, changes: false, target };
}

export function writes<Request>(
  roles: Role[],
  target: Access<Request>["target"],
  template?: Access<Request>["template"],
): Access<Request> {
  return { roles, changes: true, target, template };
}

// The usual targets.
export const itsActor = ({ actor }: { actor?: Ref }): Ref | undefined => actor;
export const itsWorker = ({ worker }: { worker?: Ref }): Ref | undefined => worker;
export const itsAtespace = ({ atespace }: { atespace: string }): Partial<Ref> => ({ atespace });

/**
 * Without a request, as when a stream opens, the role in any atespace will do. So it will for a request
 * that names none: a list is then narrowed to the caller's atespaces, and anything else is invalid.
 */
export function authorize(access: Access, caller: Caller, request: Message | undefined): void {
  const scope = request && access.target?.(request)?.atespace;
  const held = access.roles.filter((role) => hasRole(caller, role, scope));
  if (held.length === 0 && access.roles.length > 0) throw lacks(caller, access.roles, scope);
  if (held.length === 1 && held[0] === "agent" && !caller.node) {
    throw new Refusal(
      "PERMISSION_DENIED",
      `the credential of ${caller.subject} names no node; an agent needs a node's certificate or a pod-bound token`,
    );
  }
  const used = request && access.template?.(request)?.atespace;
  if (used && !hasRole(caller, "viewer", used)) throw lacks(caller, ["viewer"], used);
}

function lacks({ subject }: Caller, roles: readonly Role[], scope = ""): Refusal {
  const scoped = (roles[0] === "editor" || roles[0] === "viewer") && DNS_LABEL.test(scope);
  return new Refusal(
    "PERMISSION_DENIED",
    `${subject} lacks the role ${roles.join(" or ")}${scoped ? ` in atespace ${scope}` : ""}; bind it in the server's policy`,
  );
}
