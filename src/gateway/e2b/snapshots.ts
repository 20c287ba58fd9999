import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { type Tag, TagScope } from "../../../gen/ateapi/tag_pb.js";
import { reasonOf } from "../../client/errors.js";
import { listPages } from "../../client/pages.js";
import { DNS_LABEL } from "../../model/names.js";
import { metadataOf, present, refTo } from "../../model/refs.js";
import { GatewayRefusal } from "../refusal.js";
import { notServed } from "./errors.js";
import { newName, sandboxIdOf } from "./ids.js";
import { Page, pageByTime } from "./page.js";
import type { snapshotRequest, snapshotsRequest } from "./requests.js";
import { whenNotBusy, type Session } from "./session.js";
import { findOrigin, findTemplate } from "./templates.js";

export async function createSnapshot(
  session: Session,
  actor: Actor,
  request: z.output<typeof snapshotRequest>,
): Promise<object> {
  const { client, call, atespace } = session;
  const name = request.name ?? newName("snapshot");
  if (!DNS_LABEL.test(name))
    throw new GatewayRefusal(
      400,
      "a snapshot's name must be at most 63 lower-case letters and digits, with - between them",
    );
  if (await findTemplate(session, name))
    throw new GatewayRefusal(400, `${name} is the name of a template; choose another`);
  const tag = { metadata: { atespace, name }, sourceActor: refTo(actor), scope: TagScope.ATESPACE };
  try {
    return describeSnapshot(await whenNotBusy(() => client.control.createTag({ tag }, call)));
  } catch (error) {
    if (reasonOf(error) !== "ALREADY_EXISTS") throw error;
    throw notServed(`a second snapshot of the name ${name}`, "delete the first, or choose another name");
  }
}

export async function listSnapshots(
  { client, call, atespace }: Session,
  request: z.output<typeof snapshotsRequest>,
): Promise<Page<object>> {
  const golden = new Set<string | undefined>();
  for await (const { actorTemplates } of listPages(client.control.listActorTemplates, { atespace }, call))
    for (const { status } of actorTemplates) golden.add(status?.goldenSnapshotStatus?.goldenTag?.name);
  function matches(tag: Tag): boolean {
    const [{ name }, source] = [metadataOf(tag), sandboxIdOf(present(tag.sourceActor))];
    return !golden.has(name) && (request.name ?? name) === name && (request.sandboxID ?? source) === source;
  }
  async function* batches(): AsyncGenerator<Tag[]> {
    for await (const { tags } of listPages(client.control.listTags, { atespace }, call))
      yield tags.filter(matches);
  }
  const timeMsOf = (tag: Tag): number => timestampMs(present(metadataOf(tag).createTime));
  const { items, nextToken } = await pageByTime(batches(), timeMsOf, request);
  return new Page(items.map(describeSnapshot), nextToken);
}

export async function deleteSnapshot(session: Session, name: string): Promise<void> {
  const { tag } = await findOrigin(session, name);
  if (!tag) throw notServed("the deleting of a template", `run 'berth delete template ${name}'`);
  await session.client.control.deleteTag({ tag }, session.call);
}

function describeSnapshot(tag: Tag): object {
  const { name } = metadataOf(tag);
  return { snapshotID: name, names: [name] };
}
