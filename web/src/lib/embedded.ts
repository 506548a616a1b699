import { messagesAt } from "../../../src/analysis/history/rebuild.ts";
import type { OutlineHead } from "../../../src/analysis/paged-outline.ts";
import type { RawBody, RawExchange } from "../../../src/analysis/types.ts";
import type { ExportedStep } from "../../../src/interop/html/contents.ts";
import type { Caller, FoundSteps, RunView, StepDetail, StepPage } from "../../../src/server/api-types.ts";
import type { StoredBody } from "../../../src/tape/events.ts";
import type { ToolDefinition } from "../../../src/tape/messages.ts";

/** Answers API requests in an exported file, from the data that `contents.ts` describes. */

const RECENT_MESSAGES = 30;
const parsed = new Map<string, unknown>();
const head = read<OutlineHead & Pick<RunView, "blame">>("head");

export const isExport = head !== undefined;
export const exportedRunId = head?.summary.id;

export function readEmbedded(
  address: string,
): Caller | RunView | StepPage | FoundSteps | StepDetail | RawExchange | null | undefined {
  const { pathname, searchParams } = new URL(address, "http://app");
  const [, section, , steps, n, view] = pathname.split("/");
  if (section === "session") return { label: "Exported run", canWrite: false, isSignedIn: false };
  if (section !== "runs" || !head) return undefined;
  if (!steps) return { ...head, revision: "", progress: 1, command: null };
  if (steps === "search") return search(searchParams.get("text") ?? "");
  if (!n) return { steps: read<StepPage["steps"]>(`page-${searchParams.get("page")}`) ?? [], next: null };
  const step = stepAt(Number(n));
  return step && (view === "raw" ? rawOf(step) : detailOf(step, searchParams.has("whole")));
}

/** No media type is needed, because browsers detect an image's type from its bytes. */
export function embeddedBlob(hash: string): string {
  return `data:application/octet-stream;base64,${read(`blob-${hash}`) ?? ""}`;
}

function read<Value>(id: string): Value | undefined {
  const element = document.getElementById(id);
  if (element instanceof HTMLScriptElement && !parsed.has(id)) parsed.set(id, JSON.parse(element.text));
  return parsed.get(id) as Value | undefined;
}

function stepAt(n: number | null | undefined): ExportedStep | undefined {
  return read(`step-${n}`);
}

function search(text: string): FoundSteps {
  const wanted = JSON.stringify(text).slice(1, -1).replaceAll("<", "\\u003c");
  const scripts = [...document.querySelectorAll<HTMLScriptElement>('script[id^="step-"]')];
  const holding = scripts.filter((script) => script.text.toLowerCase().includes(wanted));
  return { steps: holding.map(({ id }) => Number(id.slice("step-".length))) };
}

/** The step and those that it builds on, earliest first. */
function chainTo(
  last: ExportedStep,
  before: (step: ExportedStep) => number | null | undefined,
): ExportedStep[] {
  const chain = new Set([last]);
  for (const step of chain) chain.add(stepAt(before(step)) ?? step);
  return [...chain].reverse();
}

function detailOf(exported: ExportedStep, isWhole: boolean): StepDetail {
  const { step, notes, findings, call } = exported;
  if (!call || step.kind !== "model") return { step, notes, findings, context: null, changes: null };

  const messages = messagesAt(step.n, (n) => stepAt(n)?.call?.changes);
  const [first] = chainTo(exported, (later) => later.call?.changes.previous);
  const omitted = isWhole ? 0 : Math.max(0, messages.length - RECENT_MESSAGES);
  const context = {
    step: step.n,
    model: step.model,
    messages: messages.slice(omitted),
    omitted,
    tools: read<ToolDefinition[]>(`tools-${call.tools}`) ?? [],
    settings: call.settings,
    partial: first?.call?.partial ?? false,
  };
  const changes = call.changes.previous === null ? { ...call.changes, edits: [] } : call.changes;
  return { step, notes, findings, context, changes };
}

function rawOf(step: ExportedStep): RawExchange | null {
  const { raw, sentBody } = step;
  const chain = chainTo(step, ({ body }) => (body && "base" in body ? body.base : undefined));
  const own = chain.reduce<RawBody | null>((base, { body }) => applied(body, base), null);
  return (
    raw && {
      ...raw,
      request: { ...raw.request, body: sentBody ? applied(sentBody, own) : (own ?? raw.request.body) },
      original: raw.original && { ...raw.original, body: own },
    }
  );
}

function applied(body: StoredBody | undefined, base: RawBody | null): RawBody | null {
  if (!body || !("delta" in body)) return body ?? null;
  const text = base && "text" in base ? base.text : "";
  return {
    text: body.delta.map((op) => (typeof op === "string" ? op : text.slice(op[0], op[0] + op[1]))).join(""),
  };
}
