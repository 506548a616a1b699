import { shortLabel } from "../../analysis/outline-row.ts";
import { labelOf, type Section, sectionsOf } from "../../analysis/step-kinds.ts";
import type {
  ContextChanges,
  RawBody,
  RawExchange,
  StepView,
  Traffic,
  TrafficMessage,
} from "../../analysis/types.ts";
import { asText, messageText, preview } from "../../analysis/values.ts";
import { bytes, count, duration, plural } from "../../base/format.ts";
import type { StepDetail } from "../../services/runs.ts";
import type { HeaderList } from "../../tape/events.ts";
import { messageLines, partLines, valueText } from "./messages.ts";
import type { Screen, Span } from "./screen.ts";
import { figuresOf, fileSpans, KIND_COLOURS, verdictSpans } from "./timeline.ts";
import { changeLines } from "./value-change.ts";

const STATUS_COLOURS = {
  ok: "green",
  error: "red",
  aborted: "yellow",
  open: "yellow",
  unknown: "dim",
} as const;

/** The context is printed first, so that the step itself stays visible at the bottom of the terminal. */
export function* stepLines(
  screen: Screen,
  detail: StepDetail,
  readRaw: () => RawExchange,
): Generator<string> {
  const { step, context, changes } = detail;
  yield titleLine(screen, step);
  if (context.step !== null) yield* contextLines(screen, detail);
  if (changes && changes.previous !== null) yield* changesLines(screen, changes);
  for (const part of sectionsOf(step)) yield* sectionLines(screen, part, step, readRaw);
  if (step.error) {
    yield* heading(screen, "Error");
    yield* screen.block(["  "], [`${step.error.name}: ${step.error.message}`, "red"]);
  }
}

function* sectionLines(
  screen: Screen,
  section: Section,
  step: StepView,
  readRaw: () => RawExchange,
): Generator<string> {
  switch (section.type) {
    case "value":
      yield* heading(screen, section.title);
      yield* screen.block(["  "], valueText(section.value) || (section.isResult ? ["(nothing)", "dim"] : ""));
      break;
    case "list":
      yield* heading(screen, section.title);
      for (const value of section.values) yield* screen.block(["  "], valueText(value));
      break;
    case "verdicts":
      yield* heading(screen, "Hooks");
      for (const verdict of section.verdicts) yield screen.line(["  ", ...verdictSpans(verdict, "it")]);
      break;
    case "traffic":
      yield* trafficLines(screen, section.traffic, step.startMs);
      break;
    case "files":
      yield* heading(screen, "Files");
      for (const file of section.files) yield screen.line(["  ", ...fileSpans(file)]);
      break;
    case "reply":
      yield* heading(screen, "Reply", section.finishReason ? `finish reason: ${section.finishReason}` : "");
      for (const part of section.parts) yield* partLines(screen, part, "  ");
      break;
    case "exchange":
      yield* rawLines(screen, readRaw());
      break;
  }
}

function* trafficLines(
  screen: Screen,
  { sent, received, messages }: Traffic,
  startMs: number,
): Generator<string> {
  yield* heading(screen, "Messages", `${count(sent)} sent, ${count(received)} received`);
  for (const [index, message] of messages.entries()) {
    const omitted = message.number - (messages[index - 1]?.number ?? 0) - 1;
    if (omitted > 0)
      yield screen.line([[`  … ${plural(omitted, "message")} not shown; --raw prints all`, "dim"]]);
    yield* trafficMessageLines(screen, message, startMs);
  }
}

/** `startMs` is the start of the step, from which the message's time is counted. */
export function trafficMessageLines(
  screen: Screen,
  message: TrafficMessage,
  startMs: number,
): Iterable<string> {
  const { direction, atMs, text, base64, value, truncated, end } = message;
  const lead: Span[] = [
    [`  ${`+${duration(atMs - startMs)}`.padStart(8)} `, "dim"],
    direction === "sent" ? ["→ ", "green"] : ["← ", "cyan"],
  ];
  if (base64 !== undefined) return screen.block(lead, [`(${bytes(message.bytes)} of binary data)`, "dim"]);
  const content = text ?? asText(value);
  if (end) return screen.block(lead, [`close ${content}`, "dim"]);
  return screen.block(lead, truncated ? `${content}… (${bytes(message.bytes)} in all)` : content);
}

export function* rawLines(screen: Screen, { request, response }: RawExchange): Generator<string> {
  yield* heading(screen, "Request");
  yield* screen.block(["  "], `${request.method} ${request.url}`);
  yield* exchangeHalf(screen, request);
  if (!response) return;
  yield* heading(screen, "Response", plural(response.chunks, "chunk"));
  yield screen.line([`  ${response.status}`]);
  yield* exchangeHalf(screen, response);
  if (response.trailers) yield* [...heading(screen, "Trailers"), ...headerLines(screen, response.trailers)];
}

function* headerLines(screen: Screen, headers: HeaderList): Generator<string> {
  for (const [name, value] of headers) yield* screen.block(["  "], [`${name}: ${value}`, "dim"]);
}

function* exchangeHalf(screen: Screen, { headers, body }: { headers: HeaderList; body: RawBody | null }) {
  yield* headerLines(screen, headers);
  if (!body) return;
  const text =
    "text" in body ? body.text : `(${bytes(Buffer.byteLength(body.base64, "base64"))} of binary data)`;
  yield "";
  yield* screen.block(["  "], text);
  if (body.omittedBytes) yield screen.line([[`  … and ${bytes(body.omittedBytes)} more`, "dim"]]);
}

function titleLine(screen: Screen, step: StepView): string {
  const remarks = [
    step.parent !== null && `inside step ${step.parent}`,
    step.inferred && "inferred from the model calls around it",
    step.injected && (step.kind === "db" ? "not sent: the fork gave its answer" : "injected by the fork"),
    step.kind === "model" && step.patched && "patched by the fork",
  ].filter(Boolean);
  const spans: Span[] = [
    [`Step ${step.n}  `, "bold"],
    [`${step.kind} `, KIND_COLOURS[step.kind] ?? "blue"],
    labelOf(step) === step.kind ? " " : `${shortLabel(labelOf(step))}  `,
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
  yield* heading(screen, "Context", plural(messages.length, "message") + source);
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
  yield* heading(screen, `Changed since step ${previous}`, lines.length === 0 ? "nothing" : "");
  yield* lines;
}

function heading(screen: Screen, title: string, remark = ""): string[] {
  return ["", screen.line([[title, "bold"], remark !== "" && [`  ${remark}`, "dim"]])];
}
