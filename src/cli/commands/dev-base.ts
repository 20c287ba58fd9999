import { create } from "@bufbuild/protobuf";
import { ActorTemplateSchema, ContainerSchema } from "../../../gen/ateapi/template_pb.js";
import { failAs } from "../../agent/fail-as.js";
import type { BerthClient } from "../../client/client.js";
import { unlessNotFound } from "../../client/errors.js";
import { everyName } from "../../model/egress-edits.js";
import { DEFAULT_ATESPACE } from "../../model/names.js";
import { BASE_IMAGE_DEFAULT } from "./dev-flags.js";

const BASE = { atespace: DEFAULT_ATESPACE, name: "base" };

/** Makes the template that E2B's SDK starts by default. One that exists is replaced only to change its image. */
export async function ensureBaseTemplate({ control }: BerthClient, image: string | undefined): Promise<void> {
  const found = await unlessNotFound(control.getActorTemplate({ actorTemplate: BASE }));
  if (found && (image === undefined || image === found.containers[0]?.image)) return;
  if (found)
    await control
      .deleteActorTemplate({ actorTemplate: BASE })
      .catch(failAs("cannot give the template base another image"));
  const actorTemplate =
    found ??
    create(ActorTemplateSchema, {
      metadata: BASE,
      sandboxConfig: { sandboxClass: "gvisor" },
      interactive: true,
      sudo: true,
      egressRules: everyName(),
    });
  const [container = create(ContainerSchema, { name: "main" })] = actorTemplate.containers;
  actorTemplate.containers = [{ ...container, image: image ?? BASE_IMAGE_DEFAULT }];
  await control.createActorTemplate({ actorTemplate });
}
