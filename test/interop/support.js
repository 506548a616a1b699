import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { gunzipSync } from "node:zlib";
import { readContext } from "../../src/analysis/context.ts";
import { readOutline } from "../../src/analysis/outline.ts";
import { scanSteps } from "../../src/analysis/scanner.ts";
import { importRuns } from "../../src/interop/import.ts";
import { EXPORTERS, findFormat } from "../../src/interop/registry.ts";
import { withRun } from "../../src/services/runs.ts";
import { FolderRunStore } from "../../src/storage/folder-run-store.ts";
import { Store } from "../../src/storage/store.ts";
import { createProject, ROOT } from "../support/project.js";

export const FIXTURES = join(ROOT, "test/fixtures/formats");

export const fixture = (name) => join(FIXTURES, name);
export const readFixture = (name) => readFileSync(fixture(name), "utf8");
export const FIXTURE_NAMES = readdirSync(FIXTURES, { recursive: true }).filter((name) =>
  statSync(fixture(name)).isFile(),
);
export const recordsOf = (name) =>
  name.endsWith(".jsonl") ? fromLines(readFixture(name)) : [JSON.parse(readFixture(name))];
export const toLines = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join("");
export const fromLines = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Every file in the store's folder of runs, so that a leftover temporary file shows too. */
export function storedFiles({ store }) {
  const folder = join(store, "runs");
  return existsSync(folder) ? readdirSync(folder) : [];
}

export function storedText({ store }, id) {
  return gunzipSync(readFileSync(join(store, "runs", `${id}.retake`))).toString();
}

async function textOf(source, format) {
  let text = "";
  for await (const chunk of findFormat(EXPORTERS, format).write(source, {})) text += chunk;
  return text;
}

/** A store that takes bytes in this process, as the server's does. */
export function createImporter() {
  const project = createProject();
  const store = new Store({ dir: project.store });
  const warnings = [];
  const onWarning = (message) => warnings.push(message);
  const importBytes = (data, options) =>
    importRuns(store, { name: "input", data: Buffer.from(data) }, { onWarning, ...options });

  /** Takes a run out of the store, as the text of each export. That reads every part of its tape. */
  async function readBack(id) {
    const tape = store.open(id);
    const texts = {};
    for (const name of ["tape", "atif", "messages", "csv"]) {
      texts[name] = await textOf({ tape }, name);
    }
    tape.close();
    store.remove(id);
    return texts;
  }
  return { project, warnings, importBytes, readBack };
}

const readRun = (project, run, read) => withRun(new Store({ dir: project.store }), run, read);

/** What `show --json` gives, without starting a process. */
export function shown(project, run) {
  return readRun(project, run, ({ tape, options }) => {
    const { summary, notes } = readOutline(tape, options);
    return { ...summary, notes, steps: Array.from(scanSteps(tape, options), ({ view }) => view) };
  });
}

export function contextAt(project, run, step) {
  return readRun(project, run.id, ({ tape }) => readContext(tape, step).messages);
}

export function exportedText(project, run, format) {
  const store = new FolderRunStore(new Store({ dir: project.store }));
  return readRun(project, run, (source) => textOf({ ...source, store }, format));
}

/** The first run of a file, as `shown`. */
export async function importAndShow(project, path) {
  const { runs } = await importRuns(new Store({ dir: project.store }), { path: resolve(project.dir, path) });
  return shown(project, runs[0].header.id);
}

/** Each step in a line: its kind or tool, its parent, and its status unless that is `ok`. */
export function outline({ steps }) {
  return steps.map(({ kind, name, parent, status }) =>
    [name ?? kind, parent && `in ${parent}`, status !== "ok" && status].filter(Boolean).join(" "),
  );
}
