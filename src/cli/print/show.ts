import type { OpenedRun } from "../../analysis/options.ts";
import {
  rawExchange,
  runOutline,
  runReport,
  stepDetail,
  withLazyBlobs,
  withRun,
} from "../../services/runs.ts";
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
    const outline = runOutline(opened);
    if (json) {
      await printLines(jsonLines(runReport(opened, outline, { step, raw })));
    } else {
      const screen = new Screen();
      const linked = opened.options.linkedRuns?.() ?? [];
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
  const screen = new Screen();
  if (wantsRaw) return printLines(rawLines(screen, rawExchange(opened, n)));
  const lazy = withLazyBlobs(opened);
  const detail = stepDetail(lazy, n);
  await printLines(stepLines(screen, detail, detail.step.kind === "http" ? rawExchange(lazy, n) : null));
  if (opened.isInStore) await printLines(linkLines(store, { run: opened.tape.header.id, step: n }));
}
