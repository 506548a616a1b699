import { Store } from "../../../src/storage/store.ts";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { serve } from "../../support/server.js";
import { recording, startApp, until } from "../../support/web-app.js";

function answer({ messages }) {
  const last = JSON.stringify(messages.at(-1));
  if (last.includes("shipped")) return "It has shipped.";
  if (last.includes("order")) return { toolCalls: [{ name: "lookup", args: { order: "A-1" } }] };
  if (last.includes("break")) return { status: 500 };
  const text = `Noted: ${/say [\w-]+/.exec(last)}. That is all for now, and thank you.`;
  return { text, chunkDelayMs: last.includes("slowly") ? 200 : 0 };
}

/** The chat app of test/programs/servers, with its model and the service that holds its history. */
export async function chatApp({ config, script = answer } = {}) {
  const project = createProject({ "prompt.txt": "Help the customer." });
  if (config) project.write("retake.config.json", JSON.stringify(config));
  project.copyProgram("servers", ".");
  const model = await serveModel(script);
  const chats = new Map();
  const history = await serve(({ method, url, body }) => {
    if (url === "/startup") return { shop: "Acme" };
    if (url === "/settings") return { tone: "brief" };
    if (url === "/chats") return [...chats.values()];
    if (method === "PUT") chats.set(url, JSON.parse(body).messages);
    return chats.get(url) ?? [];
  });
  const env = { ...model.env, STORE_URL: history.url };
  const saves = () => history.requests.filter(({ method }) => method === "PUT").length;

  async function start(args) {
    const app = await startApp(project, args, { env });
    /** Resolves to the answer, once the service has been sent the history to save. */
    async function say(id, text, init) {
      const before = saves();
      const reply = await (await app.post("/chat", { id, text }, init)).text();
      await until(() => saves() > before);
      return reply;
    }
    return { ...app, say };
  }

  return {
    project,
    model,
    history,
    env,
    saves,
    start,
    record: (framework) => start(recording("node", "server.js", framework)),
    retake: (args, more) => project.retake(args, { env: { ...env, ...more } }),
    tapes: () => tapesIn(project),
    requests: () => tapesIn(project).filter(({ header }) => header.process.entry === "request"),
  };
}

/** Every tape of the store, oldest first. */
export function tapesIn(project) {
  const store = new Store({ dir: project.store });
  const tapes = store.ids().map((id) => {
    const tape = store.open(id);
    const events = [...tape.events()];
    tape.close();
    return { id, header: tape.header, events, text: JSON.stringify(events) };
  });
  return tapes.sort((a, b) => a.header.createdAt.localeCompare(b.header.createdAt));
}
