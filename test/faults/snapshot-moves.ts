import { TagScope } from "../../src/index.js";
import { ACTORS, AGENTS, type Move, ref, type Turn } from "./workload.js";

/** Only workers with agents take snapshots. Each class has one tag, of its own name. */
const CLASSES = [...new Set(Object.values(AGENTS))];

/** The calls that share snapshots. At the end, every snapshot that the ledger names must be in the store. */
export const SNAPSHOT_MOVES: Record<string, Move> = {
  "fork into a freed name": { weight: 3, play: (turn) => replaceActor(turn, "ForkActor") },
  "start from a tag": { weight: 2, play: (turn) => replaceActor(turn, "CreateActor, from a tag") },
  "move a tag": { weight: 3, play: moveTag },
};

function pickOf({ random }: Turn, sandboxClass: string) {
  return random.pick(ACTORS.filter((name) => name.startsWith(`${sandboxClass}-`)));
}

async function replaceActor(turn: Turn, verb: string) {
  const sandboxClass = turn.random.pick(CLASSES);
  const [subject, source] = [pickOf(turn, sandboxClass), pickOf(turn, sandboxClass)];
  await turn.call({ verb: "DeleteActor", subject, effect: "deletes" }, ({ control }) =>
    control.deleteActor({ actor: ref(subject) }),
  );
  await turn.call({ verb, subject }, ({ control, snapshots }) =>
    verb === "ForkActor"
      ? snapshots.forkActor({ actor: ref(source), names: [subject] }).then(({ actors }) => actors[0])
      : control.createActor({ actor: { metadata: ref(subject), sourceTag: ref(sandboxClass) } }),
  );
}

/** The history has no tags, so each call is recorded by the actor that is read after it. */
async function moveTag(turn: Turn) {
  const sandboxClass = turn.random.pick(CLASSES);
  const [subject, metadata] = [pickOf(turn, sandboxClass), ref(sandboxClass)];
  const actor = ref(subject);
  await turn.call({ verb: "DeleteTag", subject }, ({ control }) =>
    control.deleteTag({ tag: metadata }).then(() => control.getActor({ actor })),
  );
  await turn.call({ verb: "CreateTag", subject }, ({ control }) =>
    control
      .createTag({ tag: { metadata, scope: TagScope.ATESPACE, sourceActor: actor } })
      .then(() => control.getActor({ actor })),
  );
}
