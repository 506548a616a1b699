import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { describe, expect, test } from "vitest";
import { readOutline } from "../../src/analysis/outline.ts";
import { atifExporter } from "../../src/interop/atif/export.ts";
import { importRuns } from "../../src/interop/import.ts";
import { withRun } from "../../src/services/runs.ts";
import { Store } from "../../src/storage/store.ts";
import { hasShared, SHARED, sharedFiles } from "../support/shared.js";
import { createImporter, fromLines } from "./support.js";

const FOLDER = join(SHARED, "corpus/trajectories");
const FILES = sharedFiles("corpus/trajectories").map((path) => relative(FOLDER, path));

const read = (name) => readFileSync(join(FOLDER, name), "utf8");
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** The number before `unit` in what the corpus's own table says of a file. */
function stated(name, unit) {
  const table = readFileSync(join(SHARED, "corpus/SOURCES.md"), "utf8").split("\n");
  const row = table.find((line) => line.startsWith(`| ${name} |`));
  return Number(new RegExp(`(\\d+) ${unit}`).exec(row)[1]);
}

function callsIn(messages) {
  const replies = messages.filter(({ role }) => role === "assistant");
  return {
    modelCalls: replies.length,
    toolCalls: sum(replies.map(({ tool_calls }) => tool_calls?.length ?? 0)),
  };
}

/** What the runs of a file must hold, by its folder. Worked out apart from the importers. */
const EXPECTED = {
  "claude-code"(name) {
    const names = [name, ...FILES.filter((file) => file.startsWith(name.replace(".jsonl", "/")))];
    const lines = names.flatMap((each) => fromLines(read(each))).filter(({ type }) => type === "assistant");
    const usages = [...new Map(lines.map(({ message }) => [message.id, message.usage])).values()];
    const totals = {
      modelCalls: sum(names.map((each) => stated(each, "model calls"))),
      toolCalls: sum(names.map((each) => stated(each, "tool calls"))),
      inputTokens: sum(
        usages.map((u) => u.input_tokens + u.cache_read_input_tokens + u.cache_creation_input_tokens),
      ),
      outputTokens: sum(usages.map((u) => u.output_tokens)),
    };
    return [{ totals }];
  },
  codex(name) {
    const counts = fromLines(read(name)).map(({ payload }) => payload?.info?.total_token_usage);
    const total = counts.findLast((each) => each?.total_tokens > 0);
    const tokens = { inputTokens: total.input_tokens, outputTokens: total.output_tokens };
    return [{ totals: { toolCalls: stated(name, "tool calls"), ...tokens } }];
  },
  "mini-swe-agent"(name) {
    const { messages, info } = JSON.parse(read(name));
    const totals = {
      modelCalls: stated(name, "model calls"),
      inputTokens: sum(messages.map(({ extra }) => extra?.response.usage.prompt_tokens ?? 0)),
      costUsd: expect.closeTo(info.model_stats.instance_cost, 5),
    };
    return [{ totals, messageCount: messages.length }];
  },
  "swe-agent"(name) {
    const steps = stated(name, "steps");
    return [
      { totals: { modelCalls: steps, toolCalls: steps }, messageCount: stated(name, "history messages") },
    ];
  },
  "tau-bench": (name) =>
    JSON.parse(read(name)).map(({ traj, reward }) => ({
      totals: callsIn(traj),
      tags: [reward ? "passed" : "failed"],
    })),
  "openai-messages": (name) => [
    { totals: callsIn(JSON.parse(read(name))), messageCount: stated(name, "messages") },
  ],
  openhands(name) {
    const results = name.endsWith(".jsonl") ? fromLines(read(name)) : [{ history: JSON.parse(read(name)) }];
    return results.map(({ history }) => {
      const actions = history.filter(
        ({ source, action }) => source === "agent" && action && action !== "system",
      );
      const usages = actions.flatMap((action) => action.tool_call_metadata?.model_response.usage ?? []);
      const inputTokens = sum(usages.map((usage) => usage.prompt_tokens));
      return { totals: { modelCalls: actions.length, toolCalls: usages.length, inputTokens } };
    });
  },
  atif(name) {
    const steps = JSON.parse(read(name)).steps.filter(
      (step) => step.source === "agent" && !step.is_copied_context,
    );
    const inputTokens = sum(steps.map(({ metrics }) => metrics.prompt_tokens));
    return [{ totals: { modelCalls: steps.length, inputTokens } }];
  },
};

function outlineOf(store, id) {
  return withRun(store, id, ({ tape }) => {
    const { summary, rows } = readOutline(tape);
    const steps = rows.map(({ n, parent, kind, label, status, usage }) => ({
      n,
      parent,
      kind,
      label,
      status,
      usage,
    }));
    return { summary, essentials: { totals: summary.totals, status: summary.status, steps } };
  });
}

describe.skipIf(!hasShared)("a real trajectory has its stated calls, and keeps them through ATIF", () => {
  test.each(FILES)("%s", async (name) => {
    const { project, importBytes } = createImporter();
    const store = new Store({ dir: project.store });
    const ids = (await importRuns(store, { path: join(FOLDER, name) })).runs.map(({ header }) => header.id);
    const runs = await Promise.all(ids.map((id) => outlineOf(store, id)));
    expect(runs.map(({ summary }) => summary)).toMatchObject(EXPECTED[name.split(/[\\/]/)[0]](name));

    const text = await withRun(store, ids[0], (source) => [...atifExporter.write(source)].join(""));
    const [again] = (await importBytes(text)).runs;
    expect((await outlineOf(store, again.header.id)).essentials).toEqual(runs[0].essentials);
  });
});
