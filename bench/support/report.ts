export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** Half the range, as a share of the median. */
export const spread = (values) =>
  `±${Math.round((50 * (Math.max(...values) - Math.min(...values))) / median(values))}%`;

export const figure = (value, digits = 0) =>
  Number.isFinite(value)
    ? value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })
    : "-";

export function progress(text) {
  process.stderr.write(process.stderr.isTTY ? `\r\x1b[K${text}\r` : `${text}\n`);
}

/** Prints Markdown, ready for the docs. */
export function table(title, headings, rows) {
  if (process.stderr.isTTY) progress("");
  const line = (cells) => `| ${cells.join(" | ")} |`;
  console.log(
    [`\n### ${title}\n`, line(headings), line(headings.map(() => "---")), ...rows.map(line)].join("\n"),
  );
}

/**
 * Measures each case twice to warm up and then once a round, in an order that rotates, so that a machine that
 * speeds up or slows down favours none. Gives each case its list of results.
 */
export async function interleaved(title, cases, rounds, measure) {
  const results = new Map(cases.map((item) => [item, []]));
  for (let round = -1; round <= rounds; round++) {
    progress(`${title}: ${round < 1 ? "warming up" : `round ${round} of ${rounds}`}`);
    for (const [index] of cases.entries()) {
      const item = cases[(index + round + 1) % cases.length];
      const result = await measure(item);
      if (round > 0) results.get(item).push(result);
    }
  }
  return results;
}

export const medianOf = (runs, name) => median(runs.map((run) => run[name]));
