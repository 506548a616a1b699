// One session, opened before Retake is loaded, serves every run.
import http2 from "node:http2";
import { text } from "node:stream/consumers";

const session = http2.connect(process.env.SERVER);
const { record, replay } = await import("retake");

const ask = (body) => () => text(session.request({ ":method": "POST", ":path": "/echo" }).end(body));
const runs = await Promise.all(["a", "b"].map((name) => record({ name }, ask(name))));
console.log(runs.map(({ value }) => value).join());
console.log((await replay("b", ask("b"))).value);
console.log(await replay("b", ask("c")).catch(({ code }) => code));
console.log(await ask("outside")());
session.close();
