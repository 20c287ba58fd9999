import { AgentService } from "../../../gen/berth/v1/agent_pb.js";
import { writes } from "../access.js";
import type { Uses } from "../context.js";
import { duplex, type Endpoint } from "../endpoint.js";
import { requireOwnWorker } from "../own-node.js";
import { attachRequest } from "../validation/agent.js";

export function agentEndpoints({ sessions }: Uses<"sessions">): Endpoint[] {
  return [
    duplex(
      AgentService.method.attach,
      writes(["agent"], ({ message }) =>
        message.case === "hello" ? { name: message.value.worker } : undefined,
      ),
      attachRequest,
      (requests, { signal, caller }) =>
        sessions.serve(requests, signal, (ledger, hello) =>
          requireOwnWorker(ledger, caller, hello.worker, hello.sandboxClass),
        ),
    ),
  ];
}
