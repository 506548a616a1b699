import { readChanges, readContext } from "../../analysis/context.ts";
import { derivedDecisions } from "../../analysis/decisions.ts";
import { type OpenedRun, withBlobs, withRun } from "../../analysis/options.ts";
import { explicitDecisions, readOutline } from "../../analysis/outline.ts";
import { isDamage, scanSteps } from "../../analysis/scanner.ts";
import { readRaw, readStep } from "../../analysis/step-detail.ts";
import type { Outline } from "../../analysis/types.ts";
import { RetakeError } from "../../base/errors.ts";
import { linkedRuns } from "../../storage/linked-runs.ts";
import type { Store } from "../../storage/store.ts";
import { jsonLines } from "./json.ts";
import { linkLines } from "./link.ts";
import { blameLines, findingLines, headingLines, totalLines } from "./run-summary.ts";
import { printLines, Screen } from "./screen.ts";
import { rawLines, stepLines } from "./step.ts";
import { timelineLines } from "./timeline.ts";

export interface ShowOptions {
  step?: number | undefined;
  raw?: boolean | undefined;
  json?: boolean | undefined;
}

/** `retake show`. A damaged tape is printed as far as it goes, and then its error is thrown. */
export function printRun(store: Store, run: string, { step, raw, json }: ShowOptions = {}): Promise<void> {
  return withRun(store, run, async (opened) => {
    if (step !== undefined && !json) return printStep(store, opened, step, raw ?? false);
    const outline = readOutline(opened.tape, opened.options);
    const linked = opened.isInStore ? linkedRuns(store, outline.summary.id) : [];
    const screen = new Screen();
    if (json) {
      const detail = step === undefined ? {} : stepFields(opened, step, raw ?? false);
      await printLines(
        jsonLines({ ...runFields(opened, outline), linkedRuns: linked.map(({ id }) => id), ...detail }),
      );
    } else {
      await printLines([...headingLines(screen, outline.summary), ""]);
      await printLines(timelineLines(screen, outline));
      await printLines([
        ...findingLines(screen, outline.findings),
        ...blameLines(screen, opened.options.sidecar?.blame),
        ...totalLines(screen, outline.summary),
        ...linked.map(({ id, process }) =>
          screen.line([["Started ", "dim"], `${id} ${process?.script ?? ""}`]),
        ),
        ...(opened.isInStore ? linkLines(store, { run: outline.summary.id }) : []),
      ]);
    }
    if (outline.damage) throw outline.damage;
  });
}

async function printStep(store: Store, opened: OpenedRun, n: number, wantsRaw: boolean): Promise<void> {
  const { tape } = opened;
  const screen = new Screen();
  const options = { ...opened.options, lazyBlobs: !wantsRaw };
  const step = readStep(tape, n, options);
  if (wantsRaw) return printLines(rawLines(screen, requireRaw({ ...opened, options }, n)));
  const detail = { step, context: readContext(tape, n, options), changes: readChanges(tape, n, options) };
  await printLines(stepLines(screen, detail, step.kind === "http" ? readRaw(tape, n, options) : null));
  if (opened.isInStore) await printLines(linkLines(store, { run: tape.header.id, step: n }));
}

/** Steps and decisions are generators, each a pass of its own, so that no payload outlives its printing. */
function runFields({ tape, options }: OpenedRun, { summary, rows, notes, findings }: Outline) {
  function* steps() {
    try {
      for (const { view } of scanSteps(tape, options)) yield view;
    } catch (error) {
      if (!isDamage(error)) throw error;
    }
  }
  function* decisions() {
    yield* withBlobs(tape, explicitDecisions(notes), options);
    if (rows.some(({ calls }) => calls?.length)) yield* derivedDecisions(tape, options);
  }
  const others = withBlobs(tape, notes, options).filter(({ type }) => type !== "decision");
  return {
    ...summary,
    steps: steps(),
    decisions: decisions(),
    notes: others,
    findings,
    blame: options.sidecar?.blame,
  };
}

function stepFields(opened: OpenedRun, n: number, wantsRaw: boolean) {
  const { tape, options } = opened;
  const { messages, tools, settings, partial } = readContext(tape, n, options);
  return {
    step: readStep(tape, n, options),
    messages,
    tools,
    settings,
    partial,
    changes: readChanges(tape, n, options),
    raw: wantsRaw ? requireRaw(opened, n) : undefined,
  };
}

function requireRaw({ tape, options }: OpenedRun, n: number) {
  const raw = readRaw(tape, n, options);
  if (raw) return raw;
  throw new RetakeError("bad_usage", `Step ${n} has no HTTP exchange to show`, {
    hint: "Tool steps and imported calls have none. Leave out --raw.",
  });
}
