import { type OpenedRun, withBlobs } from "../../analysis/options.ts";
import { readMessages } from "../../analysis/traffic.ts";
import type { InputView } from "../../analysis/types.ts";
import { RetakeError } from "../../base/errors.ts";
import {
  rawExchange,
  runOutline,
  runReport,
  stepDetail,
  withLazyBlobs,
  withRun,
} from "../../services/runs.ts";
import type { Store } from "../../storage/store.ts";
import { LAUNCHER_KEY } from "../../tape/linked.ts";
import { jsonLines } from "./json.ts";
import { linkLines } from "./link.ts";
import { inputLines, outputLines } from "./request.ts";
import { blameLines, findingLines, headingLines, totalLines } from "./run-summary.ts";
import { printLines, Screen } from "./screen.ts";
import { rawLines, stepLines, trafficMessageLines } from "./step.ts";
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
    const outline = runOutline(opened);
    if (raw && step === undefined && !outline.summary.request) {
      throw new RetakeError("bad_usage", "--raw shows one step, since this run is no server's request", {
        hint: "Name it with --step N.",
      });
    }
    if (json) {
      await printLines(jsonLines(runReport(opened, outline, { step, raw })));
    } else {
      const screen = new Screen();
      const whole = (view: InputView | undefined) =>
        raw ? withBlobs(opened.tape, view, opened.options) : view;
      const linked = opened.options.linkedRuns?.() ?? [];
      await printLines([
        ...headingLines(screen, outline.summary),
        ...inputLines(screen, whole(outline.input), raw),
        "",
      ]);
      await printLines(timelineLines(screen, outline));
      await printLines([
        ...outputLines(screen, whole(outline.output), raw),
        ...findingLines(screen, outline.findings),
        ...blameLines(screen, opened.options.sidecar?.blame),
        ...totalLines(screen, outline),
        ...linked.map(({ id, process, parent }) =>
          screen.line([
            [parent?.key === LAUNCHER_KEY ? "Launched by " : "Started ", "dim"],
            `${id} ${process?.script ?? ""}`,
          ]),
        ),
        ...(opened.isInStore ? linkLines(store, { run: outline.summary.id }) : []),
      ]);
    }
    if (outline.damage) throw outline.damage;
  });
}

/** Every message of a step that has messages. For any other step, its HTTP exchange. */
function* rawStepLines(screen: Screen, opened: OpenedRun, n: number): Generator<string> {
  const { step } = stepDetail(withLazyBlobs(opened), n, { ownContextOnly: true });
  if (!("traffic" in step) && step.kind !== "process") return yield* rawLines(screen, rawExchange(opened, n));
  for (const message of readMessages(opened.tape, n)) {
    yield* trafficMessageLines(screen, withBlobs(opened.tape, message, opened.options), step.startMs);
  }
}

async function printStep(store: Store, opened: OpenedRun, n: number, wantsRaw: boolean): Promise<void> {
  const screen = new Screen();
  const lazy = withLazyBlobs(opened);
  if (wantsRaw) return printLines(rawStepLines(screen, opened, n));
  const detail = stepDetail(lazy, n);
  await printLines(stepLines(screen, detail, () => rawExchange(lazy, n)));
  if (opened.isInStore) await printLines(linkLines(store, { run: opened.tape.header.id, step: n }));
}
