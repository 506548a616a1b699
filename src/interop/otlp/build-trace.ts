import type { StoredBody, TapeEvent, TapeHeader } from "../../tape/events.ts";
import type { ModelRequest } from "../../tape/messages.ts";
import type { Tape } from "../../tape/tape.ts";
import type { ImportedRun } from "../run-builder.ts";
import { type BuildOptions, buildRun } from "../run-builder.ts";
import { outlineOf, type SpanRecord } from "./read-span.ts";
import { jsonLines, openLog, readLog, restore } from "./span-log.ts";
import { traceRun } from "./trace-run.ts";

type Log = ReturnType<typeof readLog>;
type Span = ReturnType<typeof spansOf>[number];

interface Built {
  header: TapeHeader;
  events: TapeEvent[];
}

/** The plain tape of the run that a span log makes. */
export async function buildTrace(
  bytes: Buffer,
  options: BuildOptions,
): Promise<{ header: TapeHeader; bytes: Buffer }> {
  const tape = openLog(bytes);
  const log = readLog(tape);
  const spans = spansOf(tape, log);
  const { header, events } =
    (await buildOnLoggedPrompts(log, spans, options)) ?? (await buildOnWholePrompts(tape, spans, options));
  return { header, bytes: jsonLines([header, ...events]) };
}

/** The run of a span log, for a caller that writes the tape itself. */
export function loggedRun(bytes: Buffer): ImportedRun {
  const tape = openLog(bytes);
  return runOnWholePrompts(tape, spansOf(tape, readLog(tape)));
}

function spansOf(tape: Tape, log: Log) {
  return log.spans.map(({ record, ...logged }) => {
    const content = JSON.parse(restore(tape, record)) as SpanRecord;
    // `content` is a function so that it is left out when two copies of a span are compared as JSON.
    return { ...outlineOf(content), ...logged, content: () => content };
  });
}

function runOnWholePrompts(tape: Tape, spans: Span[]): ImportedRun {
  const promptAt = (n: number) => JSON.parse(restore(tape, tape.requestText(n) ?? "{}")) as ModelRequest;
  return traceRun(spans, ({ content, prompt }) => ({
    ...content(),
    request: prompt === undefined ? undefined : promptAt(prompt),
  }));
}

async function buildOnWholePrompts(tape: Tape, spans: Span[], options: BuildOptions): Promise<Built> {
  const run = runOnWholePrompts(tape, spans);
  const events: TapeEvent[] = [];
  return { header: await buildRun("otlp", run, (event) => events.push(event), options), events };
}

/**
 * Fast path: builds the run with placeholder prompts and gives each step its delta from the log, so that no
 * history is expanded. Returns `undefined` if a delta's base belongs to a later step, or if several spans describe
 * one call.
 */
async function buildOnLoggedPrompts(
  log: Log,
  spans: Span[],
  options: BuildOptions,
): Promise<Built | undefined> {
  const events = Array.from(log.blobs, ([hash, data]): TapeEvent => ({ type: "blob", t: 0, hash, data }));
  const stepOfPrompt = new Map<number, number>();
  const promptsAskedFor: number[] = [];
  let areDeltasUsable = true;

  function takeBody(step: number): StoredBody | undefined {
    const [prompt = 0, ...others] = promptsAskedFor.splice(0);
    const body = others.length === 0 ? log.bodies.get(prompt) : undefined;
    stepOfPrompt.set(prompt, step);
    if (!body || !("base" in body)) return body;
    const base = stepOfPrompt.get(body.base);
    return base === undefined ? undefined : { ...body, base };
  }

  const run = traceRun(spans, (span) => {
    if (span.prompt === undefined) return span.content();
    promptsAskedFor.push(span.prompt);
    return { ...span.content(), request: placeholderPrompt(span) };
  });
  function add(event: TapeEvent): void {
    if (event.type === "step.start" && event.kind === "model") {
      const body = takeBody(event.n);
      if (body) events.push({ ...event, body });
      else areDeltasUsable = false;
    } else if (event.type !== "blob" || !log.blobs.has(event.hash)) {
      events.push(event);
    }
  }
  const header = await buildRun("otlp", run, add, options);
  return areDeltasUsable ? { header, events } : undefined;
}

/** A placeholder prompt, with only the facts that `traceRun` reads. */
function placeholderPrompt({ model = null, isBlank }: Span): ModelRequest {
  const messages: ModelRequest["messages"] = isBlank
    ? []
    : [{ role: "user", parts: [{ type: "text", text: "" }] }];
  return { model, messages, tools: [], settings: {} };
}
