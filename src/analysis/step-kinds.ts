import { isRecord, type Json } from "../base/json.ts";
import { shellLine } from "../base/shell.ts";
import type { Part } from "../tape/messages.ts";
import type {
  CallStep,
  Direction,
  FileView,
  HttpStep,
  ModelStep,
  StepView,
  Traffic,
  Verdict,
} from "./types.ts";

/**
 * How each kind of step is labelled, searched, compared and detailed. A kind that `KINDS` does not list is treated
 * as a call, so a new kind needs no change here. The web app imports this file, so it must not import Node modules.
 */
export interface StepKind<View extends StepView> {
  /** The step's title, at full length. */
  label(view: View): string;
  /** What the step was given and what it produced, for one-line previews. */
  payloads(view: View): { input?: Json | undefined; output?: Json | undefined };
  /** The values that a search looks in. Callers add errors, prompts and `traffic`, which any step may have. */
  searched(view: View): { input: (Json | undefined)[]; output: (Json | undefined)[] };
  /** `key` must be equal for `diff` to pair two steps. Neither it nor `label` holds a host, which varies. */
  identity(view: View): { key: string; label: string };
  /** The fields that `diff` compares, apart from the status and the error. */
  compared(view: View, stored: StoredContent): ComparedField[];
  /** The parts of the step's detail, in order. */
  sections(view: View): Section[];
}

/** Content that is too large for a view, read from the tape on demand. Request fields to ignore are removed. */
export interface StoredContent {
  bodies(): { request: Json; response: Json };
  messages(direction: Direction): Json[];
  output(fd: number): string;
  fileDigest(path: string): string;
}

export interface ComparedField {
  field: string;
  value: Json;
  role: "input" | "output";
}

/** The CLI and the web app each have one renderer for each type. */
export type Section =
  | { type: "value"; title: string; value: Json; isResult?: true }
  | { type: "list"; title: string; values: Json[] }
  | { type: "verdicts"; verdicts: Verdict[] }
  | { type: "traffic"; traffic: Traffic }
  | { type: "files"; files: FileView[] }
  | { type: "reply"; parts: Part[]; finishReason: string | null }
  /** The HTTP request and response, which the renderer gets from `readRaw`. */
  | { type: "exchange" };

const call: StepKind<CallStep> = {
  label: ({ name }) => name,
  payloads: ({ args, result, yielded }) => ({
    input: args ?? undefined,
    output: isNothing(result) ? yielded?.at(-1) : result,
  }),
  searched: ({ name, args, result, yielded, files = [] }) => ({
    input: [name, args],
    output: [yielded, result, ...files.map(({ path }) => path)],
  }),
  identity: ({ kind, name }) => ({ key: `${kind} ${name}`, label: name }),
  compared: ({ args, verdicts, yielded, traffic, files, result }, stored) =>
    present<ComparedField>(
      input("args", args),
      traffic && input("messages sent", stored.messages("sent")),
      verdicts && output("verdicts", verdicts.map(verdictText).join("\n")),
      yielded && output("yielded", yielded),
      traffic && output("messages received", stored.messages("received")),
      files && changedFiles(files, stored),
      result !== undefined && output("result", result),
    ),
  sections: ({ args, verdicts, yielded, traffic, result, files }) =>
    present<Section>(
      { type: "value", title: "Arguments", value: args },
      verdicts && { type: "verdicts", verdicts },
      yielded && { type: "list", title: "Yielded", values: yielded },
      traffic && { type: "traffic", traffic },
      result !== undefined && { type: "value", title: "Result", value: result, isResult: true },
      files && { type: "files", files },
    ),
};

const websocket: StepKind<CallStep> = {
  ...call,
  payloads: ({ traffic }) => ({ output: traffic && `${traffic.sent} sent, ${traffic.received} received` }),
  identity: ({ kind, name }) => ({ key: kind, label: withoutOrigin(name) }),
  compared: (view, stored) => [
    input("url", withoutOrigin(view.name)),
    output("httpStatus", view.httpStatus ?? null),
    ...call.compared(view, stored),
  ],
  sections: ({ args, traffic, result }) =>
    present<Section>(
      { type: "value", title: "Opened with", value: args },
      traffic && { type: "traffic", traffic },
      result !== undefined && { type: "value", title: "Closed with", value: result },
    ),
};

const SHELL_WORD = /(?:'[^']*'|"[^"]*"|[^\s'";|&])+/g;

const command: StepKind<CallStep> = {
  ...call,
  payloads(view) {
    const exit = exitText(view);
    const written = view.written?.[0]?.text;
    return {
      input: afterName(view) || undefined,
      output: exit === "exit 0" ? written : present(exit, written).join(": "),
    };
  },
  searched: (view) => {
    const { input, output } = call.searched({ ...view, result: null });
    return { input: [commandLine(view), ...input], output };
  },
  compared(view, stored) {
    const { cwd, input: given } = isRecord(view.args) ? view.args : {};
    return present<ComparedField>(
      input("command", commandLine(view)),
      cwd !== undefined && input("folder", cwd),
      given !== undefined && input("input", given),
      view.traffic && input("messages sent", stored.messages("sent")),
      ...(view.written ?? []).map(({ fd }) => output(streamName(fd), stored.output(fd))),
      view.files && changedFiles(view.files, stored),
      output("exit", exitText(view) ?? null),
    );
  },
  sections(view) {
    const { cwd, input: given } = isRecord(view.args) ? view.args : {};
    const value = (title: string, shown: Json | undefined): Section | false =>
      shown !== undefined && { type: "value", title, value: shown };
    return present<Section>(
      value("Command", commandLine(view)),
      value("Folder", cwd),
      value("Input", given),
      view.traffic && { type: "traffic", traffic: view.traffic },
      ...(view.written ?? []).map(({ fd, text }) => value(streamName(fd), text)),
      value("Ended with", exitText(view)),
      view.files && { type: "files", files: view.files },
    );
  },
};

const db: StepKind<CallStep> = {
  ...call,
  payloads(view) {
    const { statement, params } = statementIn(view);
    const { rows, count } = rowsIn(view);
    const noun = count === 1 ? "row" : "rows";
    const counted = rows?.length
      ? `${count} ${noun}: ${JSON.stringify(rows.slice(0, 3))}`
      : `${count} ${noun}`;
    return {
      input: params ?? (afterTable(statement, view.name) || undefined),
      output: count === undefined ? (rows ? undefined : call.payloads(view).output) : counted,
    };
  },
  searched(view) {
    const { statement, params } = statementIn(view);
    return { input: [statement, params], output: [rowsIn(view).rows ?? view.result] };
  },
  compared(view) {
    const { statement, params = null } = statementIn(view);
    const { rows, count = null } = rowsIn(view);
    return present<ComparedField>(
      input("statement", statement),
      input("parameters", params),
      ...(rows ? [output("rows", rows), output("row count", count)] : []),
      !rows && view.result !== undefined && output("result", view.result),
    );
  },
  sections(view) {
    const { statement, params, driver, access } = statementIn(view);
    const { rows, count } = rowsIn(view);
    return present<Section>(
      { type: "value", title: `Statement (${driver}, ${access})`, value: statement },
      params !== undefined && { type: "value", title: "Parameters", value: params },
      !!rows?.length && { type: "value", title: `Rows (${rows.length})`, value: rows, isResult: true },
      rows?.length === 0 &&
        count !== undefined && {
          type: "value",
          title: access === "read" ? "Rows" : "Rows changed",
          value: count,
        },
      !rows &&
        view.result !== undefined && { type: "value", title: "Result", value: view.result, isResult: true },
    );
  },
};

const http: StepKind<HttpStep> = {
  label: ({ method, url }) => `${method} ${url}`,
  payloads: () => ({}),
  searched: ({ method, url }) => ({ input: [method, url], output: [] }),
  identity: ({ method, url }) => ({ key: `http ${method}`, label: `${method} ${withoutOrigin(url)}` }),
  compared({ url, httpStatus }, stored) {
    const { request, response } = stored.bodies();
    return [
      input("url", withoutOrigin(url)),
      input("body", request),
      output("httpStatus", httpStatus),
      output("response", response),
    ];
  },
  sections: () => [{ type: "exchange" }],
};

/** A model call's request is not in its view. It is compared and shown as part of its conversation. */
const model: StepKind<ModelStep> = {
  label: (view) => view.model ?? "",
  payloads: ({ text }) => ({ output: text }),
  searched: ({ text, reasoning, toolCalls }) => ({
    input: [],
    output: [text, reasoning, ...toolCalls.map((asked) => ({ ...asked }))],
  }),
  identity: (view) => ({ key: "model", label: view.model ?? "" }),
  compared: ({ text, toolCalls, reasoning = "", finishReason }) =>
    present<ComparedField>(
      output("text", text),
      output(
        "toolCalls",
        toolCalls.map(({ name, args }) => ({ name, args })),
      ),
      output("reasoning", reasoning),
      (finishReason === "length" || finishReason === "content_filter") &&
        output("finishReason", finishReason),
    ),
  sections: (view) => [
    { type: "reply", parts: replyParts(view), finishReason: view.finishReason },
    ...(view.otherChoices ?? []).map(
      ({ text, toolCalls }, index): Section => ({
        type: "value",
        title: `Choice ${index + 2}`,
        value: toolCalls.length > 0 ? { text, toolCalls: toolCalls.map((asked) => ({ ...asked })) } : text,
        isResult: true,
      }),
    ),
  ],
};

const KINDS = new Map<string, StepKind<StepView>>(
  Object.entries({ model, http, websocket, process: command, db }),
);

/** The table's entry for this step. Pass it only steps of the same kind. */
export function kindOf({ kind }: Pick<StepView, "kind">): StepKind<StepView> {
  return KINDS.get(kind) ?? call;
}

export function labelOf(view: StepView): string {
  return kindOf(view).label(view);
}

export function sectionsOf(view: StepView): Section[] {
  return kindOf(view).sections(view);
}

export function replyParts({ reasoning, text, toolCalls }: ModelStep): Part[] {
  const words = present<Part>(
    !!reasoning && { type: "reasoning", text: reasoning },
    text !== "" && { type: "text", text },
  );
  return words.concat(toolCalls.map((asked) => ({ type: "tool_call", ...asked })));
}

export function verdictText({ hook, action, reason }: Verdict): string {
  return `${hook}: ${action}${reason ? ` (${reason})` : ""}`;
}

export function input(field: string, value: Json): ComparedField {
  return { field, value, role: "input" };
}

export function output(field: string, value: Json): ComparedField {
  return { field, value, role: "output" };
}

function changedFiles(files: FileView[], stored: StoredContent): ComparedField {
  return output(
    "files",
    files.map(({ path, change }) => `${change} ${path} ${stored.fileDigest(path)}`.trimEnd()).sort(),
  );
}

/** What a statement has after the last word of its step's name. */
function afterTable(statement: string, name: string): string {
  const word = name.slice(name.lastIndexOf(" ") + 1).toLowerCase();
  const words = statement.trim().split(/\s+/);
  const at = words.findIndex((one) => one.toLowerCase().replace(/^.*\.|["`;]|\(.*/g, "") === word);
  return words.slice(at + 1).join(" ");
}

function statementIn({ name, args }: CallStep) {
  const { statement, params, driver, access } = isRecord(args) ? args : {};
  return { statement: typeof statement === "string" ? statement : name, params, driver, access };
}

/** `count` is the number of rows that were given, or else changed. PostgreSQL has that at the end of its tag. */
function rowsIn({ result }: CallStep): { rows?: Json[]; count?: number | undefined } {
  if (!isRecord(result) || !Array.isArray(result.rows)) return {};
  const { rows, command, rowCount } = result;
  const changed = typeof command === "string" ? (rowCount ?? /\d+$/.exec(command)?.[0]) : (rowCount ?? 0);
  return { rows, count: rows.length || (changed === undefined ? undefined : Number(changed)) };
}

function commandLine({ name, args }: CallStep): string {
  const given = isRecord(args) ? args.command : undefined;
  if (Array.isArray(given)) return shellLine(given.map(String));
  return typeof given === "string" ? given : name;
}

/** What a command line has besides the step's name, which holds only the file names of its first words. */
function afterName(view: CallStep): string {
  const line = commandLine(view);
  const name = view.name.split(" ");
  const words = [...line.matchAll(SHELL_WORD)].slice(0, name.length);
  const fileNames = words.map(([word]) => word.replace(/^.*\/|['"]/gs, ""));
  const last = words.at(-1);
  return last && fileNames.join(" ") === view.name ? line.slice(last.index + last[0].length).trim() : line;
}

function exitText({ result }: CallStep): string | undefined {
  if (!isRecord(result)) return undefined;
  const exit = result.signal ? `signal ${result.signal}` : `exit ${result.code}`;
  return result.error ? `${exit} (${result.error})` : exit;
}

function streamName(fd: number): string {
  return ["stdin", "stdout", "stderr"][fd] ?? `descriptor ${fd}`;
}

function withoutOrigin(url: string): string {
  return url.replace(/^[a-z][a-z\d+.-]*:\/\/[^/?]*/i, "");
}

/** True for a result that is absent, empty, or the encoding of `undefined`. */
function isNothing(value: Json | undefined): boolean {
  return value === undefined || value === "" || (isRecord(value) && value.$retake === "undefined");
}

function present<Item>(...items: (Item | false | undefined)[]): Item[] {
  return items.filter((item): item is Item => Boolean(item));
}
