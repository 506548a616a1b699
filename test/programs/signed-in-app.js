import crypto from "node:crypto";
import cookieParser from "cookie-parser";
import express from "express";
import session from "express-session";
import { parseSigned } from "hono/utils/cookie";
import * as jose from "jose";
import jwt from "jsonwebtoken";
import { nanoid } from "nanoid";
import { tool } from "retake";

/** An app with many ways to sign in. /chat tries each on one request, and tells the model whom each one found. */

const { APP_SECRET, SERVICE_TOKEN, ADMIN_PASSWORD, JWT_PUBLIC_KEY, BACKEND_URL } = process.env;
const API_KEYS = (process.env.API_KEYS ?? "").split(",");
const DEMO_USERS = { "demo-alice": "alice", "demo-bob": "bob" };
const LOADED = new Map(await (await fetch(`${BACKEND_URL}/sessions`)).json());
const secret = new TextEncoder().encode(APP_SECRET);
const keySet = jose.createRemoteJWKSet(new URL(`${BACKEND_URL}/jwks`));

const sha256 = (text) => crypto.createHash("sha256").update(text);
const isEqual = (a, b) => a.length === b.length && crypto.timingSafeEqual(Buffer.from(a), Buffer.from(b));
const rowOf = tool("row", async (key) => {
  const row = await (await fetch(`${BACKEND_URL}/rows?${new URLSearchParams({ key })}`)).json();
  return row?.hash ? { ...row, hash: Buffer.from(row.hash, "hex") } : row;
});

class Sessions extends session.Store {
  get(id, done) {
    rowOf(id).then((row) => done(null, row && { cookie: {}, user: row.user }), done);
  }
  set(_id, _session, done) {
    done();
  }
}

/** As Auth.js does: the key is derived from the secret, and named by its thumbprint. */
async function decryptionKey({ kid, enc }) {
  const key = new Uint8Array(crypto.hkdfSync("sha256", APP_SECRET, "salt", "", enc === "A256GCM" ? 32 : 64));
  if (kid === (await jose.calculateJwkThumbprint({ kty: "oct", k: jose.base64url.encode(key) }, "sha512")))
    return key;
  throw new Error("no matching decryption secret");
}

const CHECKS = {
  async plain({ cookies }) {
    const row = await rowOf(cookies.sid);
    return /^[\da-f-]{36}$/.test(cookies.sid) && row?.key === cookies.sid && row.user;
  },
  hashed: async ({ cookies }) => (await rowOf(sha256(cookies.auth_session).digest("hex")))?.user,
  async split({ cookies }) {
    const [id, proof] = cookies.pair.split(".");
    const row = await rowOf(id);
    return sha256(proof).digest().equals(row.hash) && row.user;
  },
  cookieParser: ({ signedCookies }) => signedCookies.user,
  expressSession: (request) => request.session.user,
  honoCookie: async ({ headers }) => (await parseSigned(headers.cookie, APP_SECRET, "who")).who,
  jsonwebtokenHS: ({ headers }) => jwt.verify(headers.authorization.slice(7), APP_SECRET).email,
  jsonwebtokenES: ({ cookies }) => jwt.verify(cookies.id_token, JWT_PUBLIC_KEY).email,
  joseHS: async ({ headers }) => (await jose.jwtVerify(headers.authorization.slice(7), secret)).payload.email,
  joseES: async ({ cookies }) =>
    (await jose.jwtVerify(cookies.id_token, await jose.importSPKI(JWT_PUBLIC_KEY, "ES256"))).payload.email,
  joseJWKS: async ({ headers }) => (await jose.jwtVerify(headers["x-assertion"], keySet)).payload.email,
  encryptedCBC: async ({ cookies }) => (await jose.jwtDecrypt(cookies.cbc, decryptionKey)).payload.email,
  encryptedGCM: async ({ cookies }) => (await jose.jwtDecrypt(cookies.gcm, decryptionKey)).payload.email,
  decipher({ cookies }) {
    const [iv, data, tag] = cookies.sealed.split(":");
    const decipher = crypto.createDecipheriv(
      "aes-256-gcm",
      sha256(APP_SECRET).digest(),
      Buffer.from(iv, "hex"),
    );
    decipher.setAuthTag(Buffer.from(tag, "hex"));
    return JSON.parse(decipher.update(data, "hex", "utf8") + decipher.final("utf8")).email;
  },
  variable: ({ headers }) => isEqual(headers["x-service-token"], SERVICE_TOKEN) && "service",
  listed: ({ headers }) => API_KEYS.includes(headers["x-api-key"]) && "partner",
  inSource: ({ headers }) => DEMO_USERS[headers["x-demo-token"]],
  atStartUp: ({ cookies }) => LOADED.get(cookies.loaded_session),
  async inQuery({ query }) {
    const row = query.api_key.startsWith("ak_live_") && (await rowOf(query.api_key));
    return row && isEqual(row.key, query.api_key) && row.user;
  },
  basic: ({ headers }) =>
    atob(headers["proxy-authorization"].slice(6)) === `admin:${ADMIN_PASSWORD}` && "admin",
  webhook({ headers, body }) {
    const expected = `sha256=${crypto.createHmac("sha256", APP_SECRET).update(body).digest("hex")}`;
    return isEqual(headers["x-hub-signature-256"], expected) && "hub";
  },
  theme: ({ cookies }) => `${cookies.theme} ${cookies.NEXT_LOCALE}`,
};

const app = express();
app.use(cookieParser(APP_SECRET), express.raw({ type: "*/*" }));
app.use(session({ secret: APP_SECRET, store: new Sessions(), resave: false, saveUninitialized: false }));
app.post("/chat", async (request, response) => {
  console.log("request", nanoid(), request.url, request.headers);
  const found = {};
  for (const [name, check] of Object.entries(CHECKS)) {
    try {
      found[name] = (await check(request)) || "nobody";
    } catch (error) {
      found[name] = /expired|"exp"/.test(error.message) ? "expired" : "nobody";
    }
  }
  const forwarded = process.env.FORWARD ? { "x-user-token": request.headers.authorization } : {};
  const reply = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json", ...forwarded },
    body: JSON.stringify({
      model: "gpt-4o",
      user: request.cookies.sid,
      messages: [
        { role: "user", content: `${process.env.PROMPT ?? "Greet"} ${Object.entries(found).join("; ")}` },
      ],
    }),
  });
  const next = crypto.randomBytes(20).toString("hex");
  await rowOf(sha256(next).digest("hex"));
  response
    .cookie("auth_session", next)
    .json({ found, text: (await reply.json()).choices[0].message.content });
});
app.post("/login", (_request, response) => response.send(nanoid()));
const server = app.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
