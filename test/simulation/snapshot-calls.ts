import { ActorState, TagScope } from "../../src/index.js";
import { actorIn, type Call, scoped } from "./calls.js";
import { oneOf } from "./chance.js";

const { RUNNING, SUSPENDED } = ActorState;
const anyTag = () => scoped(oneOf(["t1", "t2"]));

/** Frees a name, since all are taken at the start. */
async function vacancy({ control, history }: Parameters<Call["make"]>[0]) {
  const actor = actorIn(history, undefined);
  history.capacity.deletionsAsked.add(actor.name);
  if (history.actor(actor.name)) await control.deleteActor({ actor, anyState: true });
  return actor;
}

/** The calls that share snapshots. checks.ts holds the rule that every snapshot which the ledger names exists. */
export const SNAPSHOT_CALLS: readonly Call[] = [
  {
    name: "checkpoint",
    weight: 5,
    make: ({ snapshots, history, options }) =>
      snapshots.checkpointActor({ actor: actorIn(history, RUNNING) }, options),
  },
  {
    name: "fork",
    weight: 6,
    async make(context) {
      const { snapshots, history, options } = context;
      const names = [(await vacancy(context)).name];
      const { actors } = await snapshots.forkActor({ actor: actorIn(history, RUNNING), names }, options);
      return { actor: actors[0] };
    },
  },
  {
    name: "create tag",
    weight: 6,
    make: ({ control, history, options }) =>
      control.createTag(
        {
          tag: {
            metadata: anyTag(),
            scope: TagScope.ATESPACE,
            sourceActor: actorIn(history, RUNNING, SUSPENDED),
          },
        },
        options,
      ),
  },
  { name: "delete tag", weight: 3, make: ({ control }) => control.deleteTag({ tag: anyTag() }) },
  {
    name: "create from a tag",
    weight: 4,
    make: async (context) => ({
      actor: await context.control.createActor({
        actor: { metadata: await vacancy(context), sourceTag: anyTag() },
      }),
    }),
  },
];
