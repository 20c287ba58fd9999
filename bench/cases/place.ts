import type { Case, Contest } from "../case.js";
import { churn } from "../churn.js";
import { noop } from "../noop.js";
import { reportContest } from "../report.js";

const contest: Contest = {
  subject: () => churn({ workers: 10_000, actors: 1_000_000, running: 20_000 }),
  baseline: noop,
  ratioMin: 0.4,
  tailMax: 4,
  residentMegabytesMax: 300,
};

export const place: Case = {
  name: "place",
  summary: "resume and suspend among 10,000 workers and 1,000,000 actors, beside a no-op server",
  run: (schedule) => reportContest(contest, schedule),
};
