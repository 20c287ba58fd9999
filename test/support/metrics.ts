type Labels = Record<string, string>;

interface Sample {
  readonly name: string;
  readonly labels: Labels;
  readonly value: number;
}

/** One scrape of `/metrics`. */
export class Scrape {
  readonly text: string;
  readonly samples: Sample[];

  constructor(text: string) {
    this.text = text;
    this.samples = [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => ({
      name,
      labels: Object.fromEntries(
        [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)].map(([, k, v]) => [k, v]),
      ),
      value: Number(value),
    }));
  }

  series(name: string, labels: Labels = {}) {
    const wanted = Object.entries(labels);
    return this.samples.filter((s) => s.name === name && wanted.every(([k, v]) => s.labels[k] === v));
  }

  /** The sum of the matching series, or undefined with none: a missing series is not a zero. */
  value(name: string, labels: Labels = {}) {
    const series = this.series(name, labels);
    return series.length === 0 ? undefined : series.reduce((sum, { value }) => sum + value, 0);
  }

  /** `ate_workerpool_workers` by state, for the pools and classes that match. */
  workersByState(labels: Labels = {}) {
    const counts: Record<string, number> = {};
    for (const sample of this.series("ate_workerpool_workers", labels)) {
      const state = sample.labels.ate_worker_state;
      counts[state] = (counts[state] ?? 0) + sample.value;
    }
    return counts;
  }
}
