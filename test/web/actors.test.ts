import { expect, onTestFinished } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";
import { isOnPath } from "../support/tools.js";
import { atBothWidths, PHONE, test } from "./browser.js";
import {
  actions,
  answer,
  button,
  column,
  expectNothingAside,
  heading,
  link,
  open,
  rowNames,
  section,
  text,
  texts,
} from "./locators.js";

const HTML = `<img src="/x" onerror="alert(1)"><script>alert(2)</script></pre><b>&amp;</b>`;
const INJECTED = "main :is(img, script, b)";
const FEATURES = ["snapshot-streams", "shared-snapshots", "checkpoint", "egress"];

/** Makes an agent answer each request for output with what `written` holds at that time. */
function serveOutput(agent, written: string[]) {
  let answered = 0;
  const timer = setInterval(() => {
    for (const { id } of agent.sent("output").slice(answered)) {
      agent.send({ case: "output", value: { id, output: Buffer.from(written.join("")) } });
      answered++;
    }
  }, 20);
  onTestFinished(() => clearInterval(timer));
}

atBothWidths(() => {
  test("an actor's view gives the scheduler's reasons, and follows it to a worker", async ({
    page,
    berth,
  }) => {
    await berth.worker("unregistered");
    await berth.registeredWorker("w1", { actors: 1 });
    await berth.template();
    await berth.runningActor("first");
    expect(await outcome(berth.runningActor("second"))).toBe("FLEET_FULL");
    const { summary } = await berth.explain("second");

    await open(page, berth, "#/actors/default/second");
    await text(section(page, "Placement")).toContain(summary);
    await texts(section(page, "Placement").getByRole("listitem")).toEqual([
      "All workers 2",
      "not registered −1",
      "without room for it −1",
      "Workers that fit 0",
    ]);

    await berth.suspend("first");
    await berth.resume("second");
    await link(section(page, "Summary"), "w1").waitFor();
  });

  test("an actor is resumed, forked, suspended and, once that is confirmed, deleted", async ({
    page,
    berth,
  }) => {
    await Promise.all([berth.agent("w1", { features: FEATURES }), berth.runnableTemplate()]);
    await berth.actor("a1");
    const offered = () => texts(actions(page).getByRole("button"));
    await open(page, berth, "#/actors/default/a1");
    await offered().toEqual(["Resume", "Delete…"]);
    await button(page, "Resume").click();
    await text(page.getByRole("status")).toBe("Resumed on worker w1.");
    await offered().toEqual(["Suspend", "Fork…", "Delete…"]);

    await button(page, "Fork…").click();
    await page.getByLabel("Name of the copy").fill("copy ");
    await expectNothingAside(page);
    await page.keyboard.press("Enter");
    await text(page.getByRole("status")).toBe("Forked to default/copy.");
    expect(stateOf(await berth.getActor("copy"))).toBe("RUNNING");

    await button(page, "Suspend").click();
    await offered().toEqual(["Resume", "Fork…", "Delete…"]);
    await texts(rowNames(page, "Events")).toEqual(["Suspended", "Checkpointed", "Placed", "Created"]);
    await expectNothingAside(page);

    // Enter, pressed once too often, finds Cancel.
    await button(page, "Delete…").click();
    await text(page.getByRole("dialog")).toContain("Delete default/a1?");
    await page.keyboard.press("Enter");
    await texts(page.getByRole("dialog")).toEqual([]);
    expect(stateOf(await berth.getActor("a1"))).toBe("SUSPENDED");

    await open(page, berth, "#/actors/default/copy");
    await heading(page, "Actor default/copy").waitFor();
    await button(page, "Delete…").click();
    await text(page.getByRole("dialog")).toContain("It is stopped");
    await answer(page, "Delete");
    await text(page.getByRole("main")).toContain("It has been deleted");
    expect(await outcome(berth.getActor("copy"))).toBe("NOT_FOUND");
    expect(await outcome(berth.getActor("a1"))).toBe("OK");
  });

  test("an actor shows its egress refusals, and its output as it grows, without terminal codes", async ({
    page,
    berth,
  }) => {
    const [agent] = await Promise.all([berth.agent("w1", { features: FEATURES }), berth.runnableTemplate()]);
    await berth.runningActor("a1");
    const written = ["\x1b[1;31merror\x1b[0m\x07 \x1b]8;;https://example.com\x1b\\here\x1b]8;;\x1b\\\r\n"];
    serveOutput(agent, written);
    await open(page, berth, "#/actors/default/a1");
    await button(page, "Follow output").click();
    const output = section(page, "Output").locator("pre");
    await text(output).toBe("error here\n");
    written.push("line\n".repeat(200), "the last\tline\n");
    await text(output).toContain("the last\tline");
    expect(await output.evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight)).toBeLessThan(
      2,
    );

    const refusals = [{ hostname: "pypi.test", port: 443, message: "no rule allows it" }];
    agent.send({ case: "egress", value: { sandboxId: (await agent.sandboxOf("a1")).id, refusals } });
    await texts(rowNames(page, "Egress refusals")).toEqual(["pypi.test:443"]);
    await texts(column(page, "Egress refusals", "Message")).toEqual(["no rule allows it"]);
  });

  test("a crashed actor with no snapshot is promised none, and starts empty only when that is confirmed", async ({
    page,
    berth,
  }) => {
    await Promise.all([berth.registeredWorker("w1"), berth.template()]);
    await berth.runningActor("a1");
    await berth.control.deleteWorker({ worker: { name: "w1" } });
    const { message } = await refusal(berth.client.recovery.recoverActor({ actor: ref("a1") }));
    await open(page, berth, "#/actors/default/a1");
    await text(section(page, "Crash")).toContain("None were saved, and it has no snapshot.");
    await button(page, "Recover").click();
    await text(page.getByRole("alert")).toBe(`Recover: ${message}`);
    await button(page, "Recover empty…").click();
    expect(stateOf(await berth.getActor("a1"))).toBe("CRASHED");
    await answer(page, "Recover");
    await text(page.getByRole("status")).toContain("It will start with empty volumes");

    const unplaced = await refusal(berth.resume("a1"));
    await button(page, "Resume").click();
    await text(page.getByRole("alert")).toBe(`Resume: ${unplaced.message}`);
  });
});

test.runIf(process.getuid() === 0 && isOnPath("runsc"))(
  "a crash under gVisor shows its error, and Recover brings the files back",
  async ({ page, berth, host }) => {
    await host.agent("w", "gvisor");
    const script = String.raw`httpd -p 8080 -h /www
    until [ -e /tmp/fail ]; do sleep 0.1; done
    printf '\033[31mError: the line that matters\033[0m\n'
    for i in $(seq 40); do echo "    at frame $i of a long stack, which fills the message"; done; exit 3`;
    await host.running("a", "gvisor", { command: ["sh", "-c", script] });
    await open(page, berth, "#/actors/default/a");
    await host.inside("a", "echo kept >/var/data/note; touch /tmp/fail").catch(() => undefined);

    await text(section(page, "Crash").locator("pre")).toMatch(
      /^Error: the line that matters\n( +at frame .*\n){40}$/,
    );
    await text(section(page, "Crash")).toMatch(/Exited.*status 3.*Saved as the crash left them/s);
    await link(section(page, "Crash"), "w").waitFor();
    await expectNothingAside(page);
    await page.setViewportSize(PHONE);
    await expectNothingAside(page);
    await button(page, "Recover").click();
    await text(page.getByRole("status")).toContain("with its files as the crash left them");
    await button(page, "Resume").click();
    await text(page.getByRole("status")).toBe("Resumed on worker w.");
    expect(await host.inside("a", "cat /var/data/note")).toBe("kept");
  },
);

test("memory or newer files are given up only after a refusal, and a question", async ({ page, berth }) => {
  await Promise.all([berth.agent("w1", { features: [...FEATURES, "salvage"] }), berth.runnableTemplate()]);
  const offerRuntime = (schemaVersion) =>
    berth.workerService.registerWorker({
      worker: { name: "w1" },
      capacity: { actors: 1 },
      defaultRuntime: { sandboxClass: "gvisor", version: { schemaVersion } },
    });
  await offerRuntime("1");
  await berth.runningActor("a1");
  await berth.suspend("a1");
  await offerRuntime("2");
  await open(page, berth, "#/actors/default/a1");
  await button(page, "Resume").click();
  await text(page.getByRole("alert")).toContain("unable to restore the memory");
  await button(page, "Resume without memory…").click();
  await answer(page, "Resume");
  await text(page.getByRole("status")).toBe("Resumed on worker w1.");

  await berth.control.deleteWorker({ worker: { name: "w1" } });
  await button(page, "Recover").click();
  await text(page.getByRole("alert")).toContain("worker w1 was deleted");
  await button(page, "Give up the newest files…").click();
  await answer(page, "Recover");
  await text(page.getByRole("status")).toContain("Recovered on its last snapshot");
});

test("a delete spares an actor that was resumed while its dialog was open", async ({ page, berth }) => {
  await Promise.all([berth.registeredWorker("w1"), berth.template()]);
  await berth.actor("a1");
  await open(page, berth, "#/actors/default/a1");
  await button(page, "Delete…").click();
  await berth.resume("a1");
  await link(section(page, "Summary"), "w1").waitFor();
  await answer(page, "Delete");
  await text(page.getByRole("alert")).toContain("is RUNNING and cannot be deleted");
  expect(stateOf(await berth.getActor("a1"))).toBe("RUNNING");
});

test("a question about an actor closes when another takes its name", async ({ page, berth }) => {
  await berth.template();
  await berth.actor("a1");
  await open(page, berth, "#/actors/default/a1");
  await button(page, "Delete…").click();
  await page.getByRole("dialog").waitFor();
  await berth.control.deleteActor({ actor: ref("a1") });
  await berth.actor("a1");
  await text(section(page, "Summary")).toContain((await berth.getActor("a1")).metadata!.uid);
  expect(await page.getByRole("dialog").count()).toBe(0);
});

test("an offer to recover empty is withdrawn once someone else has recovered the actor", async ({
  page,
  berth,
}) => {
  await Promise.all([berth.registeredWorker("w1"), berth.template()]);
  await berth.runningActor("a1");
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  await open(page, berth, "#/actors/default/a1");
  await button(page, "Recover").click();
  await button(page, "Recover empty…").click();
  await page.getByRole("dialog").waitFor();
  await berth.client.recovery.recoverActor({ actor: ref("a1"), empty: true });
  await text(page.getByRole("status")).toContain("“Recover empty” is no longer offered");
  await texts(page.getByRole("main").getByRole("button")).toEqual(["Resume", "Delete…"]);
});

test("an action that gets no answer is called neither done nor refused", async ({ page, berth }) => {
  await berth.template();
  await berth.actor("a1");
  await open(page, berth, "#/actors/default/a1");
  await button(page, "Resume").waitFor();
  await berth.stop();
  await button(page, "Resume").click();
  await text(page.getByRole("main").getByRole("alert")).toContain("may or may not have happened");
});

test("HTML in a runtime attribute, a log line, a crash message or the URL stays text", async ({
  page,
  berth,
}) => {
  const expectAsText = async (locator: Locator) => {
    await text(locator).toContain(HTML);
    expect(await page.locator(INJECTED).count()).toBe(0);
  };
  // A label can hold no markup, so the most that it has is its punctuation.
  await expect(berth.worker("w0", { labels: { note: HTML } })).rejects.toThrow('labels["note"]');
  const agent = await berth.agent("w1", { labels: { "example.com/a_b": "x.y-z" } });
  const version = { schemaVersion: "1", attributes: [{ key: "kernel", value: HTML }] };
  await berth.workerService.registerWorker({
    worker: { name: "w1" },
    capacity: { actors: 1 },
    defaultRuntime: { sandboxClass: "gvisor", version },
  });
  await berth.runnableTemplate();
  await berth.runningActor("a1");

  await open(page, berth, "#/workers/w1");
  await expectAsText(section(page, "Capacity and runtimes"));
  await text(section(page, "Summary")).toContain("example.com/a_b=x.y-z");

  await link(page, "default/a1").click();
  serveOutput(agent, [HTML]);
  await button(page, "Follow output").click();
  await expectAsText(section(page, "Output"));

  agent.answer(await agent.sandboxOf("a1"), { phase: SandboxPhase.FAILED, reason: "Exited", message: HTML });
  await expectAsText(section(page, "Crash"));
  await expectAsText(section(page, "Events"));

  await open(page, berth, `#/workers?${new URLSearchParams({ [HTML]: "x" })}`);
  await heading(page, "No such page").waitFor();
  await expectAsText(page.getByRole("main"));
});
