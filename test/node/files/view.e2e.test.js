import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { createProject } from "../../support/project.js";

test("a replay imports modules that it wrote to its temporary folder", async () => {
  const project = createProject({
    "tmp/.keep": "",
    "agent.mjs": `
      import fs from "node:fs";
      import { Worker } from "node:worker_threads";
      const folder = await fs.promises.mkdtemp("tmp/work-");
      console.log(folder, fs.readdirSync(folder));
      fs.writeFileSync(folder + "/value.mjs", "export default 7");
      fs.writeFileSync(folder + "/main.mjs", 'import value from "./value.mjs"; console.log(value)');
      await import("./" + folder + "/main.mjs?fresh");
      const write = 'require("node:fs").writeFileSync(require("node:worker_threads").workerData, "from a thread")';
      await new Promise((resolve) => new Worker(write, { eval: true, workerData: folder + "/note" }).on("exit", resolve));
      console.log(fs.readFileSync(folder + "/note", "utf8"));
      fs.rmSync(folder, { recursive: true });
      if (process.env.TIDY) fs.rmSync(".retake", { recursive: true });
    `,
  });
  const recorded = await project.retake(["record", "--", "node", "agent.mjs"]);
  const replayed = await project.retake(["replay", "last"], { env: { RETAKE_SANDBOX: "off", TIDY: "1" } });

  expect(recorded.stdout).toMatch(/^tmp\/work-\w{6} \[\]\n7\nfrom a thread\n$/);
  expect(replayed, replayed.stderr).toMatchObject({ code: 0, stdout: recorded.stdout });
  expect(readdirSync(project.store)).not.toEqual([]);
});
