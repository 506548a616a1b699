import fc from "fast-check";

const ALPHANUMERIC = [..."abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"];
const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

export const PATTERNS = { customer: String.raw`cus-\w{9}` };

/**
 * Each kind of credential: its length, and the text that holds it. One that is `known` is in a secret variable, and
 * one that is `late` is given away only by the run's last request. `leak` is what must not be stored, if not the value.
 */
export const KINDS = {
  "URL password": { length: 7, text: (value) => `postgres://app:${value}@db.invalid/app` },
  ".env line": { length: 18, text: (value) => `PORT=80\nDB_PASSWORD=${value}\nHOST=a` },
  "short .env line": { length: 6, text: (value) => `export SMTP_PASS="${value}"` },
  "JSON field": { length: 7, text: (value) => JSON.stringify({ user: "jo", password: value }) },
  "JSON in a string": { length: 10, text: (value) => JSON.stringify([JSON.stringify({ apiKey: value })]) },
  "YAML field": { length: 9, text: (value) => `db:\n  client_secret: ${value}\n  port: 1` },
  "form field": { length: 7, text: (value) => `user=jo&passwd=${value}&next=1` },
  flag: { length: 12, text: (value) => `deploy --api-key ${value} --force` },
  "connection string": { length: 8, text: (value) => `Server=db;Pwd=${value};Database=app` },
  "bearer token": { length: 24, text: (value) => `curl -H 'Authorization: Bearer ${value}'` },
  "key shape": { length: 36, text: (value) => `use ${["ghp", value].join("_")} now` },
  "issuer's shape": { length: 40, text: (value) => `use ${["lin_api", value].join("_")} now` },
  JWT: {
    length: 43,
    text: (value) => `got ${part({ alg: "HS256" })}.${part({ sub: "jo", exp: 9 })}.${value} now`,
  },
  "user's pattern": { length: 9, text: (value) => `for cus-${value} now` },
  variable: { length: 14, known: true, text: (value) => `is ${value} now` },
  "variable in base64": { length: 15, known: true, leak: base64, text: (value) => `is ${base64(value)} now` },
  "variable in hex": { length: 13, known: true, leak: hex, text: (value) => `is ${hex(value)} now` },
  "proved later": { length: 20, late: true, text: (value) => `is ${value} now` },
};

function base64(value) {
  return Buffer.from(value).toString("base64");
}

function hex(value) {
  return Buffer.from(value).toString("hex");
}

/** One credential of each kind. Every value has a digit, as nearly all real ones do. */
export const oneOfEachKind = fc.tuple(
  ...Object.entries(KINDS).map(([kind, { length, text, leak = String, known, late }]) =>
    fc
      .noBias(fc.array(fc.constantFrom(...ALPHANUMERIC), { minLength: length - 2, maxLength: length - 2 }))
      .map((characters) => `q7${characters.join("")}`)
      .map((value) => ({ kind, value, text: text(value), leak: leak(value), known, late })),
  ),
);
