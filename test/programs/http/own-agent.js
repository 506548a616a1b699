import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { text } from "node:stream/consumers";

const { port } = new URL(process.env.SERVER);

// An agent that does not extend Node's, and the only thing here that knows where the server is.
const agent = {
  protocol: "http:",
  addRequest: (request) => request.onSocket(net.connect(port, "127.0.0.1")),
};

const [response] = await once(http.get("http://127.0.0.1:1/stock", { agent }), "response");
console.log(response.headers["set-cookie"].length, await text(response));
