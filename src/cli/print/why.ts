import type { DecisionView, DerivedDecision } from "../../analysis/types.ts";
import { asText, preview } from "../../analysis/values.ts";
import { type Reason, reasonsOf } from "../../analysis/why.ts";
import { reasonsReport, runOutline, withLazyBlobs, withRun } from "../../services/runs.ts";
import type { Store } from "../../storage/store.ts";
import { jsonLines } from "./json.ts";
import { linkLines } from "./link.ts";
import { valueText } from "./messages.ts";
import { headingLines } from "./run-summary.ts";
import { parts, printLines, Screen, type Span } from "./screen.ts";
import { noteSpans, verdictSpans } from "./timeline.ts";

/** How much of each text is quoted for a whole run. With `--step`, texts are quoted in full. */
const QUOTE_LENGTH = 400;

const NO_OUTCOME: Record<DerivedDecision["status"], string> = {
  ok: "nothing was returned",
  unknown: "nothing was returned",
  error: "it did not run",
  aborted: "it was aborted",
  open: "it started but did not end",
  skipped: "it did not run",
  terminated: "it did not run",
  unanswered: "no result was recorded",
};

/** `retake why`. A damaged tape is printed as far as it goes, and then its error is thrown. */
export function printWhy(
  store: Store,
  run: string,
  { step, json }: { step?: number | undefined; json?: boolean | undefined } = {},
): Promise<void> {
  return withRun(store, run, async (opened) => {
    const outline = runOutline(opened, step);
    if (json) {
      await printLines(jsonLines(reasonsReport(opened, outline, step)));
    } else {
      const screen = new Screen();
      await printLines(headingLines(screen, outline.summary));
      await printLines(reasonLines(screen, reasonsOf(withLazyBlobs(opened), outline, step), step));
      if (opened.isInStore) await printLines(linkLines(store, { run: outline.summary.id, step }));
    }
    if (outline.damage) throw outline.damage;
  });
}

function* reasonLines(
  screen: Screen,
  reasons: Iterable<Reason>,
  step: number | undefined,
): Generator<string> {
  const quote = step === undefined ? (value: unknown) => preview(asText(value), QUOTE_LENGTH) : valueText;
  let last: Reason | undefined;
  for (const reason of reasons) {
    if (reason.type === "decision" || !last || last.type === "decision") yield "";
    if (reason.type === "decision") {
      const isSameTurn =
        reason.derived && last?.type === "decision" && last.derived && last.step === reason.step;
      yield* decisionLines(screen, reason, quote, isSameTurn);
    } else {
      const at = reason.type === "verdict" && reason.step !== null ? `step ${reason.step}` : placeOf(reason);
      yield screen.line(noteSpans(reason), at);
    }
    last = reason;
  }
  if (last) return;
  const subject = step === undefined ? "This run has" : `Step ${step} has`;
  yield "";
  yield* screen.block(
    [],
    `${subject} no decisions: no model chose a tool, no hook gave a verdict, and decide() was not called.`,
  );
}

function* decisionLines(
  screen: Screen,
  decision: DecisionView,
  quote: (value: unknown) => string,
  isSameTurn: boolean,
): Generator<string> {
  const field = (name: string, text: Exclude<Span, false>) =>
    screen.block([[`  ${name.padEnd(9)}`, "dim"]], text);
  const { options, chosen, rationale, outcome } = decision;
  // An imported run may not list the tools on offer.
  const isUnlisted = !decision.choseListedOption && (!decision.derived || options.length > 0);
  yield screen.line(
    [
      decision.derived
        ? `Step ${decision.step}: the model ${isSameTurn ? "also " : ""}chose `
        : "The program chose ",
      [chosen, "bold"],
      isUnlisted && [" (not among the options)", "yellow"],
    ],
    decision.derived ? "derived" : placeOf(decision),
  );
  if (!isSameTurn) {
    yield* field("options", options.length > 0 ? quote(options.join(", ")) : ["none recorded", "dim"]);
    yield* field("because", rationale === "" ? ["no reason was given", "dim"] : quote(rationale));
  }
  if (!decision.derived) {
    const meta = decision.metaText ?? decision.meta;
    if (meta !== null && asText(meta) !== "{}") yield* field("meta", quote(meta));
    yield* field("outcome", outcome === null ? ["none was set", "dim"] : quote(outcome));
    return;
  }

  const { args, verdicts, status, toolStep } = decision;
  yield* field("with", quote(args));
  for (const verdict of verdicts) {
    const spans = verdictSpans(verdict, "it").flatMap((span) => (span === false ? [] : [parts(span)]));
    yield* field("hook", [spans.map(([text]) => text).join(""), spans[0]?.[1] ?? "dim"]);
  }
  const where = toolStep === null ? "" : `step ${toolStep}: `;
  const text = where + (outcome ? quote(outcome) : NO_OUTCOME[status]);
  yield* field("outcome", status === "error" ? [text, "red"] : text);
}

function placeOf({ within, afterStep }: { within: number | null; afterStep: number }): string {
  if (within !== null) return `inside step ${within}`;
  return afterStep === 0 ? "at the start" : `after step ${afterStep}`;
}
