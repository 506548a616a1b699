import type { SpanOutline } from "./read-span.ts";

/** A sender logs a call as it ends its span. This allows for a busy process. */
const TOLERANCE_MS = 2000;

export interface Joined<Outline extends SpanOutline> {
  /** The real spans, and the reports about calls that have none. */
  spans: Outline[];
  /** The other reports, by the span that each is about. */
  reports: Map<Outline, Outline[]>;
}

/** One model call or tool run: its span, or its first report, and then the reports about it. */
type Call<Outline> = [Outline, ...Outline[]];

/** Finds the span that each report is about. `all` is sorted by time, and so is the result. */
export function joinReports<Outline extends SpanOutline>(all: readonly Outline[]): Joined<Outline> {
  if (!all.some(({ report }) => report)) return { spans: [...all], reports: new Map() };

  const calls = new Calls(all.filter(({ report }) => !report));
  const ofKind = (...kinds: string[]) => all.filter(({ report }) => report && kinds.includes(report.kind));
  for (const report of ofKind("detail", "messages")) calls.add(report, calls.named(report));
  for (const report of ofKind("outcome")) calls.add(report, calls.matching(report));
  for (const report of ofKind("reply")) calls.matching(report)?.push(report);

  const reports = new Map(calls.all.map(([span, ...about]) => [span, about]));
  return { spans: all.filter((span) => !span.report || reports.has(span)), reports };
}

class Calls<Outline extends SpanOutline> {
  readonly all: Call<Outline>[] = [];

  readonly #spans: Map<string, Outline>;
  /** The calls under each of the keys that `keysOf` gives their members. */
  readonly #index = new Map<string, Set<Call<Outline>>>();
  /** By the id of their span or, where that is no call, of the span that their first report names. */
  readonly #bySpan = new Map<string, Call<Outline>>();

  constructor(spans: Outline[]) {
    this.#spans = new Map(spans.map((span) => [span.spanId, span]));
    for (const span of spans) {
      if (span.role === "model" || span.role === "tool")
        this.#bySpan.set(span.spanId, this.add(span, undefined));
    }
  }

  /** Adds to `call`, or else starts one. */
  add(member: Outline, call: Call<Outline> | undefined): Call<Outline> {
    const joined: Call<Outline> = call ?? [member];
    if (call) call.push(member);
    else this.all.push(joined);
    if (!call && member.report) this.#bySpan.set(`in ${member.parentSpanId}`, joined);
    const keys = [...keysOf(member, member.end), ...(member.role === "tool" ? [placeOf(member)] : [])];
    for (const key of keys) this.#index.set(key, (this.#index.get(key) ?? new Set()).add(joined));
    return joined;
  }

  /** The call whose span the report names, or encloses the one that it names. */
  named(report: Outline): Call<Outline> | undefined {
    const passed = new Set<Outline>();
    let span = this.#spans.get(report.parentSpanId);
    while (span?.role === "other" && !passed.has(span)) {
      passed.add(span);
      span = this.#spans.get(span.parentSpanId);
    }
    if (span?.role === report.role) return this.#bySpan.get(span.spanId);

    // With no such span, the reports that name one parent are one call until it has been answered.
    const latest = this.#bySpan.get(`in ${report.parentSpanId}`);
    const isOpen = latest?.every(({ role, call, report: earlier }) => {
      const isAnswer = call?.usage || (earlier?.isAnswer && report.report?.kind === earlier.kind);
      return role === "model" && !isAnswer;
    });
    return isOpen && report.role === "model" ? latest : undefined;
  }

  /** The call that agrees with the report, has no report of its event yet, and is nearest in time. */
  matching(report: Outline): Call<Outline> | undefined {
    const times = [report.start, report.end].flatMap((time) => [
      time - TOLERANCE_MS,
      time,
      time + TOLERANCE_MS,
    ]);
    const keys = new Set(times.flatMap((time) => keysOf(report, time)));
    let best: { call: Call<Outline>; distance: number } | undefined;
    // Gemini CLI's record of a tool has no id, and may wait for the tools that ran beside it.
    if (report.role === "tool" && !report.callId) keys.add(placeOf(report));
    for (const call of new Set([...keys].flatMap((key) => [...(this.#index.get(key) ?? [])]))) {
      if (!call.every((member) => agree(member, report))) continue;
      const distance = Math.min(...call.map((member) => distanceOf(member, report)));
      if (distance <= (best?.distance ?? TOLERANCE_MS)) best = { call, distance };
    }
    return best?.call;
  }
}

/** The ways to find a call: by its id, and by the period that `time` is in. */
function keysOf({ role, ...span }: SpanOutline, time: number): string[] {
  const id = idOf(span);
  return [`${role} at ${Math.floor(time / TOLERANCE_MS)}`, ...(id ? [`${role} with ${id}`] : [])];
}

function placeOf({ name, parentSpanId, spanId }: SpanOutline): string {
  return `${name} in ${parentSpanId || spanId}`;
}

function idOf({ callId, call }: Pick<SpanOutline, "callId" | "call">): string | undefined {
  return callId ?? call?.responseId;
}

function agree(member: SpanOutline, report: SpanOutline): boolean {
  const differ = (one: unknown, other: unknown) => one !== undefined && other !== undefined && one !== other;
  if (member.report?.event === report.report?.event || differ(idOf(member), idOf(report))) return false;
  if (report.role === "tool") return member.report?.kind === "detail" || member.name === report.name;
  if (!member.report && Boolean(member.error) !== Boolean(report.error)) return false;
  // Gemini CLI's spans leave out tokens that its records count, so one equal count is enough.
  const [one, other] = [member.call?.usage, report.call?.usage];
  const visible = (usage: typeof one) => (usage ? usage.outputTokens - usage.reasoningTokens : undefined);
  return !differ(one?.inputTokens, other?.inputTokens) || !differ(visible(one), visible(other));
}

function distanceOf(member: SpanOutline, report: SpanOutline): number {
  if (idOf(member) !== undefined && idOf(member) === idOf(report)) return 0;
  // A report of a request was logged as the call started.
  const isRequest = member.report?.kind === "detail" && member.call?.usage === null;
  const apart = Math.abs(member.end - (isRequest ? report.start : report.end));
  return report.role === "tool" && placeOf(member) === placeOf(report)
    ? Math.min(apart, TOLERANCE_MS)
    : apart;
}
