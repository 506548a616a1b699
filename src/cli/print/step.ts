import { labelOf } from "../../analysis/outline-row.ts";
import type {
  ContextChanges,
  ModelStep,
  RawBody,
  RawExchange,
  StepContext,
  StepView,
} from "../../analysis/types.ts";
import { asText, messageText, preview } from "../../analysis/values.ts";
import type { Part } from "../../tape/messages.ts";
import { bytes, plural } from "./format.ts";
import { messageLines, partLines, valueText } from "./messages.ts";
import type { Screen, Span } from "./screen.ts";
import { figuresOf, KIND_COLOURS, verdictSpans } from "./timeline.ts";
import { changeLines } from "./value-change.ts";

export interface StepDetail {
  step: StepView;
  context: StepContext;
  changes: ContextChanges | null;
}

const STATUS_COLOURS = { ok: "green", error: "red", aborted: "yellow", open: "yellow" } as const;

/** The context comes first, so that the step itself is what a terminal is left showing. */
export function* stepLines(screen: Screen, detail: StepDetail, raw: RawExchange | null): Generator<string> {
  const { step, context, changes } = detail;
  yield titleLine(screen, step);
  if (context.step !== null) yield* contextLines(screen, detail);
  if (changes && changes.previous !== null) yield* changesLines(screen, changes);

  if (step.kind === "model") {
    yield* section(screen, "Reply", step.finishReason ? `finish reason: ${step.finishReason}` : "");
    for (const part of replyParts(step)) yield* partLines(screen, part, "  ");
  } else if (step.kind === "http") {
    if (raw) yield* rawLines(screen, raw);
  } else {
    yield* section(screen, "Arguments");
    yield* screen.block(["  "], valueText(step.args));
    if (step.verdicts) yield* section(screen, "Hooks");
    for (const verdict of step.verdicts ?? []) yield screen.line(["  ", ...verdictSpans(verdict, "it")]);
    if (step.yielded) yield* section(screen, "Yielded");
    for (const value of step.yielded ?? []) yield* screen.block(["  "], valueText(value));
    if (step.result !== undefined) {
      yield* section(screen, "Result");
      yield* screen.block(["  "], valueText(step.result) || ["(nothing)", "dim"]);
    }
  }
  if (step.error) {
    yield* section(screen, "Error");
    yield* screen.block(["  "], [`${step.error.name}: ${step.error.message}`, "red"]);
  }
}

export function* rawLines(screen: Screen, { request, response }: RawExchange): Generator<string> {
  yield* section(screen, "Request");
  yield* screen.block(["  "], `${request.method} ${request.url}`);
  yield* exchangeHalf(screen, request);
  if (!response) return;
  yield* section(screen, "Response", plural(response.chunks, "chunk"));
  yield screen.line([`  ${response.status}`]);
  yield* exchangeHalf(screen, response);
}

function* exchangeHalf(screen: Screen, { headers, body }: { headers: string[][]; body: RawBody | null }) {
  for (const [name, value] of headers) yield* screen.block(["  "], [`${name}: ${value}`, "dim"]);
  if (!body) return;
  const text =
    "text" in body ? body.text : `(${bytes(Buffer.byteLength(body.base64, "base64"))} of binary data)`;
  yield "";
  yield* screen.block(["  "], text);
}

function titleLine(screen: Screen, step: StepView): string {
  const remarks = [
    step.parent !== null && `inside step ${step.parent}`,
    step.injected && "injected by the fork",
    step.kind === "model" && step.patched && "patched by the fork",
  ].filter(Boolean);
  const spans: Span[] = [
    [`Step ${step.n}  `, "bold"],
    [`${step.kind} `, KIND_COLOURS[step.kind] ?? "blue"],
    `${labelOf(step)}  `,
    [step.status, STATUS_COLOURS[step.status]],
    remarks.length > 0 && [`  ${remarks.join(", ")}`, "dim"],
  ];
  return screen.line(
    spans,
    figuresOf({ ...step, firstChunkMs: step.kind === "model" && step.streamed ? step.firstChunkMs : null }),
  );
}

function* contextLines(screen: Screen, { step, context, changes }: StepDetail): Generator<string> {
  const { messages, tools, settings, partial } = context;
  const source = context.step === step.n ? "" : `, as step ${context.step} left it`;
  yield* section(screen, "Context", plural(messages.length, "message") + source);
  if (partial)
    yield* screen.block(["  "], ["Earlier messages were held by the provider before this run.", "yellow"]);
  if (tools.length > 0)
    yield* screen.block([["  tools     ", "dim"]], tools.map(({ name }) => name).join(", "));
  const set = Object.entries(settings).map(([name, value]) => `${name}=${preview(asText(value), 80)}`);
  if (set.length > 0) yield* screen.block([["  settings  ", "dim"]], set.join(" "));

  const edits = changes?.previous ? changes.edits : [];
  for (const [index, message] of messages.entries()) {
    const edit = edits.find(({ at, added }) => index >= at && index < at + added.length);
    const isReplaced = edit && index - edit.at < edit.removed.length;
    const mark: Span = isReplaced ? ["~", "yellow"] : ["+", "green"];
    yield* messageLines(screen, message, [edit ? mark : " ", [`${String(index + 1).padStart(3)} `, "dim"]]);
  }
}

function* changesLines(
  screen: Screen,
  { previous, edits, tools, settings }: ContextChanges,
): Generator<string> {
  const lines: string[] = [];
  for (const { at, removed, added } of edits) {
    const replaced = Math.min(removed.length, added.length);
    for (const [index, message] of added.slice(0, replaced).entries()) {
      const before = removed[index];
      lines.push(screen.line([[`  ~ message ${at + index + 1} (${message.role}) changed`, "yellow"]]));
      lines.push(...changeLines(screen, "    ", before && messageText(before), messageText(message)));
    }
    for (const message of removed.slice(replaced)) {
      lines.push(
        screen.line([[`  - ${message.role} message dropped: `, "red"], preview(messageText(message))]),
      );
    }
    const roles = added.slice(replaced).map(({ role }) => role);
    if (roles.length > 0) {
      lines.push(screen.line([[`  + ${plural(roles.length, "new message")}: `, "green"], roles.join(", ")]));
    }
  }
  for (const [change, names] of Object.entries(tools)) {
    if (names.length > 0) lines.push(screen.line([[`  ~ tools ${change}: `, "yellow"], names.join(", ")]));
  }
  for (const { name, from, to } of settings) {
    const [was, now] = [from, to].map((value) =>
      value === undefined ? "unset" : preview(asText(value), 80),
    );
    lines.push(screen.line([[`  ~ ${name}: `, "yellow"], `${was} → ${now}`]));
  }
  yield* section(screen, `Changed since step ${previous}`, lines.length === 0 ? "nothing" : "");
  yield* lines;
}

function replyParts({ reasoning, text, toolCalls }: ModelStep): Part[] {
  const parts: Part[] = reasoning ? [{ type: "reasoning", text: reasoning }] : [];
  if (text !== "") parts.push({ type: "text", text });
  return parts.concat(toolCalls.map((call) => ({ type: "tool_call", ...call })));
}

function section(screen: Screen, title: string, remark = ""): string[] {
  return ["", screen.line([[title, "bold"], remark !== "" && [`  ${remark}`, "dim"]])];
}
