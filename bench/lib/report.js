export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/**
 * The order statistics between which the true median lies with 95% confidence, whatever the distribution.
 * Up to eight values, that is their whole range; under six, even that gives less confidence.
 */
export function interval(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const count = sorted.length;
  let dropped = 0;
  let term = count * 0.5 ** count;
  for (let tail = 0.5 ** count + term; tail <= 0.025; tail += term) {
    dropped++;
    term *= (count - dropped) / (dropped + 1);
  }
  return [sorted[dropped], sorted[count - 1 - dropped]];
}

export function figure(value) {
  return value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
}

/** A median with its interval, such as `0.41 (0.38 to 0.47)`. */
export function spread(values) {
  const centre = figure(median(values));
  return values.length === 1 ? centre : `${centre} (${interval(values).map(figure).join(" to ")})`;
}

/** Prints a Markdown table of objects, whose keys are its columns. */
export function printTable(title, rows) {
  const columns = Object.keys(rows[0]);
  const line = (cells) => `| ${cells.join(" | ")} |`;
  const lines = [columns, columns.map(() => "---"), ...rows.map(Object.values)].map(line);
  console.log(`\n### ${title}\n\n${lines.join("\n")}`);
}

/** A row of the closing table. `ratio` is Retake's figure over what it is held against, and `limit` its target. */
export function target(measure, ratio, limit) {
  const shown = (value) => (value > 0 && value < 0.25 ? `1/${figure(1 / value)}` : figure(value));
  return {
    Measure: measure,
    Ratio: shown(ratio),
    "At most": shown(limit),
    Holds: ratio <= limit ? "yes" : "no",
  };
}

/** Runs each of `measures` in turn, `rounds` times over. Gives the list of results of each, by name. */
export async function interleaved(rounds, measures) {
  const results = Object.fromEntries(Object.keys(measures).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, measure] of Object.entries(measures)) results[name].push(await measure());
  }
  return results;
}
