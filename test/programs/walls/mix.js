// Performs the operations that $OPERATIONS lists, each as `{ kind, path, text, inTool }`, and prints what each gives.
import { exec, execSync, spawn } from "node:child_process";
import dgram from "node:dgram";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { tool } from "retake";

const { HTTP_URL, TCP_PORT, UDP_PORT, OUTSIDE } = process.env;

const OPERATIONS = {
  writeSync: ({ path, text }) => fs.writeFileSync(path, text),
  writeCallback: ({ path, text }) => promisify(fs.writeFile)(path, text),
  writePromise: ({ path, text }) => fs.promises.writeFile(path, text),
  writeStream: ({ path, text }) => pipeline(Readable.from([text]), fs.createWriteStream(path)),
  async writeDescriptor({ path, text }) {
    const file = await fs.promises.open(path, "w");
    await file.write(text);
    await file.close();
  },
  append: ({ path, text }) => fs.appendFileSync(path, text),
  writeOutside: ({ text }) => fs.writeFileSync(`${OUTSIDE}/file`, text),
  read: ({ path }) => fs.readFileSync(path, "utf8"),
  list: () => fs.readdirSync("data").sort().join(),
  remove: ({ path }) => fs.rmSync(path, { recursive: true }),
  rename: ({ path }) => fs.promises.rename(path, "data/moved"),
  makeFolder: ({ path }) => void fs.mkdirSync(`${path}.d/inner`, { recursive: true }),

  execSync: ({ path, text }) =>
    String(execSync(`echo ${text} >> ${path}; echo ${text} > ${OUTSIDE}/command; cat ${path}`)),
  exec: async ({ path, text }) => (await promisify(exec)(`rm -f ${path}; echo ${text}`)).stdout,
  spawn: async ({ path, text }) => (await once(spawn("sh", ["-c", `echo ${text} > ${path}`]), "close"))[0],

  fetch: async ({ text }) => (await fetch(HTTP_URL, { method: "POST", body: text })).text(),
  tcp: ({ text }) =>
    once(net.connect(Number(TCP_PORT), "127.0.0.1").end(text).resume(), "close").then(() => "sent"),
  async udp({ text }) {
    const socket = dgram.createSocket("udp4");
    await promisify(socket.send.bind(socket))(text, Number(UDP_PORT), "127.0.0.1");
    socket.close();
  },
};

async function perform(operation) {
  try {
    return (await OPERATIONS[operation.kind](operation)) ?? "done";
  } catch (error) {
    return error.code;
  }
}

const asTool = tool("perform", (operation) => {
  fs.writeSync(2, "effect: tool\n");
  return perform(operation);
});

for (const { inTool, ...operation } of JSON.parse(process.env.OPERATIONS)) {
  console.log(await (inTool ? asTool : perform)(operation));
}
