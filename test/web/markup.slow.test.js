import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { modelStep, storeRun, textMessage, toolStep } from "../support/made-up-runs.js";
import { createProject } from "../support/project.js";
import { serve } from "../support/server.js";
import { serveUi } from "../support/ui.js";
import { eventually, hasBrowser, useBrowser } from "./page.js";

/** A run with markup in every field that can hold text. `field(name)` is that field's markup. */
function markedUpRun(field, remote) {
  const markdown = `![picture](${remote}/a.png) [link](javascript:alert(1)) &lt;b&gt;\n\n\`\`\`html\n${field("code")}\n\`\`\``;
  const call = {
    type: "tool_call",
    id: field("call-id"),
    name: field("tool"),
    args: { [field("key")]: field("argument") },
  };
  const messages = [
    textMessage("system", field("system")),
    {
      role: "user",
      parts: [
        { type: "text", text: `${field("user")}\n\n${markdown}` },
        { type: "media", mediaType: field("media-type"), url: `${remote}/b.png` },
      ],
    },
    {
      role: "user",
      parts: [
        { type: "media", mediaType: "image/png", url: `${remote}/c.png` },
        { type: "other", label: field("label"), value: field("other") },
      ],
    },
  ];
  const header = {
    name: field("name"),
    tags: [field("tag")],
    command: [field("command")],
    gitCommit: field("commit"),
    origin: { format: field("format"), lacks: [field("lacks")] },
  };
  const events = [
    ...modelStep(1, {
      model: field("model"),
      messages,
      tools: [{ name: field("tool"), description: field("description") }],
      reply: [{ type: "reasoning", text: field("reasoning") }, { type: "text", text: field("reply") }, call],
    }),
    { type: "hook", hook: field("hook"), call, action: "continue", reason: field("reason") },
    ...toolStep(2, { name: call.name, args: call.args, callId: call.id, result: field("result") }),
    {
      type: "decision",
      id: "d1",
      timestamp: "1",
      options: [field("option")],
      chosen: field("chosen"),
      rationale: field("rationale"),
      meta: JSON.stringify({ note: field("meta") }),
    },
    { type: "decision.outcome", id: "d1", outcome: field("outcome") },
    { type: "notice", name: field("notice"), detail: { why: field("notice-detail") } },
    ...toolStep(3, { name: "failing", error: { name: field("error-name"), message: field("error") } }),
    {
      type: "step.start",
      t: 400,
      n: 4,
      kind: "http",
      method: "POST",
      url: `${remote}/${field("url")}`,
      headers: [["x-note", field("header")]],
      body: { text: field("request") },
    },
    { type: "step.response", n: 4, status: 200, headers: [["content-type", "text/html"]] },
    { type: "step.receive", n: 4, text: field("response") },
    { type: "step.end", n: 4, outcome: "ok" },
    { type: "stdout", text: field("stdout") },
    { type: "gap", reason: field("gap") },
    { type: "uncaptured", what: "socket", target: field("target") },
  ];
  return { header, events };
}

describe.skipIf(!hasBrowser)("recorded markup", () => {
  const openPage = useBrowser();

  test("stays text in every field, on every page and in the export, and fetches nothing", async () => {
    const remote = await serve(() => ({}));
    const fields = new Set();
    const field = (name) => {
      fields.add(name);
      return `</script><!--<i class=planted>${name}</i><img src=${remote.url} onerror=alert(1)><script>alert(1)</script>`;
    };
    const project = createProject();
    const { header, events } = markedUpRun(field, remote.url);
    const probes = [{ step: 2, trials: 4, passes: 3, interval: [0.3, 0.95] }];
    const blame = { step: 2, check: field("check"), message: field("blame"), probes };
    storeRun(project.store, { ...header, id: "marked" }, events).updateSidecar("marked", { blame });
    storeRun(
      project.store,
      { id: "plain" },
      modelStep(1, { messages: [textMessage("user", "Hello")], reply: "Hi" }),
    );
    const ui = await serveUi(project);
    await project.retake(["export", "marked", "--format", "html", "-o", "marked.html"]);

    async function textAt(page, address, ready) {
      await page.evaluate((url) => {
        history.pushState(null, "", url);
        dispatchEvent(new PopStateEvent("popstate"));
      }, address);
      await eventually(() => page.locator(ready).count()).toBeGreaterThan(0);
      const live =
        '.planted, #app :is(script, img, iframe), a:not([href^="/"], [href^="#"], [href^="http://127.0.0.1"])';
      expect(await page.locator(live).count(), address).toBe(0);
      return page.locator("#app").textContent();
    }

    for (const link of [ui.link("/runs/marked"), `${pathToFileURL(project.path("marked.html"))}#/`]) {
      const page = await openPage(link);
      const [run] = link.split("?");
      let shown = await textAt(page, `${run}?step=0`, ".facts");
      for (const [step, tab] of [
        [1, "transcript"],
        [1, "changes"],
        [1, "tools"],
        [1, "raw"],
        [2, "transcript"],
        [3, "transcript"],
        [4, "transcript"],
      ]) {
        shown += await textAt(
          page,
          `${run}?step=${step}&tab=${tab}`,
          `[data-step="${step}"][data-tab="${tab}"] > *`,
        );
      }
      expect(shown).toContain("3 of 4 forks from here passed");
      expect([...fields].filter((name) => !shown.includes(`<i class=planted>${name}</i>`))).toEqual([]);
    }

    const page = await openPage(ui.link());
    const pages = {
      "/": "tbody tr",
      "/?q=planted": "mark",
      "/overview": ".breakdown ~ .breakdown",
      "/compare/plain/marked": ".diff-detail ins",
    };
    for (const [path, ready] of Object.entries(pages))
      expect(await textAt(page, ui.url + path, ready)).toContain("<i class=planted>");
    expect(remote.requests).toEqual([]);
  });
});
