import type { ScannedCall, ScannedStep } from "./scanner.ts";
import type { OutlineRow, StepView } from "./types.ts";
import { asText, messageText, preview } from "./values.ts";

/** `depth` is left at 0 for the outline to fill in. */
export function outlineRow({ view, call }: ScannedStep): OutlineRow {
  const { n, parent, kind, status, startMs, durationMs, error, reused, injected } = view;
  return {
    n,
    parent,
    depth: 0,
    kind,
    status,
    label: labelOf(view),
    ...detailsOf(view, call),
    ...(error && { error: { name: error.name, message: preview(error.message) } }),
    startMs,
    durationMs,
    ...(reused && { reused }),
    ...(injected && { injected }),
  };
}

export function labelOf(view: StepView): string {
  if (view.kind === "model") return view.model ?? "";
  return view.kind === "http" ? preview(`${view.method} ${view.url}`) : view.name;
}

function detailsOf(view: StepView, call: ScannedCall | undefined) {
  switch (view.kind) {
    case "model": {
      const { httpStatus, usage, costUsd, text, toolCalls } = view;
      const calls = toolCalls.map(({ name }) => name);
      const firstChunkMs = view.streamed ? view.firstChunkMs : null;
      return {
        input: newestPrompt(call),
        output: preview(text),
        calls,
        httpStatus,
        usage,
        costUsd,
        firstChunkMs,
      };
    }
    case "http":
      return { input: "", output: "", httpStatus: view.httpStatus, firstChunkMs: view.firstChunkMs };
    default: {
      const { args, result, yielded, verdicts } = view;
      const output = preview(asText(result) || asText(yielded?.at(-1)));
      return { input: args === null ? "" : preview(asText(args)), output, ...(verdicts && { verdicts }) };
    }
  }
}

/** What the user last said, if it is new in this call. */
function newestPrompt(call: ScannedCall | undefined): string {
  const prompt = call?.changes.edits.at(-1)?.added.findLast(({ role }) => role === "user");
  const parts = prompt?.parts.filter((part) => part.type !== "tool_result") ?? [];
  return preview(messageText({ role: "user", parts }));
}
