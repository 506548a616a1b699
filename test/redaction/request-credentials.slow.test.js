import crypto from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { lines } from "../../src/tape/bytes.ts";
import { Tape } from "../../src/tape/tape.ts";
import * as jose from "../sdks/node_modules/jose/dist/webapi/index.js";
import { urlAlphabet } from "../sdks/node_modules/nanoid/index.js";
import { serveModel } from "../support/model.js";
import { BASE_ENV, CLI, createProject, ROOT } from "../support/project.js";
import { serve } from "../support/server.js";

const { sign } = createRequire(join(ROOT, "test/sdks/"))("cookie-signature");
const random = (bytes, encoding = "base64url") => crypto.randomBytes(bytes).toString(encoding);
const sha256 = (text) => crypto.createHash("sha256").update(text).digest("hex");
const EMAIL = "ann.lee@acme.com";
const BODY = JSON.stringify({ from: EMAIL });
/** Moves the clock of a process a day on, by which every token has expired. */
const TOMORROW = `
  const { now } = Date;
  Date.now = () => now() + 86_400_000;
  globalThis.Date = new Proxy(Date, { construct: (Real, args) => new Real(...(args.length > 0 ? args : [Real.now()])) });
`;
const config = { redact: { email: { pattern: String.raw`[\w.+-]+@[\w-]+(\.[\w-]+)+`, pseudonym: true } } };

/** One credential of each kind. `issuer` has the keys that sign them, and the rows that are stored for them. */
async function signIn({ secret, ec, rsa, env, rows, loaded }, { expiresAt }) {
  const hmac = (text, encoding) => crypto.createHmac("sha256", secret).update(text).digest(encoding);
  const jwt = (alg, key) =>
    new jose.SignJWT({ email: EMAIL }).setProtectedHeader({ alg }).setExpirationTime(expiresAt).sign(key);
  const jwe = async (enc, bytes) => {
    const key = new Uint8Array(crypto.hkdfSync("sha256", secret, "salt", "", bytes));
    const kid = await jose.calculateJwkThumbprint({ kty: "oct", k: jose.base64url.encode(key) }, "sha512");
    const token = new jose.EncryptJWT({ email: EMAIL }).setProtectedHeader({ alg: "dir", enc, kid });
    return token.setExpirationTime(expiresAt).encrypt(key);
  };
  const [sid, token, id, proof, stored] = [
    crypto.randomUUID(),
    random(20, "hex"),
    random(15),
    random(24),
    random(24),
  ];
  const [apiKey, iv] = [`ak_live_${random(24)}`, crypto.randomBytes(12)];
  for (const key of [sid, sha256(token), stored, apiKey]) rows.set(key, { key, user: "ann" });
  rows.set(id, { hash: sha256(rows.isReal ? proof : "another"), user: "ann" });
  const cipher = crypto.createCipheriv("aes-256-gcm", Buffer.from(sha256(secret), "hex"), iv);
  const sealed = cipher.update(JSON.stringify({ email: EMAIL }), "utf8", "hex") + cipher.final("hex");

  const cookies = {
    sid,
    auth_session: token,
    loaded_session: loaded,
    pair: `${id}.${proof}`,
    user: `s:${sign("ann", secret)}`,
    "connect.sid": `s:${sign(stored, secret)}`,
    who: `ann.${hmac("ann", "base64")}`,
    id_token: await jwt("ES256", ec.privateKey),
    cbc: await jwe("A256CBC-HS512", 64),
    gcm: await jwe("A256GCM", 32),
    sealed: `${iv.toString("hex")}:${sealed}:${cipher.getAuthTag().toString("hex")}`,
  };
  const headers = {
    authorization: `Bearer ${await jwt("HS256", Buffer.from(secret))}`,
    "proxy-authorization": `Basic ${btoa(`admin:${env.ADMIN_PASSWORD}`)}`,
    "x-assertion": await jwt("RS256", rsa.privateKey),
    "x-service-token": env.SERVICE_TOKEN,
    "x-api-key": env.API_KEYS.split(",")[1],
    "x-demo-token": rows.isReal ? "demo-alice" : "demo-mallory",
    "x-hub-signature-256": `sha256=${hmac(BODY, "hex")}`,
  };
  const values = [...Object.values(cookies), ...Object.values(headers), apiKey, ...Object.values(env)];
  const parts = values
    .flatMap((value) => value.match(/[\w+/-]{16,}/g) ?? [])
    .filter((part) => !/^eyJhbGci/.test(part));
  const cookie = Object.entries({ ...cookies, theme: "dark", NEXT_LOCALE: "en-GB" })
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .join("; ");
  const secrets = [...parts, sha256(token), sha256(proof), "demo-alice", EMAIL];
  return { path: `/chat?api_key=${apiKey}`, headers: { ...headers, cookie }, secrets };
}

function newIssuer(isReal) {
  return {
    secret: random(32),
    loaded: random(16, "hex"),
    ec: crypto.generateKeyPairSync("ec", { namedCurve: "P-256" }),
    rsa: crypto.generateKeyPairSync("rsa", { modulusLength: 2048 }),
    env: {
      SERVICE_TOKEN: random(24),
      ADMIN_PASSWORD: `p@ss ${random(12)}`,
      API_KEYS: `${random(18)},${random(18)}`,
    },
    rows: Object.assign(new Map(), { isReal }),
  };
}

function checkout() {
  const project = createProject({ "retake.config.json": JSON.stringify(config) });
  project.copyProgram("signed-in-app.js", "app.js");
  return project;
}

/** The text of every tape, and the bytes of every other file. */
function everythingIn(store) {
  const files = readdirSync(store, { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  return files.map(({ parentPath, name }) => {
    if (!name.endsWith(".retake")) return readFileSync(join(parentPath, name), "latin1");
    const tape = Tape.open(join(parentPath, name));
    const text = Array.from(lines(tape.bytes), ({ bytes }) => bytes.toString()).join("\n");
    tape.close();
    return text;
  });
}

test("an app that checks credentials replays without them, and rejects what it rejected", async () => {
  const [issuer, forger] = [newIssuer(true), newIssuer(false)];
  const model = await serveModel(() => "Hello");
  const backend = await serve(async ({ url }) => {
    if (url === "/jwks") return { keys: [await jose.exportJWK(issuer.rsa.publicKey)] };
    if (url === "/sessions") return [[issuer.loaded, "ann"]];
    const key = new URL(url, "http://backend").searchParams.get("key");
    return issuer.rows.get(key) ?? (forger.rows.get(key)?.hash ? forger.rows.get(key) : null);
  });
  const env = { ...model.env, BACKEND_URL: backend.url };
  const publicKey = issuer.ec.publicKey.export({ type: "spki", format: "pem" });
  const production = checkout();
  const server = production.start(process.execPath, [CLI, "record", "--", "node", "app.js"], {
    env: { ...env, ...issuer.env, APP_SECRET: issuer.secret, JWT_PUBLIC_KEY: publicKey },
  });
  const port = await vi.waitFor(() => /port (\d+)/.exec(server.output.stdout)[1], { timeout: 60_000 });

  const secrets = [issuer.secret];
  const send = async (from, expiresAt) => {
    const { path, headers, secrets: own } = await signIn(from, { expiresAt });
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method: "POST", headers, body: BODY });
    const next = /auth_session=(\w+)/.exec(response.headers.get("set-cookie"))[1];
    secrets.push(...own, next, sha256(next));
    const { theme, ...found } = (await response.json()).found;
    expect(theme).toBe("dark en-GB");
    return Object.values(found);
  };
  const expired = await send(issuer, 1_000_000_000);
  expect(expired.filter((who) => who === "expired")).toHaveLength(7);
  expect(new Set(await send(forger, "1h"))).toEqual(new Set(["nobody"]));
  expect((await send(issuer, "1h")).filter((who) => /nobody|expired/.test(who))).toEqual([]);
  const issued = await (await fetch(`http://127.0.0.1:${port}/login`, { method: "POST" })).text();
  server.child.kill("SIGTERM");
  await server.done;
  backend.close();

  const stored = everythingIn(production.store).join("\n");
  expect(stored).toContain("theme=dark; NEXT_LOCALE=en-GB");
  const spellingsOf = (text) => [text, encodeURIComponent(text), Buffer.from(text, "hex").toString("base64")];
  const isStored = (secret) => spellingsOf(secret).some((text) => text.length > 9 && stored.includes(text));
  expect(secrets.filter(isStored)).toEqual([]);
  const pools = [...stored.matchAll(/via nanoid.*?"base64":"([^"]+)/g)].map(([, pool]) =>
    Buffer.from(pool, "base64"),
  );
  expect(pools).toHaveLength(1);
  expect(Array.from(pools[0], (byte) => urlAlphabet[byte % 64]).join("")).not.toContain(issued);

  const laptop = checkout();
  laptop.write("tomorrow.cjs", TOMORROW);
  env.NODE_OPTIONS = `${BASE_ENV.NODE_OPTIONS} --require ${JSON.stringify(laptop.path("tomorrow.cjs"))}`;
  const runs = (await production.json(["list"])).filter((run) => run.request);
  expect(runs).toHaveLength(3);
  for (const { id } of runs) await production.retake(["export", id, "-o", laptop.path(`${id}.retake`)]);
  const run = (verb, { id }, flags = [], more = {}) =>
    laptop.retake([verb, `${id}.retake`, ...flags, "--", "node", "app.js"], { env: { ...env, ...more } });
  for (const one of runs) expect(await run("replay", one)).toEqual(expect.objectContaining({ code: 0 }));
  const [signedIn] = runs;
  expect(await run("replay", signedIn, [], { PROMPT: "Insult" })).toEqual(
    expect.objectContaining({ code: 3 }),
  );

  await laptop.retake(["import", `${signedIn.id}.retake`]);
  const fork = (more) =>
    run("fork", signedIn, ["--at", "1", "--live", "model"], { PROMPT: "Thank", ...more });
  expect(await fork()).toEqual(expect.objectContaining({ code: 0 }));
  const prompt = model.requests.at(-1).raw.messages[0].content;
  expect(prompt).toMatch(/^Thank .*joseHS,\w+@example\.com/);
  expect(prompt).not.toMatch(/nobody|expired/);
  const again = laptop.retake(["replay", "last"], { env: { ...env, PROMPT: "Thank" } });
  expect(await again).toEqual(expect.objectContaining({ code: 0 }));
  expect(await fork({ FORWARD: "1" })).toMatchObject({
    code: 4,
    stderr: expect.stringContaining("a credential"),
  });
  expect(model.requests).toHaveLength(4);
}, 240_000);
