import type { Case, Contest } from "../case.js";
import { churn } from "../churn.js";
import { reportContest } from "../report.js";

/** The same on both sides, so that the fleet's size is the only difference. */
const population = { actors: 20_000, running: 10_000 };

const contest: Contest = {
  subject: () => churn({ workers: 100_000, ...population }),
  baseline: () => churn({ workers: 1_000, ...population }),
  ratioMin: 0.6,
};

export const scale: Case = {
  name: "scale",
  summary: "resume and suspend among 100,000 workers, beside 1,000",
  run: (schedule) => reportContest(contest, schedule),
};
