import { expect, test } from "vitest";
import { createProject } from "../support/project.js";
import { expectIdenticalReplay, record, storedText } from "../support/runs.js";
import { serve } from "../support/server.js";

/** `report` tells the test a key, on stderr, which no tape holds. */
async function projectWith(code) {
  const { url } = await serve(() => ({}));
  return createProject({
    "agent.js": `
      import crypto from "node:crypto";
      import { step, tool } from "retake";
      const send = (body, headers) => fetch("${url}", { method: "POST", body, headers });
      const report = (key) => console.error("effect: " + Buffer.from(key).toString("hex"));
      function encrypt(key, text) {
        const cipher = crypto.createCipheriv("aes-" + key.length * 8 + "-ctr", key, Buffer.alloc(16));
        return cipher.update(text, "utf8", "hex");
      }
      ${code}`,
  });
}

function expectNoKeyStored(project, count) {
  const keys = project.takeEffects().map((hex) => Buffer.from(hex, "hex"));
  const forms = keys.flatMap((key) =>
    ["hex", "base64", "base64url"].map((form) => key.toString(form, 0, 12)),
  );
  const stored = storedText(project);
  expect(keys).toHaveLength(count);
  expect(forms.filter((form) => stored.includes(form))).toEqual([]);
}

test("random keys stay off the tape, while random ids of the same sizes replay", async () => {
  const project = await projectWith(`
    const [unused, short, late, token] = [32, 16, 16, 24].map((size) => crypto.randomBytes(size));
    const imported = crypto.getRandomValues(new Uint8Array(24));
    await crypto.subtle.importKey("raw", imported, "AES-GCM", false, ["encrypt"]);
    encrypt(short, "early");
    const letters = "abcdefghijklmnopqrstuvwxyz0123456789";
    const ids = [
      crypto.randomUUID(),
      crypto.randomBytes(16).readBigUInt64BE().toString(36),
      crypto.randomBytes(32).toString("hex"),
      crypto.randomBytes(32).toString("base64url").slice(0, 10),
      Array.from(crypto.getRandomValues(new Uint8Array(32)), (byte) => letters[byte % 36]).join(""),
    ];
    await send(ids.join(" "));
    encrypt(late, "after a step");
    await send("", { authorization: "Bearer " + token.toString("hex") });
    await tool("rotate", async () => { report(crypto.randomBytes(20)); await send("rotated"); })();
    [unused, short, late, token, imported].forEach(report);
    console.log(ids.join(" "));`);
  const recorded = await record(project);
  expectNoKeyStored(project, 6);
  await expectIdenticalReplay(project, recorded);
});

test("a replay that would need the recorded key is refused, and another change still diverges", async () => {
  const project = await projectWith(`
    const key = crypto.randomBytes(32);
    await send(process.env.GREETING ?? "Hello");
    await send(JSON.stringify({ data: encrypt(key, "a message to send") }));`);
  await record(project);
  expect(await project.retake(["replay", "last"])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("keys are never recorded"),
  });
  expect((await project.retake(["replay", "last"], { env: { GREETING: "Goodbye" } })).code).toBe(3);
});

test("a key that a step returned is removed once it is used, and its replay is refused with the reason", async () => {
  const project = await projectWith(`
    const key = Buffer.from(await step("vault", async () => crypto.randomBytes(32).toString("hex")), "hex");
    report(key);
    await send(encrypt(key, "a message to send"));`);
  await record(project);
  expectNoKeyStored(project, 1);
  expect(await project.retake(["replay", "last"])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("keys are never recorded"),
  });
});
