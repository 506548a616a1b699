import type { ExplicitDecision, FileView, Note, Outline, OutlineRow, Verdict } from "../../analysis/types.ts";
import { asText, preview } from "../../analysis/values.ts";
import { cost, duration, plural, tokens } from "../../base/format.ts";
import { listIn } from "../../base/lists.ts";
import { knownCounts } from "../../providers/usage.ts";
import type { Colour } from "../terminal.ts";
import type { Screen, Span } from "./screen.ts";

/** Any other kind is blue. */
export const KIND_COLOURS: Partial<Record<OutlineRow["kind"], Colour>> = { model: "magenta", tool: "cyan" };

const FILE_COLOURS: Record<FileView["change"], Colour> = {
  added: "green",
  changed: "yellow",
  removed: "red",
};

const VERDICTS: Record<Verdict["action"], [words: string, colour: Colour]> = {
  continue: ["allowed", "green"],
  skip: ["skipped", "yellow"],
  terminate: ["ended the run at", "red"],
  error: ["threw on", "red"],
};

/** Deeper nesting would leave no room for the steps themselves. */
const MAX_INDENT = 8;

type Entry = { order: number } & ({ row: OutlineRow } | { note: Note } | { closes: OutlineRow });

/** Steps in the order they started, each sub-agent under the tool that ran it, and notes where they occurred. */
export function* timelineLines(screen: Screen, { summary, rows, notes }: Outline): Generator<string> {
  const children = entriesByParent(rows, notes);
  const digits = String(rows.at(-1)?.n ?? 0).length;
  if (children.size === 0) yield screen.line([["No steps were recorded.", "dim"]]);

  const stack = (children.get(null) ?? []).map((entry) => ({ entry, depth: 0 })).reverse();
  for (let next = stack.pop(); next; next = stack.pop()) {
    const { entry, depth } = next;
    const guides: Span = ["│ ".repeat(Math.min(depth, MAX_INDENT)), "dim"];
    const margin: Span[] = [" ".repeat(digits + 2), guides];
    if ("note" in entry) {
      yield screen.line([...margin, ...noteSpans(entry.note)]);
      continue;
    }
    const row = "row" in entry ? entry.row : entry.closes;
    const details = "row" in entry ? openingOf(row) : closingOf(row);
    if ("row" in entry) {
      if (row.n === summary.forkedFrom?.step) yield screen.line([...margin, ["── forked here ──", "yellow"]]);
      const number: Span = [`${String(row.n).padStart(digits)}  `, row.reused ? "dim" : "bold"];
      yield screen.line([number, guides, ...titleOf(row)], figuresOf(row));
      stack.push({ entry: { order: row.n, closes: row }, depth });
      for (const child of (children.get(row.n) ?? []).toReversed())
        stack.push({ entry: child, depth: depth + 1 });
    }
    for (const spans of details) yield screen.line([...margin, "       ", ...spans]);
  }
}

export function verdictSpans({ hook, action, reason, call }: Verdict, subject = call.name): Span[] {
  const [words, colour] = VERDICTS[action] ?? [action, "dim"];
  return [[`${hook} ${words} ${subject}`, colour], reason ? `: ${reason}` : false];
}

export function fileSpans({ path, change }: FileView): Span[] {
  return [[change.padEnd(8), FILE_COLOURS[change]], path];
}

export function noteSpans(note: Note): Span[] {
  switch (note.type) {
    case "verdict":
      return [
        ["hook   ", "yellow"],
        ...verdictSpans(note, `${note.call.name} ${preview(asText(note.call.args), 60)}`),
      ];
    case "decision":
      return [["decide ", "green"], ...decisionSpans(note)];
    case "notice":
      return [["notice ", "dim"], note.name.replaceAll("_", " "), [` ${fieldsText(note.detail)}`, "dim"]];
    case "envelope": {
      const { kind, ...fields } = note.envelope.event;
      return [["event  ", "dim"], kind, [` ${fieldsText(fields)}`, "dim"]];
    }
    case "input":
      return [[note.isTyped ? "typed  " : "stdin  ", "green"], preview(note.text)];
    case "uncaptured":
      return [[`!      not recorded: ${note.what} ${note.target}`, "yellow"]];
    case "files":
      return [
        ["files  ", "dim"],
        preview(note.files.map(({ path, change }) => `${change} ${path}`).join(", ")),
      ];
    case "gap":
      return [[`!      gap in the recording: ${note.reason}`, "yellow"]];
  }
}

export function figuresOf(
  row: Pick<
    OutlineRow,
    "kind" | "usage" | "costUsd" | "costIsLowerBound" | "durationMs" | "firstChunkMs" | "reused"
  >,
) {
  const { usage, costUsd, durationMs, firstChunkMs, reused } = row;
  const { inputTokens, outputTokens } = knownCounts(usage);
  const cached = usage?.cacheReadTokens ? ` (${tokens(usage.cacheReadTokens)} cached)` : "";
  const first = firstChunkMs && row.kind === "model" ? ` (first ${duration(firstChunkMs)})` : "";
  const time = durationMs ? duration(durationMs) + first : "";
  const figures = [
    usage && `${tokens(inputTokens)}${cached} → ${tokens(outputTokens)}`,
    typeof costUsd === "number" && cost(row),
    reused ? "reused" : time,
  ];
  return figures.filter(Boolean).join("  ");
}

function entriesByParent(rows: OutlineRow[], notes: Note[]): Map<number | null, Entry[]> {
  const steps = new Set(rows.map(({ n }) => n));
  const children = new Map<number | null, Entry[]>();
  function add(parent: number | null, entry: Entry): void {
    const key = parent !== null && steps.has(parent) ? parent : null;
    listIn(children, key).push(entry);
  }
  for (const row of rows) add(row.depth > 0 ? row.parent : null, { order: row.n, row });
  for (const note of notes) {
    const isOnItsStep = note.type === "verdict" && note.step !== null;
    if (!isOnItsStep) add(note.within, { order: note.afterStep + 0.5, note });
  }
  for (const entries of children.values()) entries.sort((a, b) => a.order - b.order);
  return children;
}

function titleOf({ kind, label, input, status, httpStatus, injected, inferred }: OutlineRow): Span[] {
  const showsStatus = httpStatus && (kind !== "model" || httpStatus >= 400);
  return [
    [`${kind} `.padEnd(7), KIND_COLOURS[kind] ?? "blue"],
    label !== kind && [label || (kind === "model" ? "unknown model" : ""), "bold"],
    showsStatus ? [` ${httpStatus}`, httpStatus >= 400 ? "red" : "dim"] : false,
    (status === "open" || status === "aborted") && [` (${status})`, "yellow"],
    inferred ? [" (inferred)", "dim"] : false,
    injected ? [kind === "db" ? " (not sent)" : " (injected)", "yellow"] : false,
    kind !== "model" && input !== "" && (label === kind ? input : ` ${input}`),
  ];
}

function openingOf({ kind, input, verdicts = [] }: OutlineRow): Span[][] {
  if (kind === "model") return input === "" ? [] : [[[`› ${input}`, "dim"]]];
  return verdicts.map((verdict) => verdictSpans(verdict, "it"));
}

function closingOf(row: OutlineRow): Span[][] {
  const { kind, output, calls = [], error, status, httpStatus, files = [], fileCount = 0 } = row;
  const lines: Span[][] = [];
  if (output !== "") lines.push(kind === "model" ? [output] : [[`← ${output}`, "dim"]]);
  if (calls.length > 0) lines.push([[`→ ${calls.join(", ")}`, "cyan"]]);
  lines.push(...files.map(fileSpans));
  if (fileCount > files.length) lines.push([[`and ${plural(fileCount - files.length, "more file")}`, "dim"]]);
  const repeatsStatus = kind !== "model" && error?.name === `HTTP ${httpStatus}`;
  if (error && !repeatsStatus) {
    lines.push([[`✗ ${error.name}: ${error.message}`, status === "aborted" ? "yellow" : "red"]]);
  }
  return lines;
}

function decisionSpans({ chosen, options, choseListedOption, rationale, outcome }: ExplicitDecision): Span[] {
  const others = options.filter((option) => option !== chosen);
  return [
    [chosen, "bold"],
    !choseListedOption && [" (not among the options)", "yellow"],
    others.length > 0 && [` over ${preview(others.join(", "), 80)}`, "dim"],
    rationale !== "" && `: ${preview(rationale)}`,
    outcome !== null && [` ← ${preview(outcome)}`, "dim"],
  ];
}

function fieldsText(fields: object): string {
  return preview(
    Object.entries(fields)
      .map(([name, value]) => `${name}=${asText(value)}`)
      .join(" "),
  );
}
