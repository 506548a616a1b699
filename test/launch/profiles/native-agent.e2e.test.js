import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { createProject } from "../../support/project.js";
import { hasSandbox } from "../../support/sandbox.js";
import { serve } from "../../support/server.js";

const AGENT = String.raw`
  id=$(cat /proc/sys/kernel/random/uuid)
  system="It is $(date). Session: $id. Scratch folder: $(mktemp -u)"
  printf '{"model":"m","user":"%s","messages":[{"role":"system","content":"%s"},{"role":"user","content":"%s"}]}' \
    "$id" "$system" "$TASK" | curl -sd @- "$URL/v1/chat/completions"
  echo "run $id ended at $(date +%s%N), pid $$"`;

test.runIf(hasSandbox)(
  "an agent with no profile replays with what it makes up, but not with another task",
  async () => {
    const project = createProject({ "agent.sh": AGENT });
    const { url } = await serve(() => ({ choices: [{ message: { role: "assistant", content: "Done" } }] }));
    const retake = (args, TASK) => project.retake(args, { env: { URL: url, TASK } });
    await retake(["record", "--", "sh", "agent.sh"], "Wait 5s");

    const { code, stderr } = await retake(["replay", "last", "--report", "report.json"], "Wait 5s");
    expect(code, stderr).toBe(0);
    const { allowed } = JSON.parse(readFileSync(project.path("report.json"), "utf8"));
    expect(new Set(allowed.map(({ reason }) => reason))).toEqual(new Set(["field", "volatile", "date"]));

    const changed = await retake(["replay", "last"], "Wait 9s");
    expect([changed.code, changed.stderr.match(/^ +[-+] .*/gm)]).toEqual([3, ["  - Wait 5s", "  + Wait 9s"]]);
  },
);
