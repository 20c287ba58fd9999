import { z } from "zod";
import { type ExplainPlacementResponse, FleetService } from "../../../gen/berth/v1/fleet_pb.js";
import { obstacleToResume } from "../../domain/actors/lifecycle.js";
import { plan } from "../../domain/actors/placement.js";
import type { Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { keyOf, type Ref } from "../../model/refs.js";
import { explain } from "../../scheduler/explanation.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { scopedRef } from "../validation/common.js";

export function fleetEndpoints({ writer, queries }: ApiContext): Endpoint[] {
  const { method } = FleetService;
  return [
    // A decision that writes nothing, so that it sees just what a resume in its place would.
    unary(method.explainPlacement, z.object({ actor: scopedRef }), ({ actor, allowColdStart }) =>
      writer.decide((ledger) => explainPlacement(ledger, actor, allowColdStart), [keyOf(actor)]),
    ),
    unary(method.checkLedger, z.object({}), () => queries.check()),
  ];
}

function explainPlacement(ledger: Ledger, ref: Ref, allowColdStart: boolean): ExplainPlacementResponse {
  const actor = find(ledger, "actors", ref);
  const { demand, target } = plan(ledger, actor, allowColdStart, (each) => ledger.fleet.choose(each));
  return explain(actor, { demand, target: obstacleToResume(ledger, actor) ?? target }, ledger.fleet);
}
