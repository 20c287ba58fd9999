import { z } from "zod";
import { ActorState } from "../../../gen/ateapi/actor_pb.js";
import { FleetService } from "../../../gen/berth/v1/fleet_pb.js";
import { stateOf, wrongState } from "../../domain/lifecycle.js";
import { find } from "../../domain/resources.js";
import { keyOf } from "../../domain/tables.js";
import { templateOf } from "../../domain/templates.js";
import { demandOf } from "../../scheduler/eligibility.js";
import { explain } from "../../scheduler/explanation.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { scopedRef } from "../validation/common.js";

export function fleetEndpoints({ writer, queries }: ApiContext): Endpoint[] {
  const { method } = FleetService;
  return [
    // A decision that writes nothing, so that it sees just what a resume in its place would.
    unary(method.explainPlacement, z.object({ actor: scopedRef }), ({ actor: ref }) =>
      writer.decide(
        (ledger) => {
          const actor = find(ledger, "actors", ref);
          const demand = demandOf(actor, templateOf(ledger, actor));
          const obstacle =
            stateOf(actor) === ActorState.CRASHED ? wrongState(actor, "be resumed") : undefined;
          return explain(actor, demand, ledger.fleet.survey(demand), obstacle);
        },
        [keyOf(ref)],
      ),
    ),
    unary(method.checkLedger, z.object({}), () => queries.check()),
  ];
}
