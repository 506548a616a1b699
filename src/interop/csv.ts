import { type Options, stringify } from "csv-stringify/sync";
import { kindOf, labelOf } from "../analysis/step-kinds.ts";
import type { Traffic } from "../analysis/types.ts";
import { asText, messageText } from "../analysis/values.ts";
import { knownCounts } from "../providers/usage.ts";
import type { Exporter, ExportSource } from "./format.ts";
import { isoTime, type TranscriptStep, timeAt, transcript } from "./transcript.ts";

const COLUMNS = [
  "run",
  "step",
  "parent",
  "kind",
  "name",
  "status",
  "started_at",
  "duration_ms",
  "http_status",
  "input_tokens",
  "output_tokens",
  "cache_read_tokens",
  "cache_write_tokens",
  "reasoning_tokens",
  "cost_usd",
  "input",
  "output",
  "error",
  "messages",
  "cost_is_lower_bound",
  "reused",
  "inferred",
] as const;

/** Excel spills a cell of more than 32,767 characters into the next row. */
const CELL_CHARACTERS = 32_000;
/** What a spreadsheet would run as a formula. The library's `escape_formulas` misses those after white space. */
const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;

const OPTIONS: Options = {
  columns: [...COLUMNS],
  record_delimiter: "\r\n",
  // Some locales separate cells with a semicolon or a tab.
  quoted_match: /[;\t\r\n]/,
  cast: { string: cellText },
};

type Cell = string | number | null | undefined;
type Row = Partial<Record<(typeof COLUMNS)[number], Cell>>;

export const csv: Exporter = {
  name: "csv",
  extension: ".csv",
  *write(source) {
    // Without a byte-order mark, Excel reads UTF-8 as the system's legacy encoding.
    yield stringify([[...COLUMNS]], { ...OPTIONS, bom: true });
    for (const step of transcript(source)) {
      yield stringify([{ ...headingOf(source, step), ...detailsOf(step) }], OPTIONS);
    }
  },
};

function headingOf(source: ExportSource, { view }: TranscriptStep): Row {
  const startedAt = isoTime(timeAt(source, view.startMs));
  const usage = knownCounts(view.usage);
  return {
    run: source.tape.header.id,
    step: view.n,
    parent: view.parent,
    kind: view.kind,
    name: labelOf(view),
    status: view.status,
    started_at: startedAt,
    duration_ms: startedAt && view.durationMs,
    http_status: view.httpStatus,
    input_tokens: usage.inputTokens,
    output_tokens: usage.outputTokens,
    cache_read_tokens: usage.cacheReadTokens,
    cache_write_tokens: usage.cacheWriteTokens,
    reasoning_tokens: usage.reasoningTokens,
    cost_usd: view.costUsd && Number(view.costUsd.toPrecision(12)),
    cost_is_lower_bound: view.costIsLowerBound && "true",
    reused: view.reused && "true",
    inferred: view.inferred && "true",
    error: view.error && `${view.error.name}: ${view.error.message}`,
  };
}

function detailsOf({ view, fresh, said }: TranscriptStep): Row {
  if (view.kind !== "model") {
    const { input, output } = kindOf(view).payloads(view);
    const { yielded, traffic } = "args" in view ? view : {};
    return {
      input: asText(input),
      output: asText(yielded ?? output),
      messages: traffic && trafficText(traffic),
    };
  }
  const last = fresh.at(-1);
  const spoken = said?.parts.filter(({ type }) => type !== "reasoning") ?? [];
  return {
    input: last && messageText(last),
    output: messageText({ role: "assistant", parts: spoken }),
  };
}

function trafficText({ messages }: Traffic): string {
  const lines = messages.map(({ number, direction, text, base64, value, bytes }) => {
    const content = base64 === undefined ? (text ?? asText(value)) : `(${bytes} bytes)`;
    return `${number} ${direction}: ${content}`;
  });
  return lines.join("\n");
}

/** Cuts a text to fit a cell, and keeps a spreadsheet from running it. */
function cellText(value: string): string {
  let text = value;
  if (text.length > CELL_CHARACTERS)
    text = `${text.slice(0, CELL_CHARACTERS).replace(/\p{Surrogate}$/u, "")}…`;
  return FORMULA.test(text) ? `'${text}` : text;
}
