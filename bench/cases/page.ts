import type { Page } from "playwright-core";
import { launchChromium } from "../../test/support/chromium.js";
import type { Case, Schedule } from "../case.js";
import { churn } from "../churn.js";
import { actorName } from "../names.js";
import { figure, reportContest } from "../report.js";

const population = { workers: 10_000, actors: 1_000_000, running: 20_000 };

/** Each view, and a text that it shows only once it has the server's answer. */
const VIEWS = {
  "#/": "pool-3",
  "#/workers": "of 10,000 workers",
  "#/actors": actorName(0),
  "#/actors?state=running": "actor-0",
};
/** The view that costs most: each of its updates goes over every worker twice, and it has the most to draw. */
const BUSIEST = "#/workers";

export const page: Case = {
  name: "page",
  summary: "resume and suspend among 10,000 workers and a million actors, with the web page open and closed",
  run,
};

async function run(schedule: Schedule): Promise<string[]> {
  const browser = await launchChromium();
  if (!browser) throw new Error("put chromium on PATH, or set CHROMIUM");
  try {
    const [contender, tab] = await Promise.all([churn(population), browser.newPage()]);
    const open = (view: keyof typeof VIEWS): Promise<number> =>
      load(tab, `http://${contender.server.httpAddress}/${view}`, VIEWS[view]);
    const loads: string[] = [];
    for (const view of Object.keys(VIEWS) as (keyof typeof VIEWS)[])
      loads.push(`${view} ${figure(await open(view), 0)} ms`);
    const contest = await reportContest(
      {
        subject: async () => ({
          ...contender,
          label: "page open",
          prepare: async () => void (await open(BUSIEST)),
        }),
        baseline: async () => ({
          ...contender,
          label: "page closed",
          prepare: async () => void (await tab.goto("about:blank")),
          audit: undefined,
        }),
        ratioMin: 0.9,
      },
      // A turn must span several of the page's updates.
      { ...schedule, seconds: Math.max(schedule.seconds, 4) },
    );
    return [`from the address to the data on screen: ${loads.join(", ")}`, ...contest];
  } finally {
    await browser.close();
  }
}

/** Gives the milliseconds that it took. */
async function load(tab: Page, url: string, text: string): Promise<number> {
  await tab.goto("about:blank");
  const start = performance.now();
  await tab.goto(url);
  await tab.getByText(text).first().waitFor();
  return performance.now() - start;
}
