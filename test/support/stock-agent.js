import { serveModel } from "./model.js";
import { CLI, createProject } from "./project.js";

/**
 * A project with an agent of four steps: a model call, two tools at once, and an answer that depends on the stock.
 * After `hold()`, the answer waits until the returned function is called.
 */
export async function stockAgent() {
  let held;
  const model = await serveModel(async ({ messages, turn }) => {
    if (turn === 0) {
      const toolCalls = ["check_stock", "get_price"].map((name) => ({
        id: `call_${name}`,
        name,
        args: { item: "desk lamp" },
      }));
      return { text: "Let me check.", toolCalls };
    }
    await held;
    return /stock\W+0/.test(JSON.stringify(messages))
      ? "Sorry, it is sold out."
      : "Yes, we have it for **$40**.";
  });
  const project = createProject();
  project.copyProgram("web/stock-agent.js", "agent.js");

  function hold() {
    let release;
    held = new Promise((resolve) => {
      release = resolve;
    });
    return release;
  }

  function start(name) {
    const args = [CLI, "record", "--name", name, "--", process.execPath, "agent.js"];
    return project.start(process.execPath, args, { env: model.env });
  }

  async function record(name = "lamp") {
    const { code, stderr } = await start(name).done;
    if (code !== 0) throw new Error(`The agent exited ${code}\n${stderr}`);
    return (await project.json(["show", name])).id;
  }
  return { project, model, hold, start, record };
}
