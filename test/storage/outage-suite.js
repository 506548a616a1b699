// Twenty writers keep sending to two replicas while a replica and a database node are killed.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import { runIdFor } from "../../src/base/ids.ts";
import { EMPTY_PREFIX, extend } from "../../src/storage/prefix.ts";
import { RemoteRunStore } from "../../src/storage/remote/remote-run-store.ts";
import { chatSpan, createKey, postSpans, startReplica } from "../support/team.js";
import { lines, readAll, tapeOf, toolStep } from "./runs.js";

const OUTAGE_MS = 10_000;
const WRITERS = 20;
/** Between one writer's events: `waiting` is for the rest of an outage, once its effect has been seen. */
const PACE_MS = { usual: 100, waiting: 1000 };
const PATIENT = { timeout: 100_000, interval: 200 };

/** `node` is the database process to kill: the one that the second replica uses. */
export async function surviveOutages(urls, node) {
  const databases = [urls[0], urls.at(-1)];
  const key = await createKey(urls[0], "shop", "write");
  const replicas = await Promise.all(databases.map((db) => startReplica(["--db", db])));
  onTestFinished(() => Promise.all(replicas.map((replica) => replica.stop())));

  const load = { key, replicas, isStopping: false, paceMs: PACE_MS.usual };
  const writers = Array.from({ length: WRITERS }, (_, index) =>
    (index % 2 ? tapeWriter : spanWriter)(load, index + 1),
  );
  const writing = Promise.all(writers.map((writer) => keepWriting(load, writer)));
  onTestFinished(() => (load.isStopping = true));
  async function untilAllAdvance() {
    const before = writers.map(({ acknowledged }) => acknowledged);
    const advanced = () => writers.every(({ acknowledged }, index) => acknowledged >= before[index] + 2);
    await Promise.race([writing, expect.poll(advanced, PATIENT).toBe(true)]);
  }

  await untilAllAdvance();
  await replicas[0].stop("SIGKILL");
  await untilAllAdvance();
  replicas[0] = await startReplica(["--db", databases[0]]);
  await untilAllAdvance();

  await node.kill();
  const outage = sleep(OUTAGE_MS);
  for (const refused of [await replicas[1].request("/healthz"), await postSpans(replicas[1], key, [])]) {
    expect([refused.status, refused.headers.get("Retry-After")]).toEqual([503, "1"]);
  }
  // A cluster goes on without one of its nodes.
  if (urls.length > 1) await untilAllAdvance();
  load.paceMs = PACE_MS.waiting;
  await outage;
  load.paceMs = PACE_MS.usual;
  node.spawn();
  await node.ready();
  await untilAllAdvance();
  load.isStopping = true;
  await writing;

  for (const [index, writer] of writers.entries()) {
    const replica = replicas[index % 2];
    const listed = async () =>
      (await (await replica.request("/api/runs", key)).json()).runs.find(({ id }) => id === writer.id);
    await expect.poll(listed, PATIENT).toMatchObject({ stepCount: writer.acknowledged });
    await writer.check(new RemoteRunStore({ url: replica.url, key, patienceMs: 60_000 }));
  }
  for (const replica of replicas) expect(replica.log()).not.toMatch(/"level":"error"|"status":500/);
}

/** Sends each event until some replica acknowledges it, and never again after that. */
async function keepWriting(load, writer) {
  for (let attempt = 0, isPending = false; isPending || !load.isStopping; attempt++) {
    isPending = !(await writer.send(load.replicas[attempt % 2], writer.acknowledged + 1));
    if (!isPending) writer.acknowledged++;
    await sleep(load.paceMs);
  }
}

function tapeWriter({ key }, number) {
  const id = `tape${number}`;
  const header = tapeOf({ id, status: null });
  let sent = Buffer.alloc(0);
  return {
    id,
    acknowledged: 0,
    async send({ url }, n) {
      const client = new RemoteRunStore({ url, key, patienceMs: 0 });
      const piece = Buffer.concat([
        n === 1 ? header : Buffer.alloc(0),
        lines(toolStep(n, "count", { result: n })),
      ]);
      const before = extend(EMPTY_PREFIX, sent);
      try {
        // Refused only where an earlier attempt was committed and its answer lost.
        const held = (await client.append(id, before, piece, "live")) ?? (await client.stat(id));
        expect(held).toMatchObject(extend(before, piece));
      } catch (error) {
        if (error.code === "unavailable") return false;
        throw error;
      }
      sent = Buffer.concat([sent, piece]);
      return true;
    },
    check: async (client) => expect(String(await readAll(client, id))).toBe(String(sent)),
  };
}

function spanWriter({ key }, trace) {
  const id = runIdFor(`otlp:${trace.toString(16).padStart(32, "0")}`);
  return {
    id,
    acknowledged: 0,
    async send(replica, n) {
      const response = await postSpans(replica, key, [chatSpan({ trace, id: n }, [`turn ${n}.`])]).catch(
        () => undefined,
      );
      await response?.body?.cancel();
      expect([200, 503, undefined]).toContain(response?.status);
      return response?.ok;
    },
    async check(client) {
      const turns = Array.from({ length: this.acknowledged }, (_, index) => `turn ${index + 1}.`);
      expect(String(await readAll(client, id)).match(/turn \d+\./g)).toEqual(turns);
    },
  };
}
