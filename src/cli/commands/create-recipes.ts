import { create } from "@bufbuild/protobuf";
import { Option } from "commander";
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
import { addDestinations } from "../egress.js";
import {
  classOption,
  type CommonFlags,
  labelsOption,
  nonEmpty,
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
import type { Kind, Resource } from "../kinds/kind.js";
import { type SecretFlags, secretFrom, secretOptions, secrets } from "../kinds/secrets.js";
import { tags } from "../kinds/tags.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { workers } from "../kinds/workers.js";
import { taintOption, type TaintTerm, tolerationOption, type TolerationTerm } from "../taints.js";
import type { Terminal } from "../terminal.js";
import { REPEATABLE, UsageError } from "../usage.js";

export interface CreateFlags extends CommonFlags, SizeFlags, SettingFlags, SecretFlags {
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
  readonly fromTag?: PartialRef;
  readonly allow?: Destination[];
  readonly selector?: Labels;
  readonly taint?: TaintTerm[];
  readonly toleration?: TolerationTerm[];
  readonly size?: number;
  readonly sandboxClass?: string;
  readonly template?: PartialRef;
}

/** How one kind is made from flags, when there is no manifest. */
export interface Recipe {
  readonly kind: Kind;
  readonly description: string;
  readonly example: string;
  options(): Option[];
  build(metadata: Ref, flags: CreateFlags, terminal: Terminal): Resource | Promise<Resource>;
}

export const RECIPES: readonly Recipe[] = [
  {
    kind: workers,
    description: "Add a worker. It takes no actors until it has registered.",
    example: "w1 --pool gpu --label zone=a",
    options: () => [
      new Option("--pool <name>", "The worker's pool. Without this flag it is 'default'."),
      new Option("--node <name>", "The worker's node. By default it has the worker's name."),
      labelsOption("--label", "A label for selectors to match."),
      taintOption(),
    ],
    build: (metadata, { pool, node, label, taint }) =>
      create(WorkerSchema, { metadata, workerPool: pool, nodeName: node, labels: label, taints: taint }),
  },
  {
    kind: templates,
    description: "Add a template, which gives its actors their sandbox class, their size and what they run.",
    example: "web --sandbox-class gvisor --cpu 500m --memory 1Gi",
    options: () => [
      classOption("The sandbox class of the workers that its actors need. Required without -f."),
      new Option("--image <image>", "The image of its one container.").argParser(nonEmpty),
      new Option(
        "--interactive",
        "Let its actors serve commands and files, keep their whole root, and stay up with no command. It needs --image.",
      ),
      new Option("--sudo", "With --interactive: give its actors a sudo that asks for no password."),
      new Option(
        "--allow <host[:port]>",
        `A host that its actors may connect to. With no port it means 80 and 443. ${REPEATABLE}`,
      ).argParser(addDestinations),
      new Option("--golden", "Boot the template once, and start new actors from that memory."),
      new Option(
        "--snapshot-interval <duration>",
        "Save each running actor's files this often, without its memory. At least 10s.",
      ).argParser(wholeSeconds),
      ...timerOptions("each actor"),
      quantityOption("cpu", "The cpu that each actor books"),
      quantityOption("memory", "The memory that each actor books"),
      resourceOption("A count of another resource that each actor books"),
      quantityOption(
        "memory",
        "The most disk that each actor's volumes and root may take together",
        "disk-limit",
      ),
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
    description: "Add an actor. It is SUSPENDED until it is resumed.",
    example: "a1 --template web --selector zone=a",
    options: () => [
      templateOption(),
      new Option(
        "--from-tag <name>",
        "The tag whose snapshot it starts from, as NAME or ATESPACE/NAME. With it, --template may be left out.",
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
    description: "Add a warm pool, which keeps actors running for 'berth claim'.",
    example: "web --template web --size 10",
    options: () => [templateOption(), poolSizeOption("How many actors to keep ready. Required without -f.")],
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
      "Name an actor's snapshot, so that 'berth create actor --from-tag' can start from it. A running actor is checkpointed first.",
    example: "base --actor a1",
    options: () => [new Option("--actor <name>", "The actor whose snapshot to name. Required without -f.")],
    build: (metadata, { actor }) =>
      create(TagSchema, {
        metadata,
        scope: TagScope.ATESPACE,
        sourceActor: { atespace: metadata.atespace, name: actor ?? missing("--actor NAME") },
      }),
  },
  {
    kind: secrets,
    description: "Add a secret, which workers put into actors' requests and nobody can read back.",
    example: "api-key --host api.example.com --from-file key.txt",
    options: secretOptions,
    build: (metadata, flags, terminal) => secretFrom(terminal, metadata, flags),
  },
  {
    kind: atespaces,
    description: "Add an atespace, which holds one tenant's templates and actors.",
    example: "team-a",
    options: () => [],
    build: (metadata) => create(AtespaceSchema, { metadata }),
  },
];

function containersOf({ image, interactive }: CreateFlags): { name: string; image: string }[] {
  if (image !== undefined) return [{ name: "main", image }];
  return interactive ? missing("--image IMAGE") : [];
}

function workerSelectorOption(): Option {
  return labelsOption("--selector", "A label that the worker must have.");
}

function templateOption(): Option {
  return new Option(
    "--template <name>",
    "The template, as NAME or ATESPACE/NAME. Required without -f.",
  ).argParser(parsePath);
}

function templateRef({ atespace }: Ref, template: PartialRef | undefined): Ref {
  return { atespace, ...(template ?? missing("--template NAME")) };
}

export function missing(what: string): never {
  throw new UsageError(`give ${what}, or a manifest with -f FILE.`);
}
