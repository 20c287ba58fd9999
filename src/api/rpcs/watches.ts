import { z } from "zod";
import { WatchService } from "../../../gen/berth/v1/watch_pb.js";
import { Watch } from "../../control/watches/watch.js";
import { ACTORS } from "../../domain/actors/tables.js";
import { WORKERS } from "../../domain/workers/tables.js";
import { itsAtespace, reads } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, streaming } from "../endpoint.js";
import { optionalDnsLabel } from "../validation/common.js";

const actorFilter = z
  .object({ atespace: optionalDnsLabel, name: optionalDnsLabel })
  .refine(({ atespace, name }) => atespace !== "" || name === "", {
    path: ["atespace"],
    error: "is required with a name",
  });

export function watchEndpoints({ feed, queries }: Uses<"feed" | "queries">): Endpoint[] {
  const { method } = WatchService;
  return [
    streaming(
      method.watchWorkers,
      reads(["controller"]),
      z.object({ name: optionalDnsLabel }),
      async function* ({ name, bookmark }, { signal }) {
        const watch = new Watch(feed, queries, { table: WORKERS, scope: "", name }, signal);
        for await (const { record, ...rest } of watch.run(bookmark)) yield { ...rest, worker: record };
      },
    ),
    streaming(
      method.watchActors,
      reads(["viewer"], itsAtespace),
      actorFilter,
      async function* ({ atespace, name, bookmark }, { signal, caller }) {
        const watch = new Watch(
          feed,
          queries,
          { table: ACTORS, scope: atespace, name, only: visibleAtespaces(caller) },
          signal,
        );
        for await (const { record, ...rest } of watch.run(bookmark)) yield { ...rest, actor: record };
      },
    ),
  ];
}
