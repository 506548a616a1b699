import { once } from "node:events";
import { fork, record, replay } from "retake";
import { WebSocket } from "ws";

let closed;
const ask = (text) => async () => {
  const socket = new WebSocket(`${process.env.SERVER}/echo`);
  closed = new Promise((resolve) => socket.on("close", resolve));
  await once(socket, "open");
  socket.send(text);
  const [answer] = await Promise.race([once(socket, "message"), closed.then(() => [])]);
  socket.close(1000);
  return String(answer);
};

console.log((await record({ name: "run" }, ask("Hello"))).value, await closed);
console.log((await replay("run", ask("Hello"))).value, await closed);
console.log(await replay("run", ask("Other")).catch(({ code }) => code));
console.log((await fork("run", { at: "divergence" }, ask("Other"))).value, await closed);
