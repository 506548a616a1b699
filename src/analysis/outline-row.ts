import type { Json } from "../base/json.ts";
import type { ScannedCall, ScannedStep } from "./scanner.ts";
import { kindOf, labelOf } from "./step-kinds.ts";
import { withoutTags } from "./tagged-values.ts";
import type { OutlineRow, Spend, StepView } from "./types.ts";
import { asText, messageText, preview } from "./values.ts";

const FILES_PER_ROW = 20;
const MAX_LABEL_LENGTH = 200;
const TAG = /\{"(?:python:|\$retake")/;

/** `depth` is left at 0 for the outline to fill in. */
export function outlineRow({ view, call }: ScannedStep): OutlineRow {
  const { n, parent, kind, status, startMs, durationMs, error, reused, injected, inferred } = view;
  const { input, output } = kindOf(view).payloads(view);
  return {
    n,
    parent,
    depth: 0,
    kind,
    status,
    label: shortLabel(labelOf(view)),
    input: call ? newestPrompt(call) : valuePreview(input),
    output: valuePreview(output),
    ...detailsOf(view),
    ...spendIn(view),
    ...(error && { error: { name: error.name, message: preview(error.message) } }),
    startMs,
    durationMs,
    ...(reused && { reused }),
    ...(injected && { injected }),
    ...(inferred && { inferred }),
  };
}

/** A label within the limit stays exact, because the catalog filters by model and tool name. */
export function shortLabel(label: string): string {
  return label.length > MAX_LABEL_LENGTH ? preview(label, MAX_LABEL_LENGTH) : label;
}

function valuePreview(value: Json | undefined): string {
  const line = preview(asText(value));
  // Fast path: the preview shows no tag.
  return value && TAG.test(line) ? preview(asText(withoutTags(value))) : line;
}

/** The label of a model step is its model, so only other steps have `model`. */
function spendIn({ kind, model, usage, costUsd, costIsLowerBound }: StepView): Partial<Spend> {
  if (costUsd === undefined) return {};
  return {
    ...(kind !== "model" && { model }),
    usage,
    costUsd,
    ...(costIsLowerBound && { costIsLowerBound }),
  };
}

function detailsOf(view: StepView): Partial<OutlineRow> {
  if (view.kind === "model") {
    const { httpStatus, toolCalls, streamed, firstChunkMs } = view;
    const calls = toolCalls.map(({ name }) => name);
    return { calls, httpStatus, firstChunkMs: streamed ? firstChunkMs : null };
  }
  const { httpStatus, firstChunkMs, verdicts, files }: Partial<OutlineRow> = view;
  return {
    ...(httpStatus !== undefined && { httpStatus }),
    ...(firstChunkMs !== undefined && { firstChunkMs }),
    ...(verdicts && { verdicts }),
    ...(files && { files: files.slice(0, FILES_PER_ROW), fileCount: files.length }),
  };
}

/** Coding agents put their own context before the task, in blocks such as `<system-reminder>…</system-reminder>`. */
const TAGGED_BLOCK = /^\s*<([\w-]+)>[\s\S]*<\/\1>\s*$/;

/** The last user message, if this call added it. */
function newestPrompt(call: ScannedCall): string {
  const prompt = call.changes.edits.at(-1)?.added.findLast(({ role }) => role === "user");
  const parts = prompt?.parts.filter((part) => part.type !== "tool_result") ?? [];
  const own = parts.filter((part) => part.type !== "text" || !TAGGED_BLOCK.test(part.text));
  return preview(messageText({ role: "user", parts: own.length > 0 ? own : parts }));
}
