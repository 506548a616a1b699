import { createHash } from "node:crypto";
import type { ViewOptions } from "../../analysis/options.ts";
import { blameIn, lookUpStep, readPagedOutline } from "../../analysis/paged-outline.ts";
import { type ScannedCall, scanSteps } from "../../analysis/scanner.ts";
import { readRaw } from "../../analysis/step-detail.ts";
import { lastingDigestOf } from "../../analysis/values.ts";
import type { Tape } from "../../tape/tape.ts";
import type { Exporter } from "../format.ts";
import type { ExportedStep } from "./contents.ts";
import { readWebFile } from "./web-files.ts";

export const htmlExporter: Exporter = {
  name: "html",
  extension: ".html",
  write: ({ tape, options = {} }) => htmlPage(tape, options),
};

/** The web app and one run as a self-contained file. Its content security policy forbids all network access. */
export function* htmlPage(tape: Tape, options: ViewOptions): Generator<string> {
  const style = readWebFile("app.css").text;
  // `</script` and `<!--` would break the element. They occur only in strings and regular expressions, where an
  // escape is equivalent.
  const script = readWebFile("app.js").text.replace(/<(?=\/script|!--)/gi, "\\x3C");
  const policy = `default-src 'none'; script-src ${hashSource(script)}; style-src ${hashSource(style)}; img-src data:; base-uri 'none'; form-action 'none'`;

  yield `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Retake</title>
<style>${style}</style>
</head>
<body>
<div id="app"></div>
<noscript>This page needs JavaScript to show its run.</noscript>
`;
  for (const [id, value] of contentsOf(tape, { ...options, lazyBlobs: true })) {
    const json = JSON.stringify(value).replaceAll("<", "\\u003c");
    yield `<script type="application/json" id="${id}">${json}</script>\n`;
  }
  yield `<script type="module">${script}</script>\n</body>\n</html>\n`;
}

function* contentsOf(tape: Tape, options: ViewOptions): Generator<[id: string, value: unknown]> {
  const outline = readPagedOutline(tape, options);
  yield ["head", { ...outline.head, blame: blameIn(options.sidecar) }];
  for (const index of outline.head.pages.keys()) yield [`page-${index}`, outline.page(index)?.steps];

  const toolLists = new Set<string>();
  for (const { view, call } of scanSteps(tape, options)) {
    const [start] = tape.eventsOfStep(view.n);
    const raw = readRaw(tape, view.n, options);
    const step: ExportedStep = {
      step: view,
      ...(lookUpStep(outline, view.n)?.remarks ?? { notes: [], findings: [] }),
      call: call && callOf(call),
      raw: raw && {
        ...raw,
        request: { ...raw.request, body: start && "streamed" in start ? raw.request.body : null },
        original: raw.original && { ...raw.original, body: null },
      },
      ...(start?.type === "step.start" &&
        start.kind === "http" && { body: start.body, sentBody: start.sent?.body }),
    };
    yield [`step-${view.n}`, step];
    if (step.call && !toolLists.has(step.call.tools)) yield [`tools-${step.call.tools}`, call?.tools];
    if (step.call) toolLists.add(step.call.tools);
  }

  for (const event of tape.events()) {
    if (event.type === "blob" && /^[0-9a-f]+$/.test(event.hash)) yield [`blob-${event.hash}`, event.data];
  }
}

function callOf({ changes, tools, request: { settings, link } }: ScannedCall): ExportedStep["call"] {
  return {
    changes,
    tools: lastingDigestOf(tools),
    settings,
    partial: link?.after !== undefined && changes.previous === null,
  };
}

function hashSource(text: string): string {
  return `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
}
