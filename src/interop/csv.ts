import { asText, messageText } from "../analysis/values.ts";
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
] as const;

/** Excel spills a cell of more than 32,767 characters into the next row. */
const CELL_CHARACTERS = 32_000;
/** What a spreadsheet would run as a formula, also after spaces and in full-width form. */
const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;
/** A semicolon or a tab parts cells in some locales. */
const NEEDS_QUOTES = /[",;\t\r\n]/;
/** Without it, Excel reads UTF-8 as the system's legacy encoding. */
const BYTE_ORDER_MARK = "\ufeff";

type Cell = string | number | null | undefined;
type Row = Partial<Record<(typeof COLUMNS)[number], Cell>>;

export const csv: Exporter = {
  name: "csv",
  extension: ".csv",
  *write(source) {
    yield `${BYTE_ORDER_MARK}${COLUMNS.join(",")}\r\n`;
    for (const step of transcript(source)) {
      const row = { ...headingOf(source, step), ...detailsOf(step) };
      yield `${COLUMNS.map((column) => formatCell(row[column])).join(",")}\r\n`;
    }
  },
};

function headingOf(source: ExportSource, { view }: TranscriptStep): Row {
  const startedAt = isoTime(timeAt(source, view.startMs));
  return {
    run: source.tape.header.id,
    step: view.n,
    parent: view.parent,
    kind: view.kind,
    status: view.status,
    started_at: startedAt,
    duration_ms: startedAt && view.durationMs,
    error: view.error && `${view.error.name}: ${view.error.message}`,
  };
}

function detailsOf({ view, fresh, said }: TranscriptStep): Row {
  if (view.kind === "http") return { name: `${view.method} ${view.url}`, http_status: view.httpStatus };
  if (view.kind !== "model") {
    return { name: view.name, input: asText(view.args), output: asText(view.yielded ?? view.result) };
  }
  const last = fresh.at(-1);
  const spoken = said?.parts.filter(({ type }) => type !== "reasoning") ?? [];
  return {
    name: view.model,
    http_status: view.httpStatus,
    input_tokens: view.usage?.inputTokens,
    output_tokens: view.usage?.outputTokens,
    cache_read_tokens: view.usage?.cacheReadTokens,
    cache_write_tokens: view.usage?.cacheWriteTokens,
    reasoning_tokens: view.usage?.reasoningTokens,
    cost_usd: view.costUsd && Number(view.costUsd.toPrecision(12)),
    input: last && messageText(last),
    output: messageText({ role: "assistant", parts: spoken }),
  };
}

function formatCell(cell: Cell): string {
  if (typeof cell === "number") return String(cell);
  let text = asText(cell ?? "");
  if (text.length > CELL_CHARACTERS)
    text = `${text.slice(0, CELL_CHARACTERS).replace(/\p{Surrogate}$/u, "")}…`;
  if (FORMULA.test(text)) text = `'${text}`;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
