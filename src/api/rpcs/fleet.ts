import { z } from "zod";
import { type ExplainPlacementResponse, FleetService } from "../../../gen/berth/v1/fleet_pb.js";
import { ledgerChecker } from "../../control/check.js";
import { obstacleToResume } from "../../domain/actors/lifecycle.js";
import { planWithinQuota } from "../../domain/actors/placement.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { command, type Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { FLEET } from "../../domain/workers/tables.js";
import type { Ref } from "../../model/refs.js";
import { explain } from "../../scheduler/explanation.js";
import { itsActor, reads } from "../access.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { scopedRef } from "../validation/common.js";

export function fleetEndpoints({ writer, queries }: Uses<"writer" | "queries">): Endpoint[] {
  const { method } = FleetService;
  return [
    // A command that writes nothing, so that it sees just what a resume in its place would.
    unary(
      method.explainPlacement,
      reads(["viewer"], itsActor),
      z.object({ actor: scopedRef }),
      ({ actor, allowColdStart }) =>
        writer.run(
          command("explain placement", [actorRow(actor)], (ledger) =>
            explainPlacement(ledger, actor, allowColdStart),
          ),
        ),
    ),
    unary(method.checkLedger, reads(["admin"]), z.object({}), ledgerChecker(queries)),
  ];
}

function explainPlacement(ledger: Ledger, ref: Ref, allowColdStart: boolean): ExplainPlacementResponse {
  const actor = find(ledger, ACTORS, ref);
  const { demand, target } = planWithinQuota(ledger, actor, allowColdStart);
  return explain(actor, { demand, target: obstacleToResume(ledger, actor) ?? target }, ledger.index(FLEET));
}
