import { create } from "@bufbuild/protobuf";
import { type Command, Option } from "commander";
import { ActorSchema } from "../../../gen/ateapi/actor_pb.js";
import { AtespaceSchema } from "../../../gen/ateapi/atespace_pb.js";
import { TagSchema, TagScope } from "../../../gen/ateapi/tag_pb.js";
import { ActorTemplateSchema, GoldenSnapshotMode } from "../../../gen/ateapi/template_pb.js";
import { WorkerSchema } from "../../../gen/ateapi/worker_pb.js";
import { WarmPoolSchema } from "../../../gen/berth/v1/warm_pool_pb.js";
import { allowancesFor, type Destination, withAllowances } from "../../model/egress-edits.js";
import type { Labels } from "../../model/labels.js";
import type { Ref } from "../../model/refs.js";
import {
  type SettingFlags,
  settingOptions,
  settingsOf,
  timerOptions,
  timersOf,
  wholeSeconds,
} from "../actor-settings.js";
import { changeEach } from "../change.js";
import { addDestinations } from "../egress.js";
import {
  atespaceOption,
  classOption,
  type CommonFlags,
  fileOption,
  labelsOption,
  nonEmpty,
  outputOption,
  parsePath,
  type PartialRef,
  poolSizeOption,
  quantityOption,
  resourceOption,
  resourcesOf,
  type SizeFlags,
} from "../flags.js";
import { actors } from "../kinds/actors.js";
import { atespaces } from "../kinds/atespaces.js";
import { type Kind, refOf, type Resource } from "../kinds/kind.js";
import { type SecretFlags, secretFrom, secretOptions, secrets } from "../kinds/secrets.js";
import { tags } from "../kinds/tags.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { workers } from "../kinds/workers.js";
import { taintOption, type TaintTerm, tolerationOption, type TolerationTerm } from "../taints.js";
import type { Terminal } from "../terminal.js";
import { examples, oneOf, UsageError } from "../usage.js";

interface Flags extends CommonFlags, SizeFlags, SettingFlags, SecretFlags {
  readonly file?: string[];
  readonly pool?: string;
  readonly node?: string;
  readonly image?: string;
  readonly interactive?: true;
  readonly sudo?: true;
  readonly golden?: true;
  readonly diskLimit?: string;
  readonly snapshotInterval?: number;
  readonly actor?: string;
  readonly fromTag?: Flags["template"];
  readonly allow?: Destination[];
  readonly selector?: Labels;
  readonly taint?: TaintTerm[];
  readonly toleration?: TolerationTerm[];
  readonly size?: number;
  readonly sandboxClass?: string;
  readonly template?: PartialRef;
}

/** How one kind is made from flags, when there is no manifest. */
interface Recipe {
  readonly kind: Kind;
  readonly description: string;
  readonly example: string;
  options(): Option[];
  build(metadata: Ref, flags: Flags, terminal: Terminal): Resource | Promise<Resource>;
}

const RECIPES: readonly Recipe[] = [
  {
    kind: workers,
    description: "Add a worker, which takes actors once it has registered",
    example: "w1 --pool gpu --label zone=a",
    options: () => [
      new Option("--pool <name>", "its pool (default: default)"),
      new Option("--node <name>", "its node (default: the worker's name)"),
      labelsOption("--label", "a label for selectors to match"),
      taintOption(),
    ],
    build: (metadata, { pool, node, label, taint }) =>
      create(WorkerSchema, { metadata, workerPool: pool, nodeName: node, labels: label, taints: taint }),
  },
  {
    kind: templates,
    description: "Add a template, which gives its actors their class and size",
    example: "web --sandbox-class gvisor --cpu 500m --memory 1Gi",
    options: () => [
      classOption("the class of worker that its actors need (required without -f)"),
      new Option("--image <image>", "the image of its one container").argParser(nonEmpty),
      new Option(
        "--interactive",
        "serve commands and files, keep the whole root, and stay up with no command",
      ),
      new Option("--sudo", "give an interactive sandbox a sudo that asks for no password"),
      new Option("--allow <host[:port]>", "a name that its actors may connect to; repeatable").argParser(
        addDestinations,
      ),
      new Option("--golden", "boot it once, and start new actors from that memory"),
      new Option("--snapshot-interval <duration>", "save each running actor's files this often").argParser(
        wholeSeconds,
      ),
      ...timerOptions("each actor"),
      quantityOption("cpu", "the cpu that each actor books"),
      quantityOption("memory", "the memory that each actor books"),
      resourceOption("a count of something else that each actor books"),
      quantityOption("memory", "the most that each actor's volumes and root may take", "disk-limit"),
      workerSelectorOption(),
      tolerationOption(),
    ],
    build: (metadata, flags) =>
      create(ActorTemplateSchema, {
        metadata,
        sandboxConfig: { sandboxClass: flags.sandboxClass ?? missing("--sandbox-class CLASS") },
        containers: containersOf(flags),
        interactive: flags.interactive,
        sudo: flags.sudo,
        diskLimit: flags.diskLimit,
        egressRules: withAllowances([], flags.allow?.flatMap((each) => allowancesFor(each)) ?? []),
        snapshotConfig: {
          intervalSeconds: flags.snapshotInterval,
          goldenSnapshotConfig: flags.golden && { mode: GoldenSnapshotMode.ENABLED },
        },
        ...timersOf(flags),
        resources: resourcesOf(flags),
        workerSelector: flags.selector && { matchLabels: flags.selector },
        tolerations: flags.toleration,
      }),
  },
  {
    kind: actors,
    description: "Add an actor, which starts SUSPENDED",
    example: "a1 --template web --selector zone=a",
    options: () => [
      templateOption(),
      new Option(
        "--from-tag <name>",
        "the tag to start from, as NAME or ATESPACE/NAME; it knows its template",
      ).argParser(parsePath),
      workerSelectorOption(),
      ...settingOptions(),
    ],
    build: (metadata, { template, selector, fromTag, ...flags }) =>
      create(ActorSchema, {
        metadata,
        ...settingsOf(flags),
        sourceTag: fromTag && { atespace: metadata.atespace, ...fromTag },
        actorTemplate: fromTag && !template ? undefined : templateRef(metadata, template),
        workerSelector: selector && { matchLabels: selector },
      }),
  },
  {
    kind: warmPools,
    description: "Add a warm pool, which keeps actors running for claims",
    example: "web --template web --size 10",
    options: () => [templateOption(), poolSizeOption("how many actors to keep ready (required without -f)")],
    build: (metadata, { template, size }) =>
      create(WarmPoolSchema, {
        metadata,
        actorTemplate: templateRef(metadata, template),
        size: size ?? missing("--size COUNT"),
      }),
  },
  {
    kind: tags,
    description:
      "Name an actor's snapshot, so that other actors can start from it. A running actor is checkpointed first",
    example: "base --actor a1",
    options: () => [new Option("--actor <name>", "the actor to tag (required without -f)")],
    build: (metadata, { actor }) =>
      create(TagSchema, {
        metadata,
        scope: TagScope.ATESPACE,
        sourceActor: { atespace: metadata.atespace, name: actor ?? missing("--actor NAME") },
      }),
  },
  {
    kind: secrets,
    description: "Add a secret, which workers put into actors' requests and nobody can read back",
    example: "api-key --host api.example.com --from-file key.txt",
    options: secretOptions,
    build: (metadata, flags, terminal) => secretFrom(terminal, metadata, flags),
  },
  {
    kind: atespaces,
    description: "Add an atespace, which holds one tenant's templates and actors",
    example: "team-a",
    options: () => [],
    build: (metadata) => create(AtespaceSchema, { metadata }),
  },
];

export function addCreateCommand(program: Command, terminal: Terminal): void {
  const parent = program
    .command("create")
    .usage("<kind> <name> [options]\n       berth create <kind> -f <file>")
    .description("Create workers, templates, actors, warm pools, tags, secrets or atespaces")
    .addHelpText(
      "after",
      examples(...RECIPES.map(({ kind, example }) => `berth create ${kind.name} ${example}`)) +
        "\n\n'berth create KIND --help' lists each kind's flags.",
    )
    // Left to itself, commander would answer `create -f FILE` with "unknown option".
    .allowUnknownOption()
    .allowExcessArguments()
    .action(() => {
      const kinds = oneOf(RECIPES.map(({ kind }) => kind.name));
      throw new UsageError(`say what to create: ${kinds}, as in 'berth create template -f FILE'.`);
    });
  for (const recipe of RECIPES) addKind(parent, terminal, recipe);
}

function addKind(parent: Command, terminal: Terminal, recipe: Recipe): void {
  const { kind } = recipe;
  const command = parent
    .command(kind.name)
    .alias(kind.plural)
    .allowExcessArguments(false)
    .description(recipe.description)
    .argument("[name]", "its name; leave it out with -f");
  for (const option of recipe.options()) command.addOption(option.conflicts("file"));
  command.addOption(fileOption("a YAML or JSON manifest"));
  if (kind.scoped) command.addOption(atespaceOption());
  command
    .addOption(outputOption())
    .addHelpText(
      "after",
      examples(
        `berth create ${kind.name} ${recipe.example}`,
        `berth create ${kind.plural} -f ${kind.plural}.yaml`,
      ),
    )
    .action(async (name: string | undefined, flags: Flags) => {
      const objects = await objectsOf(terminal, recipe, name, flags);
      if (!objects) return;
      const targets = objects.map((object) => ({ name: object.metadata?.name ?? "", object }));
      await changeEach(command, terminal, kind, targets, async (client, { object }) => ({
        object: await kind.create(client, object),
        summary: "created",
      }));
    });
}

/** Undefined if the manifests have faults, which are printed. */
async function objectsOf(
  terminal: Terminal,
  recipe: Recipe,
  name: string | undefined,
  flags: Flags,
): Promise<Resource[] | undefined> {
  if (!flags.file)
    return [
      await recipe.build(refOf(recipe.kind, name ?? missing("a name"), flags.atespace), flags, terminal),
    ];
  if (name !== undefined) throw new UsageError(`a manifest holds its own names: leave out '${name}', or -f.`);
  // The YAML parser and the validation rules take longer to load than most commands take to run.
  const { loadManifests } = await import("../manifest/load.js");
  return loadManifests(terminal, recipe.kind, flags.file, flags.atespace);
}

function containersOf({ image, interactive }: Flags): { name: string; image: string }[] {
  if (image !== undefined) return [{ name: "main", image }];
  return interactive ? missing("--image IMAGE") : [];
}

function workerSelectorOption(): Option {
  return labelsOption("--selector", "a label that the worker must have");
}

function templateOption(): Option {
  return new Option("--template <name>", "NAME or ATESPACE/NAME (required without -f)").argParser(parsePath);
}

function templateRef({ atespace }: Ref, template: Flags["template"]): Ref {
  return { atespace, ...(template ?? missing("--template NAME")) };
}

function missing(what: string): never {
  throw new UsageError(`give ${what}, or a manifest with -f FILE.`);
}
