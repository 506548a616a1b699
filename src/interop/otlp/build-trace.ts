import type { StoredBody, TapeEvent, TapeHeader } from "../../tape/events.ts";
import type { ModelRequest } from "../../tape/messages.ts";
import type { Tape } from "../../tape/tape.ts";
import type { ImportedRun } from "../format.ts";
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

/** The same run, for a caller that builds it itself. */
export function loggedRun(bytes: Buffer): ImportedRun {
  const tape = openLog(bytes);
  return runOnWholePrompts(tape, spansOf(tape, readLog(tape)));
}

function spansOf(tape: Tape, log: Log) {
  return log.spans.map(({ record, ...logged }) => {
    const content = JSON.parse(restore(tape, record)) as SpanRecord;
    // In a function, since the outlines of two copies of a span are compared as JSON.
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
 * The usual case, at the cost of the log and not of every history spelled out: the run is built on stand-in prompts,
 * and each step then takes its delta from the log as it is. `undefined` where one will not serve, because its base
 * belongs to a later step, or because several spans describe one call.
 */
async function buildOnLoggedPrompts(
  log: Log,
  spans: Span[],
  options: BuildOptions,
): Promise<Built | undefined> {
  const events = Array.from(log.blobs, ([hash, data]): TapeEvent => ({ type: "blob", t: 0, hash, data }));
  const stepOfPrompt = new Map<number, number>();
  const promptsAskedFor: number[] = [];
  let isServed = true;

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
    return { ...span.content(), request: standInFor(span) };
  });
  function add(event: TapeEvent): void {
    if (event.type === "step.start" && event.kind === "model") {
      const body = takeBody(event.n);
      if (body) events.push({ ...event, body });
      else isServed = false;
    } else if (event.type !== "blob" || !log.blobs.has(event.hash)) {
      events.push(event);
    }
  }
  const header = await buildRun("otlp", run, add, options);
  return isServed ? { header, events } : undefined;
}

/** All that the run's builder asks of a prompt, other than to store it. */
function standInFor({ model = null, isBlank }: Span): ModelRequest {
  const messages: ModelRequest["messages"] = isBlank
    ? []
    : [{ role: "user", parts: [{ type: "text", text: "" }] }];
  return { model, messages, tools: [], settings: {} };
}
