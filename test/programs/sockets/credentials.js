import { once } from "node:events";
import { readFileSync } from "node:fs";
import { WebSocket } from "ws";

// The keys come from a file, so that Retake can know them only by where they are sent.
const [header, query, prefixed, paired] = readFileSync("keys.txt", "utf8").split(" ");
const protocols = [`openai-insecure-api-key.${prefixed}`, "token", paired];
const socket = new WebSocket(`${process.env.SERVER}/echo?access_token=${query}`, protocols, {
  headers: { authorization: `Bearer ${header}` },
});
await once(socket, "open");
socket.send(JSON.stringify({ header, query, prefixed, paired }));
await once(socket, "message");
socket.close();
