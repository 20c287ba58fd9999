import type { DescMessage, Message } from "@bufbuild/protobuf";
import type { z } from "zod";
import { invalid, type Violation } from "../../model/refusal.js";
import { unknownFields } from "../../model/unknown-fields.js";

/** Makes the check that a request passes before its handler sees it. It names every bad field at once. */
export function validator(
  method: { readonly input: DescMessage },
  rules: z.ZodType,
): (request: Message) => void {
  // A constraint that was dropped in silence would misplace an actor. Berth's own package, though,
  // has to work with agents that are newer than the server.
  const strict = method.input.file.proto.package === "ateapi";
  return (request) => {
    const violations = strict ? unknownFields(method.input, request) : [];
    for (const issue of rules.safeParse(request).error?.issues ?? []) violations.push(toViolation(issue));
    if (violations.length > 0) throw invalid(violations);
  };
}

function toViolation(issue: z.core.$ZodIssue): Violation {
  const field = issue.path.map(pathStep).join("").slice(1);
  // Protobuf has fixed every type already, so a wrong one can only be a message that is absent.
  return { field, description: issue.code === "invalid_type" ? "is required" : issue.message };
}

function pathStep(step: PropertyKey): string {
  if (typeof step !== "string") return `[${String(step)}]`;
  return step.startsWith("[") ? step : `.${step.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)}`;
}
