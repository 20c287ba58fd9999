import { createClient } from "@connectrpc/connect";
import { expect } from "vitest";
import { SurveyService } from "../../gen/berth/v1/survey_pb.js";
import { WarmPoolService } from "../../gen/berth/v1/warm_pool_pb.js";
import { Control, SettingsService, WatchService } from "../../src/index.js";
import { ref } from "../support/driver.js";
import { invalidFields, outcome, refusal } from "../support/refusals.js";
import { BINDINGS, PORTS, test as base, user } from "../support/secure-berth.js";

const ATESPACES = ["empty", "library", "team-a", "team-b", "team-c"];
const pathOf = ({ metadata }) => [metadata.atespace, metadata.name].filter(Boolean).join("/");

/** The editor has team-a, and may look at three more: one empty, one absent, and team-c, beyond the rival's. */
const test = base.extend({
  tenants: [
    async ({ secure }, use) => {
      const atespaces = ["team-c", "empty", "absent", "library"];
      await secure.setPolicy({
        bindings: [
          ...BINDINGS,
          { role: "viewer", subjects: user("editor"), atespaces },
          { role: "viewer", subjects: user("auditor"), atespaces: "*" },
        ],
      });
      const { admin } = secure;
      for (const name of ATESPACES) await admin.atespace(name);
      await admin.template("library/web");
      for (const team of ATESPACES.slice(2)) {
        await admin.template(`${team}/web`);
        for (const name of ["a1", "a2"]) await admin.actor(`${team}/${name}`, { template: `${team}/web` });
      }
      await use(secure);
    },
    { scope: "file" },
  ],
});

test("a tenant's sums and searches hold its own alone", async ({ tenants }) => {
  const survey = createClient(SurveyService, (await tenants.as("editor")).transport);
  const { atespaces } = await survey.summarizeActors({});
  expect(atespaces.map(({ atespace }) => atespace)).toEqual(["empty", "library", "team-a", "team-c"]);
  const { actors } = await survey.findActors({ sandboxClass: "gvisor" });
  expect(actors.map(pathOf)).toEqual(["team-a/a1", "team-a/a2", "team-c/a1", "team-c/a2"]);
});

test.for([
  ["listActors", "actors", ["team-a/a1", "team-a/a2", "team-c/a1", "team-c/a2"]],
  ["listActorTemplates", "actorTemplates", ["library/web", "team-a/web", "team-c/web"]],
  ["listAtespaces", "atespaces", ["empty", "library", "team-a", "team-c"]],
])(
  "%s gives a tenant its own alone, in full pages of any size",
  async ([method, field, own], { tenants }) => {
    const { control } = await tenants.as("editor");
    for (const pageSize of [1, 2, 3, 4, 5]) {
      const pages = [];
      let pageToken = "";
      do {
        const page = await control[method]({ options: { pageSize, pageToken } });
        pages.push(page[field].map(pathOf));
        pageToken = page.nextPageToken;
        expect(Buffer.from(pageToken, "base64url").toString()).not.toContain("team-b");
      } while (pageToken);
      expect(pages.flat()).toEqual(own);
      expect(pages).toHaveLength(Math.ceil(own.length / pageSize));
    }
    const all = await tenants.admin.control[method]({});
    expect(all[field].map(pathOf).join()).toContain("team-b");
    expect(await (await tenants.as("auditor")).control[method]({})).toEqual(all);
  },
);

test("another tenant's page token leads to none of its rows", async ({ tenants }) => {
  const [editor, rival] = [await tenants.as("editor"), await tenants.as("rival")];
  const tokenOf = async (atespace) =>
    (await rival.control.listActors({ atespace, options: { pageSize: 1 } })).nextPageToken;
  const { actors } = await editor.control.listActors({ options: { pageToken: await tokenOf("") } });
  expect(actors.map(pathOf)).toEqual(["team-c/a1", "team-c/a2"]);
  expect(
    await invalidFields(editor.control.listActors({ options: { pageToken: await tokenOf("team-b") } })),
  ).toEqual(["options.page_token"]);
  const pageToken = Buffer.from("actors:team-a:team-b:a1").toString("base64url");
  const forged = await editor.control.listActors({ atespace: "team-a", options: { pageToken } });
  expect(forged.actors.map(pathOf).join()).not.toContain("team-b");
});

test.for(PORTS)(
  "a watch on the %s port shows no other tenant: at its opening, live, or resumed",
  async (port, { tenants }) => {
    const editor = await tenants.as("editor", port);
    const paths = ({ seen }) => seen.flatMap(({ actor }) => (actor ? [pathOf(actor)] : []));
    const watch = await editor.watchActors();
    expect(paths(watch)).toEqual(["team-a/a1", "team-a/a2", "team-c/a1", "team-c/a2"]);
    const { bookmark } = watch.seen.splice(0).at(-1);
    for (const team of ["team-b", "team-a"]) {
      await tenants.admin.actor(`${team}/new`, { template: `${team}/web` });
      await tenants.admin.deleteActor(`${team}/new`);
    }
    for (const each of [watch, await editor.watchActors({ bookmark })])
      await expect.poll(() => paths(each)).toEqual(["team-a/new", "team-a/new"]);
    expect(await invalidFields(editor.watchActors({ name: "a1" }))).toEqual(["atespace"]);
  },
);

test("a refusal is the same whether or not the other tenant has the thing", async ({ tenants }) => {
  const editor = await tenants.as("editor");
  const answers = (actor, template) =>
    Promise.all(
      [
        editor.getActor(actor),
        editor.explain(actor),
        editor.resume(actor),
        editor.actor(actor, { template: "team-a/web" }),
        editor.watchActors(ref(actor)),
        editor.control.getActorTemplate({ actorTemplate: ref(template) }),
        editor.actor("team-a/borrower", { template }),
      ].map(refusal),
    );
  const ofPresent = await answers("team-b/a1", "team-b/web");
  expect(new Set(ofPresent.map(({ code }) => code))).toEqual(new Set(["PermissionDenied"]));
  expect(await answers("team-b/absent", "team-b/absent")).toEqual(ofPresent);
});

test("using a template needs viewer on its atespace, and its owner learns nothing of who does", async ({
  tenants,
}) => {
  const editor = await tenants.as("editor");
  const actor = await editor.actor("team-a/borrower", { template: "library/web" });
  const moveTo = (template) =>
    editor.control.updateActor({ actor: { metadata: actor.metadata, actorTemplate: ref(template) } });
  expect((await refusal(moveTo("team-b/web"))).message).toContain("lacks the role viewer in atespace team-b");
  expect(await outcome(editor.actor("library/a", { template: "library/web" }))).toBe("PERMISSION_DENIED");
  const inUse = await refusal(
    tenants.admin.control.deleteActorTemplate({ actorTemplate: ref("library/web") }),
  );
  expect(inUse.reason).toBe("TEMPLATE_IN_USE");
  expect(inUse.message).not.toMatch(/team-a|borrower|\d/);
  expect(await outcome(moveTo("team-c/web"))).toBe("OK");
  await editor.deleteActor("team-a/borrower");
});

test("a fleet that another tenant has filled is explained without naming it", async ({ tenants }) => {
  await tenants.admin.control.createWorker({ worker: { metadata: { name: "w1" }, nodeName: "a" } });
  await (await tenants.as("node/a")).register("w1", { actors: 1 });
  await tenants.admin.resume("team-b/a2");
  const editor = await tenants.as("editor");
  const answers = [await editor.explain("team-a/a1"), await refusal(editor.resume("team-a/a1"))];
  expect(answers).toMatchObject([{ refusalReason: "FLEET_FULL" }, { reason: "FLEET_FULL" }]);
  expect(JSON.stringify(answers)).not.toMatch(/team-b|a2/);
});

test("a warm pool needs viewer on its template, and is listed to its own tenant alone", async ({
  tenants,
}) => {
  const poolsOf = async (name) => createClient(WarmPoolService, (await tenants.as(name)).transport);
  const [editor, rival] = [await poolsOf("editor"), await poolsOf("rival")];
  const create = (client, path, template) =>
    outcome(
      client.createWarmPool({ warmPool: { metadata: ref(path), actorTemplate: ref(template), size: 1 } }),
    );
  expect(await create(rival, "team-b/pool", "library/web")).toBe("PERMISSION_DENIED");
  expect(await create(rival, "team-b/pool", "team-b/web")).toBe("OK");
  expect(await create(editor, "team-a/pool", "library/web")).toBe("OK");
  expect((await editor.listWarmPools({})).warmPools.map(pathOf)).toEqual(["team-a/pool"]);
});

test("an actor's values are sent to its editors, and only their names to a viewer", async ({ tenants }) => {
  const env = [{ name: "TOKEN", value: "hush" }];
  for (const path of ["team-a/a1", "team-c/a1"])
    await createClient(SettingsService, tenants.admin.transport).configureActor({
      actor: ref(path),
      settings: { env },
    });
  const { transport } = await tenants.as("editor");
  const [control, survey, watch] = [Control, SurveyService, WatchService].map((each) =>
    createClient(each, transport),
  );
  const values = (actors) =>
    actors.flatMap((actor) => actor.env.map(({ name, value }) => `${name}=${value}`));

  for (const { actors } of [await control.listActors({}), await survey.findActors({})])
    expect(values(actors)).toEqual(["TOKEN=hush", "TOKEN="]);
  expect(values([await control.getActor({ actor: ref("team-c/a1") })])).toEqual(["TOKEN="]);
  const hangUp = new AbortController();
  const opening = watch.watchActors(ref("team-c/a1"), { signal: hangUp.signal })[Symbol.asyncIterator]();
  expect(values([(await opening.next()).value.actor])).toEqual(["TOKEN="]);
  hangUp.abort();
});
