// The same chat app on each framework: `node server.js FRAMEWORK`.
import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { chat, listChats, loadSettings } from "./chat.js";

const address = { port: Number(process.env.PORT ?? 0), host: "127.0.0.1" };
const footer = process.env.FOOTER ?? "";

async function answer(body, response) {
  const closed = new AbortController();
  response.on("close", () => response.writableEnded || closed.abort());
  response.setHeader("content-type", "text/plain");
  for await (const text of await chat(body, closed.signal)) response.write(text);
  response.end(footer);
}

const FRAMEWORKS = {
  async http() {
    const server = createServer(async (request, response) => {
      console.log(`${request.method} ${request.url}`);
      if (request.url === "/health") return response.end((await loadSettings()) && "ok");
      if (request.url === "/chats") return response.end(JSON.stringify(await listChats()));
      return answer(await json(request), response);
    });
    await once(server.listen(address), "listening");
    return server;
  },

  async express() {
    const [{ default: express }, { default: compression }] = await Promise.all([
      import("express"),
      import("compression"),
    ]);
    const app = express().use(compression({ threshold: 0 }), express.json());
    app.post("/chat", (request, response) => answer(request.body, response));
    const server = app.listen(address.port, address.host);
    await once(server, "listening");
    return server;
  },

  async fastify() {
    const app = (await import("fastify")).default();
    app.post("/chat", async ({ body }, reply) =>
      reply.type("text/plain").send(Readable.from(await chat(body))),
    );
    await app.listen(address);
    return app.server;
  },

  async hono() {
    const [{ Hono }, { serve }] = await Promise.all([import("hono"), import("@hono/node-server")]);
    const app = new Hono().post("/chat", async (context) => {
      const stream = await chat(await context.req.json(), context.req.raw.signal);
      return context.body(stream.pipeThrough(new TextEncoderStream()));
    });
    const server = serve({ fetch: app.fetch, port: address.port, hostname: address.host });
    await once(server, "listening");
    return server;
  },
};

const server = await FRAMEWORKS[process.argv[2]]();
console.log(`listening on http://127.0.0.1:${server.address().port}`);
