import type { Case, Contest } from "../case.js";
import { churn } from "../churn.js";
import { noop } from "../noop.js";
import { reportContest } from "../report.js";

const contest: Contest = {
  subject: () => churn({ workers: 10_000, actors: 100_000, running: 20_000 }),
  baseline: noop,
  ratioMin: 0.2,
  residentMegabytesMax: 300,
};

export const place: Case = {
  name: "place",
  summary: "resume and suspend among 10,000 workers and 100,000 actors, beside a no-op server",
  run: (schedule) => reportContest(contest, schedule),
};
