import type { Page } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { stateOf } from "../support/driver.js";
import { authority, BINDINGS, sha256, startSecure, user } from "../support/secure-berth.js";
import { atBothWidths, proxyTo, serve, test } from "./browser.js";
import {
  actions,
  answer,
  button,
  expectNothingAside,
  goTo,
  heading,
  link,
  rowNames,
  section,
  text,
  texts,
} from "./locators.js";

async function signIn(page: Page, token: string) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

atBothWidths(() => {
  test("someone who signs in with a JWT is offered the actions of their role, in their atespace alone", async ({
    page,
  }) => {
    const subjects = ["jwt:k8s:ada"];
    const others = [
      ...BINDINGS,
      { role: "viewer", subjects, atespaces: ["*"] },
      { role: "controller", subjects },
    ];
    const secure = await startSecure({
      bindings: [...others, { role: "editor", subjects, atespaces: ["team-a"] }],
    });
    const { admin } = secure;
    await admin.worker("w1");
    await admin.template();
    await admin.atespace("team-a");
    for (const path of ["a1", "team-a/a1"]) await admin.actor(path);
    const visit = (hash) => page.goto(`https://${secure.address("http")}/${hash}`);

    await visit("#/workers/w1");
    await signIn(page, await secure.issuer.sign({ sub: "ada" }));
    await text(actions(page)).toBe("The roles of jwt:k8s:ada allow no changes here.");
    await expectNothingAside(page);
    await visit("#/actors/team-a/a1");
    await texts(actions(page).getByRole("button")).toEqual(["Resume", "Delete…"]);
    await button(page, "Delete…").click();
    const audit = await secure.audited(async () => {
      await answer(page, "Delete");
      await page.getByText("It has been deleted").waitFor();
    });
    expect(audit).toMatchObject([
      { who: "jwt:k8s:ada", action: "ateapi.Control/DeleteActor", target: "team-a/a1", outcome: "OK" },
    ]);
    await visit("#/actors/default/a1");
    await text(actions(page)).toContain("allow no changes here");

    await secure.setPolicy({ bindings: [...others, { role: "editor", subjects, atespaces: ["default"] }] });
    await page.reload();
    await button(page, "Delete…").click();
    await secure.setPolicy({ bindings: others });
    await answer(page, "Delete");
    await text(page.getByRole("main").getByRole("alert")).toContain(
      "jwt:k8s:ada lacks the role editor in atespace default",
    );
    expect(stateOf(await admin.getActor("a1"))).toBe("SUSPENDED");

    await button(page, "Sign out").click();
    await heading(page, "Sign in").waitFor();
  });

  test("it reads, watches and acts under a proxy's path prefix", async ({ page, berth }) => {
    await berth.worker("w1");
    await page.goto(`${await proxyTo(berth.httpAddress)}#/workers`);
    await link(page, "w1").click();
    await text(section(page, "Summary")).toContain("Unregistered");
    await berth.register("w1");
    await text(section(page, "Summary")).toContain("Idle");
    await button(page, "Cordon").click();
    await text(section(page, "Summary")).toContain("Cordoned");
    expect(new URL(page.url()).pathname).toBe("/berth/");
  });
});

test("an expired token leads to a prompt, and a new one back to the same view", async ({ page }) => {
  const secure = await startSecure();
  await secure.admin.worker("w1");
  await page.goto(`https://${secure.address("http")}/#/workers/w1`);
  await signIn(page, "secret-admin");
  await text(section(page, "Summary")).toContain("Unregistered");

  const tokens = [{ name: "admin", sha256: sha256("secret-admin"), expires: "2020-01-01T00:00:00Z" }];
  await secure.setPolicy({
    tokens,
    bindings: [{ role: "admin", subjects: ["token:admin", "jwt:k8s:admin"] }],
  });
  await text(page.getByRole("alert")).toContain("has expired");
  expect(await section(page, "Summary").count()).toBe(0);

  await signIn(page, await secure.issuer.sign({ sub: "admin" }));
  await text(section(page, "Summary")).toContain("Unregistered");
  expect(page.url()).toBe(`https://${secure.address("http")}/#/workers/w1`);
});

test("a tenant sees its own actors, and neither another's nor the workers", async ({ page }) => {
  const secure = await startSecure();
  await secure.admin.worker("w1");
  for (const atespace of ["team-a", "team-b"]) {
    await secure.admin.atespace(atespace);
    await secure.admin.template(`${atespace}/web`);
    await secure.admin.actor(`${atespace}/a1`, { template: `${atespace}/web` });
  }
  const visit = (hash) => page.goto(`https://${secure.address("http")}/${hash}`);
  await visit("#/actors");
  await signIn(page, "secret-viewer");
  await texts(rowNames(page, "Actors")).toEqual(["team-a/a1"]);
  await texts(rowNames(page, "Actors by atespace")).toEqual(["team-a"]);
  await visit("#/atespaces");
  await text(section(page, "Quotas")).toContain("No atespace that you may see has a quota");

  for (const [hash, title] of [
    ["#/actors/team-b/a1", "Actor team-b/a1"],
    ["#/workers", "Workers"],
    ["#/", "Overview"],
  ]) {
    await visit(hash);
    await heading(page, title).waitFor();
    await text(page.getByRole("main")).toContain("Your role does not allow this");
    expect(await page.getByRole("main").textContent()).not.toMatch(/w1|team-b\/web/);
  }
  await goTo(page, "a1");
  await heading(page, "Actor team-a/a1").waitFor();
});

test("a client certificate needs no token", async ({ browser }) => {
  const secure = await startSecure();
  await secure.admin.worker("w1");
  const origin = `https://${secure.address("http")}`;
  const { cert, key } = await authority.client(user("controller"));
  const clientCertificates = [{ origin, cert: Buffer.from(cert), key: Buffer.from(key) }];
  const page = await browser.newPage({ ignoreHTTPSErrors: true, clientCertificates });
  onTestFinished(() => page.close());
  await page.goto(`${origin}/#/workers`);
  await texts(rowNames(page, "Workers")).toEqual(["w1"]);
});

test("a proxy that replaces the Host header is named as the fault", async ({ page, berth }) => {
  await page.goto(await proxyTo(berth.httpAddress, { host: berth.httpAddress }));
  await text(section(page, "Capacity")).toContain("must pass on the browser's Host header");
  await texts(page.getByRole("alert")).toEqual([]);
});

test("a page of another origin cannot call the API, frame the page or keep hold of its window", async ({
  browser,
  berth,
}) => {
  await berth.registeredWorker("w1");
  const home = `http://${berth.httpAddress}/`;
  const page = await browser.newPage();
  onTestFinished(() => page.context().close());
  await page.goto(
    await serve((_, response) => response.writeHead(200, { "content-type": "text/html" }).end()),
  );

  // With a JSON type the browser asks the server first. With none it sends the call, and hides only the answer.
  const url = `${home}berth.v1.CapacityService/CordonWorker`;
  const call = {
    method: "POST",
    body: JSON.stringify({ worker: { name: "w1" } }),
    headers: { "content-type": "application/json" },
  };
  const send = (init) =>
    page.evaluate(`fetch("${url}", ${JSON.stringify(init)}).then(() => "sent", () => "blocked")`);
  expect([await send(call), await send({ ...call, mode: "no-cors" })]).toEqual(["blocked", "sent"]);
  expect((await berth.getWorker("w1")).status!.cordoned).toBe(false);

  const blocked = page.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
  await page.setContent(`<iframe src="${home}"></iframe>`);
  await blocked;

  const [popup] = await Promise.all([
    page.context().waitForEvent("page"),
    page.evaluate(`void (window.opened = open("${home}"))`),
  ]);
  await heading(popup, "Overview").waitFor();
  await expect.poll(() => page.evaluate("opened.closed")).toBe(true);
});
