import type { Json } from "../../base/json.ts";
import { listIn } from "../../base/lists.ts";
import { requestIn, responseIn, type StoredResponse } from "../../tape/request-events.ts";
import type { Tape } from "../../tape/tape.ts";
import type { ViewOptions } from "../options.ts";
import { OutlineBuilder } from "../outline.ts";
import { shortLabel } from "../outline-row.ts";
import { bodyValue } from "../request.ts";
import { scanSteps } from "../scanner.ts";
import { kindOf } from "../step-kinds.ts";
import type { Difference, InputView, RunSummary, StepView } from "../types.ts";
import { digestOf } from "../values.ts";
import { type Fact, FactReader, noteFacts } from "./facts.ts";

export interface DiffInput {
  tape: Tape;
  options?: ViewOptions;
}

/** A fact with a digest in place of its value. The value is read again only if it has to be shown. */
export interface FactDigest extends Omit<Fact, "value"> {
  digest: string;
  value?: Json;
}

/** A step, the run's input, a decision, or a verdict that has no step. */
export interface Item {
  kind: Exclude<Difference["kind"], "ending">;
  /** `null` unless it is a step. */
  n: number | null;
  parent: number | null;
  /** The sort key: a step's number, or for any other item a fraction more than the number of the step before it. */
  order: number;
  label: string;
  /** Items pair up only where their names are equal. */
  name: string;
  digests: FactDigest[];
  /** The previous call of a model step's conversation. */
  previous: number | null;
  /** A digest of the first request of the item's conversation. Empty outside any conversation. */
  conversation: string;
  /** The item ran in parallel with another, or could have, so its position is not compared. */
  isParallel: boolean;
  /** The model call beside it that asked for this tool step. */
  asker?: Item | undefined;
  partner?: Item;
}

/** One run as digests, so that two long runs can be compared without holding either in memory. */
export interface Side {
  summary: RunSummary;
  ignoreFields: string[];
  /** `undefined` for a tape whose format lists no files. */
  outputFiles: string[] | undefined;
  response: StoredResponse | undefined;
  items: Item[];
  steps: Map<number, Item>;
  children: Map<number | null, Item[]>;
}

export function readSide({ tape, options }: DiffInput, ignoreFields: string[]): Side {
  const builder = new OutlineBuilder(tape, options);
  const reader = new FactReader(tape, ignoreFields);
  const steps = new Map<number, Item>();
  const markParallel = parallelMarker();
  const setups = new Map<string, FactDigest>();
  const knownStep = (n: number | null) => (n !== null && steps.has(n) ? n : null);

  /** Every call repeats its setup, so equal digests share one object. */
  function intern(fact: FactDigest, value: Json): FactDigest {
    if (fact.role !== "setup") return fact;
    const known = setups.get(fact.field);
    if (known?.digest === fact.digest) return known;
    setups.set(fact.field, Object.assign(fact, { value }));
    return fact;
  }

  for (const step of builder.scanner.steps()) {
    builder.add(step);
    const { view, call } = step;
    const { facts, askedBy } = reader.read(step);
    const { key, label } = kindOf(view).identity(view);
    const item: Item = {
      kind: view.kind,
      n: view.n,
      parent: knownStep(view.parent),
      order: view.n,
      label: shortLabel(label),
      name: key,
      digests: facts.map(({ value, ...fact }) => intern({ ...fact, digest: digestOf(value) }, value)),
      previous: call?.changes.previous ?? null,
      conversation: steps.get(call?.changes.previous ?? askedBy ?? 0)?.conversation ?? "",
      isParallel: false,
    };
    if (call?.changes.previous === null) item.conversation = conversationOf(item);
    // An imported agent may take its command from the text of the reply before it.
    const asker = steps.get(askedBy ?? (tape.header.origin && view.kind === "tool" ? view.n - 1 : 0));
    if (asker?.kind === "model" && asker.parent === item.parent) item.asker = asker;
    steps.set(view.n, item);

    markParallel(item, view, askedBy);
  }

  const { summary, input, output, notes } = builder.outline();
  const items = [...steps.values(), ...(input ? [inputItem(input)] : [])];
  for (const note of notes) {
    const { kind, label, facts } = noteFacts(note) ?? {};
    if (!kind || label === undefined || !facts) continue;
    items.push({
      kind,
      n: null,
      parent: knownStep(note.within),
      order: note.afterStep + 0.5,
      label,
      name: kind === "decision" ? kind : `${kind} ${label}`,
      digests: facts.map((fact) => ({ ...fact, digest: digestOf(fact.value) })),
      previous: null,
      conversation: "",
      isParallel: kind === "verdict" || (steps.get(note.afterStep)?.isParallel ?? false),
    });
  }
  items.sort((a, b) => a.order - b.order);

  const children = new Map<number | null, Item[]>();
  for (const item of items) {
    listIn(children, item.parent).push(item);
  }
  const outputFiles = tape.header.version === 1 ? undefined : builder.scanner.annotations.outputFiles;
  return {
    summary,
    ignoreFields,
    outputFiles,
    response: output && responseIn(output),
    items,
    steps,
    children,
  };
}

/** Fills in the values of the digests that will be shown, in a second pass that stops at the last of them. */
export function readValues({ tape }: DiffInput, side: Side, wanted: FactDigest[]): void {
  const missing = new Set(wanted.filter((fact) => fact.value === undefined));
  if (missing.size === 0) return;
  const reader = new FactReader(tape, side.ignoreFields);
  for (const step of scanSteps(tape, { lazyBlobs: true })) {
    const { facts } = reader.read(step);
    side.steps.get(step.view.n)?.digests.forEach((fact, index) => {
      if (missing.delete(fact)) fact.value = facts[index]?.value ?? null;
    });
    if (missing.size === 0) return;
  }
}

/** Steps are parallel where they overlap in time, or where one reply asked for them together. */
function parallelMarker(): (item: Item, view: StepView, askedBy: number | undefined) => void {
  const lastToEnd = new Map<number | null, { item: Item; endMs: number }>();
  const firstAskedBy = new Map<number | undefined, Item>();
  return (item, view, askedBy) => {
    const running = lastToEnd.get(item.parent);
    // A tool may start while the reply that asks for it is still streaming.
    const overlaps = running && view.startMs < running.endMs && running.item.n !== askedBy;
    const other = overlaps ? running.item : undefined;
    const askedWith = firstAskedBy.get(askedBy);
    for (const beside of [other, askedWith]) {
      if (beside) [beside.isParallel, item.isParallel] = [true, true];
    }
    if (askedBy !== undefined && !askedWith) firstAskedBy.set(askedBy, item);

    // An unread response ends only when the program does, so its duration is not counted as overlap.
    const isUnread = view.status === "ok" && "responseBytes" in view && view.firstChunkMs === null;
    const endMs = view.startMs + (isUnread ? 0 : (view.durationMs ?? 0));
    if (!running || endMs > running.endMs) lastToEnd.set(item.parent, { item, endMs });
  };
}

function conversationOf({ digests }: Item): string {
  return digestOf(digests.filter(({ role }) => role !== "output").map(({ digest }) => digest));
}

/** A request's headers are left out, as those of a step are. */
function inputItem({ kind, value }: InputView): Item {
  const request = requestIn({ kind, value });
  const fields = request
    ? { method: request.method, url: request.url, body: bodyValue(request.body) }
    : { value };
  return {
    kind: "input",
    n: null,
    parent: null,
    order: 0.25,
    label: kind,
    name: "input",
    digests: Object.entries(fields).map(([field, value]) => ({
      field,
      role: "input",
      value,
      digest: digestOf([kind, value]),
    })),
    previous: null,
    conversation: "",
    isParallel: false,
  };
}
