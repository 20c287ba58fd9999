import { z } from "zod";
import { TtlModeSchema } from "../../../gen/ateapi/actor_pb.js";
import { bytesOf } from "../../model/environment.js";
import { GUEST_PORT } from "../../model/guest.js";
import { bytesOfEntries } from "../../model/labels.js";
import {
  ACTOR_ENV_BYTES_MAX,
  ACTOR_VARIABLES_MAX,
  ANNOTATION_BYTES_MAX,
  ANNOTATIONS_MAX,
  LABELS_MAX,
  PUBLIC_PORTS_MAX,
} from "../../model/limits.js";
import { within } from "./capacity.js";
import { knownValue, labels, lifetimeSeconds, list, scopedRef, selector, uniqueList } from "./common.js";
import { variable } from "./template.js";

const env = uniqueList(variable, ACTOR_VARIABLES_MAX, "name").refine(
  (variables) => bytesOf(variables) <= ACTOR_ENV_BYTES_MAX,
  `must take at most ${ACTOR_ENV_BYTES_MAX} bytes in all`,
);
const ports = list(
  within(1, 65535).refine(
    (port) => port !== GUEST_PORT,
    `must not be ${GUEST_PORT}, where the guest runs commands`,
  ),
  PUBLIC_PORTS_MAX,
);

const annotations = z
  .custom<Record<string, string>>()
  .refine((all) => Object.keys(all).length <= ANNOTATIONS_MAX, {
    error: `must have at most ${ANNOTATIONS_MAX} entries`,
    abort: true,
  })
  .refine(
    (all) => bytesOfEntries(all) <= ANNOTATION_BYTES_MAX,
    `must take at most ${ANNOTATION_BYTES_MAX} bytes in all`,
  );

/** What both an actor and a change to one may hold. */
const settings = {
  labels,
  env,
  idleSuspendSeconds: lifetimeSeconds.optional(),
  ttlSeconds: lifetimeSeconds.optional(),
  publicPorts: ports,
  annotations,
  ttlMode: knownValue(TtlModeSchema).optional(),
};

export const actorFields = z.object({
  metadata: scopedRef,
  actorTemplate: scopedRef,
  workerSelector: selector,
  ...settings,
});

/** An actor that starts from a tag may leave its template out. */
export const actorSpec = actorFields
  .extend({ actorTemplate: scopedRef.optional(), sourceTag: scopedRef.optional() })
  .refine(({ actorTemplate, sourceTag }) => actorTemplate ?? sourceTag, {
    path: ["actorTemplate"],
    error: "is required",
    when: ({ value }) => value !== undefined,
  });

export const actorSettings = z.object({
  ...settings,
  removeLabels: list(z.string(), LABELS_MAX),
  removeEnv: list(z.string(), ACTOR_VARIABLES_MAX),
  removePublicPorts: ports,
  removeAnnotations: list(z.string(), ANNOTATIONS_MAX),
});
