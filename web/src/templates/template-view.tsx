import type { VNode } from "preact";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import type { ActorTemplate, Container, GoldenSnapshotStatus } from "../../../gen/ateapi/template_pb.js";
import { pathOf, type Ref } from "../../../src/model/refs.js";
import { templateClass } from "../../../src/model/sandbox-class.js";
import { describeTaint } from "../../../src/model/taints.js";
import { control } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { durationText, titleText } from "../format.js";
import { Facts } from "../parts/facts.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { chips, destinations, link, message, pairs, size, time } from "../parts/values.js";
import { listHref } from "../route.js";

export function TemplateView({ atespace, name }: Ref): VNode {
  const actorTemplate = { atespace, name };
  const live = usePoll(pathOf(actorTemplate), (options) =>
    control.getActorTemplate({ actorTemplate }, options),
  );
  return <Loaded live={live}>{(template) => <Details template={template} />}</Loaded>;
}

function Details({ template }: { template: ActorTemplate }): VNode {
  const { metadata, containers, snapshotConfig, status } = template;
  const sandboxClass = templateClass(template);
  return (
    <div class="columns">
      <Section title="Summary">
        <Facts
          facts={{
            Atespace: link("atespaces", { name: metadata?.atespace }),
            Class: <a href={listHref("workers", { class: sandboxClass })}>{sandboxClass}</a>,
            Size: size(template.resources),
            "Disk limit": template.diskLimit,
            Selector: pairs(template.workerSelector?.matchLabels),
            Tolerates: chips(template.tolerations.map((each) => describeTaint(each) || "every taint")),
            Interactive: template.interactive && (template.sudo ? "Yes, with sudo" : "Yes"),
            Egress: destinations(template.egressRules),
            "Snapshots hold": snapshotConfig && titleText(SnapshotFidelity[snapshotConfig.preferredFidelity]),
            "Files saved every": durationText(snapshotConfig?.intervalSeconds),
            "Golden snapshot": golden(status?.goldenSnapshotStatus),
            "Idle suspend": durationText(template.idleSuspendSeconds),
            "Time to live": durationText(template.ttlSeconds),
            Created: time(metadata?.createTime),
            Uid: metadata?.uid,
          }}
        />
      </Section>
      {containers.length === 0 && (
        <Section title="Containers">
          <Empty>None. Its actors can only be booked on workers that have no agent.</Empty>
        </Section>
      )}
      {containers.map((container) => (
        <ContainerFacts key={container.name} container={container} />
      ))}
    </div>
  );
}

function ContainerFacts({ container }: { container: Container }): VNode {
  const { name, image, command, args, env, wakeupProbe, volumeMounts } = container;
  return (
    <Section title={`Container ${name}`}>
      <Facts
        facts={{
          Image: image && chips([image]),
          Command: chips(command),
          Arguments: chips(args),
          // A value may be a secret, and a page is often on a shared screen.
          Variables: chips(env.map((variable) => variable.name)),
          Probe: wakeupProbe?.httpGet && `${wakeupProbe.httpGet.path} on port ${wakeupProbe.httpGet.port}`,
          Volumes: chips(volumeMounts.map((mount) => `${mount.name} at ${mount.mountPath}`)),
        }}
      />
    </Section>
  );
}

function golden(status: GoldenSnapshotStatus | undefined): VNode | string | undefined {
  if (!status) return undefined;
  return status.goldenTag ? (
    <>Taken {time(status.snapshotTime)}</>
  ) : (
    (message(status.errorMessage) ?? "Not yet taken")
  );
}
