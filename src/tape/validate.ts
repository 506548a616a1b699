import { isRunId } from "../base/ids.ts";
import { isRecord } from "../base/json.ts";
import type { TapeEvent } from "./events.ts";
import { isInnerPath } from "./files.ts";

/** The shape of each line, checked by hand because the preload reads tapes and loads no schema library. */

type Check = (value: unknown) => boolean;
type Shape = Record<string, Check>;

const text: Check = (value) => typeof value === "string";
const number: Check = (value) => typeof value === "number";
const boolean: Check = (value) => typeof value === "boolean";
const count: Check = (value) => Number.isSafeInteger(value) && (value as number) >= 0;
const present: Check = (value) => value !== undefined;
const optional = (check: Check): Check => either((value) => value === undefined, check);
const nullable = (check: Check): Check => either((value) => value === null, check);

function either(...checks: Check[]): Check {
  return (value) => checks.some((check) => check(value));
}

function oneOf(...options: string[]): Check {
  return (value) => options.includes(value as string);
}

function listOf(check: Check): Check {
  return (value) => Array.isArray(value) && value.every(check);
}

function pairOf(check: Check): Check {
  return (value) => Array.isArray(value) && value.length === 2 && value.every(check);
}

function object(shape: Shape): Check {
  return (value) => isRecord(value) && badField(value, shape) === undefined;
}

function badField(value: Record<string, unknown>, shape: Shape): string | undefined {
  for (const field in shape) {
    if (!shape[field]?.(value[field])) return field;
  }
  return undefined;
}

const runId: Check = (value) => typeof value === "string" && isRunId(value);
const headers = listOf(pairOf(text));
const bytes: Shape = { text: optional(text), base64: optional(text), held: optional(count) };
const deltaBody = object({ base: count, delta: listOf(either(text, pairOf(count))) });
const wholeBody = either(object({ text }), object({ base64: text }));
const body: Check = (value) => (isRecord(value) && "delta" in value ? deltaBody : wholeBody)(value);

const fileHash: Check = (value) => typeof value === "string" && /^[0-9a-f]{64}$/.test(value);
const fileVersion = optional(
  either(
    object({ type: oneOf("file"), mode: count, hash: optional(fileHash) }),
    object({ type: oneOf("symlink"), target: text }),
    object({ type: oneOf("folder") }),
  ),
);
const fileChanges = listOf(
  object({
    path: isInnerPath,
    change: oneOf("added", "changed", "removed"),
    before: fileVersion,
    after: fileVersion,
  }),
);

const HEADER: Shape = {
  rules: object({ match: count, clock: count }),
  id: runId,
  name: nullable(text),
  tags: listOf(text),
  createdAt: (value) => typeof value === "string" && !Number.isNaN(Date.parse(value)),
  command: nullable(listOf(text)),
  process: optional(
    object({
      entry: text,
      script: nullable(text),
      folders: optional(listOf(text)),
      timeZone: nullable(text),
      pid: count,
    }),
  ),
  parent: optional(object({ run: runId, key: text })),
  forkedFrom: optional(object({ run: runId, step: count })),
  startup: optional(listOf(runId)),
  patches: optional(object({ model: optional(text), system: optional(text) })),
  ignoreFields: optional(listOf(text)),
  origin: optional(object({ format: text, lacks: listOf(text) })),
};

const call: Shape = {
  name: text,
  args: present,
  callId: optional(text),
  inferred: optional(object({ askedBy: count, ranMs: number })),
};
const START_BY_KIND: Record<string, Shape> = {
  http: {
    method: text,
    url: text,
    headers: optional(headers),
    body: optional(body),
    sent: optional(object({ url: text, body })),
  },
  model: { body, continues: optional(count) },
};

const EVENTS: Record<TapeEvent["type"], Shape> = {
  "step.start": { n: count, parent: optional(count), kind: text },
  "step.response": {
    n: count,
    status: count,
    headers,
    interim: optional(listOf(object({ status: count, statusText: text, headers }))),
  },
  "step.send": { n: count, tool: optional(count), ...bytes },
  "step.receive": { n: count, coding: optional(text), fd: optional(count), tool: optional(count), ...bytes },
  "step.iterator": { n: count, async: boolean },
  "step.end": {
    n: count,
    outcome: oneOf("ok", "error", "aborted", "cancelled", "unknown"),
    reply: optional(object({ parts: listOf(object({ type: text })), usage: nullable(isRecord) })),
    costUsd: optional(number),
    trailers: optional(headers),
    encoded: optional(listOf(text)),
  },
  blob: { hash: text, data: text },
  reads: { site: text, values: Array.isArray },
  revealed: { number: count, value: present },
  wake: { source: text, key: text },
  stdin: { ...bytes, mode: optional(text), shown: optional(count) },
  stdout: bytes,
  terminal: {
    stdinIsTty: boolean,
    stdoutIsTty: boolean,
    columns: optional(count),
    rows: optional(count),
    variables: optional(isRecord),
  },
  secrets: { names: listOf(text), jwts: optional(isRecord), publicKeys: optional(isRecord) },
  credential: { site: text, value: present },
  uncaptured: { what: text, target: text },
  gap: { reason: text },
  files: {
    step: optional(count),
    inner: optional(count),
    changes: fileChanges,
    restored: optional(fileChanges),
  },
  "files.pending": {
    paths: optional(listOf(object({ path: isInnerPath, before: fileVersion }))),
    command: optional(object({ step: optional(count) })),
  },
  "file.content": { joins: optional(listOf(fileHash)), hash: fileHash, ...bytes },
  "files.undone": { changes: fileChanges },
  "files.output": { files: listOf(object({ path: isInnerPath, existed: boolean, after: fileVersion })) },
  "run.input": { kind: text, value: present },
  "run.output": { kind: text, value: present },
  "run.end": { status: oneOf("completed", "failed", "interrupted") },
  hook: { hook: text, call: object({ id: text, name: text }), action: text, reason: optional(text) },
  decision: { id: text, timestamp: text, options: listOf(text), chosen: text, rationale: text, meta: text },
  "decision.outcome": { id: text, outcome: text },
  envelope: { envelope: object({ timestamp_ms: present, event: object({ kind: text }) }) },
  accounted: { tools: listOf(text), via: text, reason: text },
  notice: { name: text, detail: optional(isRecord) },
  labels: {
    session: optional(text),
    user: optional(text),
    tags: optional(listOf(text)),
    metadata: optional(isRecord),
    scores: optional(listOf(isRecord)),
  },
};

export function isKnownType(type: string): type is TapeEvent["type"] {
  return Object.hasOwn(EVENTS, type);
}

/** The name of the first field that is missing or of the wrong type. */
export function badHeaderField(header: Record<string, unknown>): string | undefined {
  return badField(header, HEADER);
}

export function badEventField(type: TapeEvent["type"], event: Record<string, unknown>): string | undefined {
  if (!number(event.t)) return "t";
  const bad = badField(event, EVENTS[type]);
  if (bad !== undefined || type !== "step.start") return bad;
  const kind = String(event.kind);
  return badField(event, (Object.hasOwn(START_BY_KIND, kind) && START_BY_KIND[kind]) || call);
}
