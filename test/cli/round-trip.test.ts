import { Readable } from "node:stream";
import { create, type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { actors } from "../../src/cli/kinds/actors.js";
import { atespaces } from "../../src/cli/kinds/atespaces.js";
import { templates } from "../../src/cli/kinds/templates.js";
import { warmPools } from "../../src/cli/kinds/warm-pools.js";
import { workers } from "../../src/cli/kinds/workers.js";
import { loadManifests } from "../../src/cli/manifest/load.js";
import { printDocument, printListDocument } from "../../src/cli/output/document.js";
import { Terminal } from "../../src/cli/terminal.js";

/** Names and labels that YAML would take for something other than text. */
const word = fc.constantFrom("web", "null", "true", "no", "on", "007", "1e3", "0x1f", "2030-01-31", "12");
const label = fc.oneof(word, fc.constantFrom("1.10", "Null", "1_000", "constructor", "a_b"));
const SYMBOLS = [..."\n\n\r\t  #:,-?*&!|>'\"%@`[]{}\\~=é😀\u001b\u007f\u0085\u00a0\u2028\u202e\ufeff\uffff"];
const piece = fc.oneof(label, fc.constantFrom(...SYMBOLS, "---", "...", "<<", ": ", " #", "- ", "}\n{"));
const text = fc.string({ unit: piece, maxLength: 6 });
const labels = fc.dictionary(label, fc.oneof(label, fc.constant("")), { maxKeys: 3 });
const few = (item, key?) =>
  fc.uniqueArray(item, { maxLength: 3, selector: (each) => (key ? each[key] : each) });
const maybe = (item) => fc.option(item, { nil: undefined });

const time = fc.record({ seconds: fc.bigInt(0n, 2n ** 33n), nanos: fc.nat(999_999_999) });

/** Any value of a message, from its descriptor, so that a new field of a status is covered too. */
function anyMessage(schema: DescMessage) {
  if (schema.typeName === "google.protobuf.Timestamp") return time;
  const fields = schema.fields.map((field) => {
    const item = anyItem(field);
    if (field.fieldKind === "map") return [field.localName, fc.dictionary(label, item, { maxKeys: 2 })];
    return [field.localName, field.fieldKind === "list" ? fc.array(item, { maxLength: 2 }) : maybe(item)];
  });
  return fc.record(Object.fromEntries(fields));
}

function anyItem({ message, enum: values, scalar }: DescField) {
  if (message) return anyMessage(message);
  if (values) return fc.constantFrom(...values.values.map(({ number }) => number));
  if (scalar === ScalarType.STRING) return text;
  if (scalar === ScalarType.BOOL) return fc.boolean();
  return scalar === ScalarType.INT64 ? fc.bigInt(0n, 2n ** 63n - 1n) : fc.nat();
}

const ref = fc.record({ atespace: word, name: word });
const workerSelector = maybe(fc.record({ matchLabels: labels }));
const quantity = fc.constantFrom("2", "1.10", "512m", "500M", "129e6", "1Gi", "+1", ".5");
const resources = maybe(
  fc.record({ limits: few(fc.record({ name: fc.constantFrom("cpu", "memory"), quantity }), "name") }),
);
const container = fc.record({
  name: word,
  image: text,
  command: few(text),
  args: few(text),
  env: few(fc.record({ name: label, value: text }), "name"),
  wakeupProbe: maybe(
    fc.record({ httpGet: fc.record({ path: fc.constantFrom("", "/a#b"), port: fc.constant(80) }) }),
  ),
  securityContext: maybe(fc.constantFrom({}, { capabilities: { add: ["NULL"] } })),
  resources,
});
const source = fc.constantFrom(
  { durableDir: {} },
  { image: { reference: "~" } },
  { externalVolumeTemplate: { capacity: "1" } },
  { systemInfo: { dataSources: [{ trustBundle: { names: ["null"], path: "null" } }] } },
);

/** What the server accepts, for each kind. */
const SPECS = new Map<typeof workers, object>([
  [atespaces, {}],
  [actors, { actorTemplate: ref, workerSelector }],
  [warmPools, { actorTemplate: ref, size: fc.nat(2) }],
  [
    workers,
    {
      workerPool: word,
      nodeName: word,
      ips: fc.subarray(["127.0.0.1", "::1"]),
      labels,
      epoch: fc.bigInt(0n, 2n ** 63n - 1n),
      taints: few(fc.record({ key: label, value: label }), "key"),
    },
  ],
  [
    templates,
    {
      sandboxConfig: fc.record({ sandboxClass: fc.oneof(word, fc.constantFrom("gvisor", "process")) }),
      workerSelector,
      resources,
      containers: few(container, "name"),
      volumes: few(
        fc.tuple(word, source).map(([name, rest]) => ({ name, ...rest })),
        "name",
      ),
      snapshotConfig: maybe(fc.record({ storageLocation: text, preferredFidelity: fc.nat(2) })),
      tolerations: few(fc.record({ key: label, value: label })),
    },
  ],
]);

test.for([...SPECS.keys()])("any $name that get prints is read back as it was", async (kind) => {
  const atespace = kind.scoped ? word : fc.constant("");
  const metadata = fc.record({
    atespace,
    name: word,
    uid: fc.uuid(),
    version: fc.bigInt(1n, 99n),
    createTime: time,
  });
  const status = kind.schema.field.status?.message;
  const object = fc.record({ ...SPECS.get(kind), metadata, ...(status && { status: anyMessage(status) }) });
  const property = fc.asyncProperty(
    object,
    fc.constantFrom("yaml", "json"),
    fc.boolean(),
    async (fields, format, asList) => {
      const stored = create(kind.schema, fields);
      const [output, errors] = [[], []];
      const terminal = new Terminal({
        stdin: Readable.from(
          (function* () {
            yield Buffer.from(output.join(""));
          })(),
        ),
        stdout: { write: (line) => output.push(line) },
        stderr: { write: (line) => errors.push(line) },
        env: {},
      });
      if (asList) await printListDocument(terminal, format, kind, [[stored]]);
      else await printDocument(terminal, format, kind.schema, stored);
      const read = await loadManifests(terminal, kind, ["-"], undefined);
      expect(read, errors.join("")).toEqual([{ ...stored, status: undefined }]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: kind === templates ? 200 : 40 });
});
