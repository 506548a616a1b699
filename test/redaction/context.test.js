import fc from "fast-check";
import { expect, test } from "vitest";
import { maskSecrets } from "../../src/redaction/binary.ts";
import { BodyEncoder } from "../../src/redaction/body-encoder.ts";
import { storedCommand } from "../../src/redaction/command-line.ts";
import { differsOnlyInSecrets } from "../../src/redaction/comparison.ts";
import { Scrubber } from "../../src/redaction/scrubber.ts";
import { StreamScrubber } from "../../src/redaction/stream-scrubber.ts";
import { decodeValue, encodeValue } from "../../src/tape/values.ts";
import { oneOfEachKind, PATTERNS } from "./credential-kinds.js";

const nested = (text, depth) => (depth === 0 ? text : JSON.stringify({ text: nested(text, depth - 1) }));
const withoutNames = (text) => text.replace(/<(secret|redacted):[^>]+>/g, "§");

/** The credential in each is between « and ». */
const CREDENTIALS = [
  "redis://:«p@ss»@cache:6379",
  "mongodb+srv://jo:«a%2Fb»@cluster.invalid/db",
  "DB_PASSWORD=«swordfish»\nPORT=1",
  "PGPASSWORD=«a!b#c$d» psql",
  "export API_KEY='«two words»'",
  "SECRET_KEY_BASE=«0f3a»",
  "GITHUB_TOKEN=«abcdefgh»",
  "AWS_SECRET_ACCESS_KEY = «wJa1rXUtnFEMI/K7MDENG/bPxRfiCY»",
  "db:\n  password: «swordfish»\n",
  "- name: DB_PASSWORD\n  value: «hunter2»\n",
  '[db]\npassword = "«hunter2»"',
  'connect(user="jo", password="«hunter2»")',
  '{"token": "«abc123»", "n": 1}',
  '{"password": "«a\\"b\\\\»"}',
  '{"name":"x-api-key","value":"«abc123»"}',
  "{'client_secret': '«hunter2»'}",
  "grant_type=password&password=«a%26b»&user=jo",
  "https://x.invalid/?access_token=«abc123»&page=2",
  "DefaultEndpointsProtocol=https;AccountKey=«Zm9v+YmFy/a==»;EndpointSuffix=x",
  "<password>«hunter2»</password>",
  "//registry.invalid/:_authToken=«abc123»",
  "Authorization: Basic «am86aHVudGVyMg==»",
  "login --password «hunter2» --user jo",
  '["--token","«abcdef»"]',
  "curl -s -u jo:«hunter2» https://x.invalid",
  "mysql -u root -p«hunter2» app",
  "docker login -u jo -p «hunter2» r.invalid",
  "machine x.invalid\n  login jo\n  password «swordfish»\n",
  "db.invalid:5432:app:jo:«swordfish»\n",
  "CREATE USER jo WITH PASSWORD '«swordfish»';",
  "create user 'jo'@'%' identified by '«swordfish»';",
  "ENV DB_PASSWORD «hunter2»",
  "requirepass «hunter2»",
  "Cookie: a=b; sid=«aB3dE6gH9jK2»",
  "https://«aB3dE6gH9jK2mN5pQ8sT»@git.invalid/a.git",
  "https://x.invalid/c?sv=1&sig=«aB3dE6gH9jK2mN5pQ8sT%3D»&sp=r",
  "postgres://jo:«a/b#c1»@db/app",
  "jo:«swordfish»@tcp(db:3306)/app",
  "jdbc:oracle:thin:jo/«swordfish»@db",
  "DB_PASSWORD=«it's4me»",
  '{"kty":"oct","k":"«aB3dE6gH9jK2mN5pQ8sTuv»"}',
  "DB_PW=«hunter2»",
  "API_KEY_OPENAI=«aB3dE6gH9jK2mN5pQ8sT»",
  '{"SecretString":"«swordfish»"}',
  "password: >-\n  «hunter2»\n",
  'const apiKey =\n  "«hunter2»";',
  "define('DB_PASSWORD', '«hunter2»');",
  'process.env.DB_PASSWORD ?? "«swordfish»"',
  'source.setPassword("«hunter2»")',
  '<add key="Password" value="«swordfish»"/>',
  "password = b'«swordfish»'",
  "{ password: \x1b[32m'«swordfish»'\x1b[39m }",
  "**Password:** «hunter2»",
  "user,password,role\njo,«swordfish»,admin\n",
  "id\tPassword\r\n1\t\r\n2\t«swordfish»\r\n",
  '"api_key";"note"\n"«a;b1»";"x"\n',
  'name,DB Password\n"Smith, Jo",«swordfish»',
  '{"api_keys": ["«abc123»"], "n": ["abc124"]}',
  "passwords = [\n    '',\n    '«swordfish»',\n]",
  "access_tokens:\n  - none\n  - «abc123»\nother:\n  - abc124\n",
  "db:\n  password: «correct horse battery» # old\n",
  "DB_PASSWORD=«correct horse battery»\nPORT=1",
  "DB_PASSWORD=«swordfish» ./run.sh\n",
  `see «${["glpat", "aB3dE6gH9jK2mN5pQ8sT"].join("-")}».`,
  `see «${["SG", "aB3dE6gH9jK2mN5pQ8sTuv", "aB3dE6gH9jK2mN5pQ8sTuvaB3dE6gH9jK2mN5pQ8sTu"].join(".")}» now`,
  `«${["https://hooks.slack.com/services", "T0123ABCD", "B0123ABCD", "aB3dE6gH9jK2mN5pQ8sTuvwx"].join("/")}»`,
];

const ORDINARY = [
  "password = getpass()",
  "def login(user, password=None, token=token):",
  "connect(\n    password=pw\n)",
  "password: str\napi_key: SecretStr\n",
  "interface A { password: string; auth: X509Credential }",
  "const apiKey = process.env.OPENAI_API_KEY;",
  "client_secret: env.AUTH0_CLIENT_SECRET,",
  "auth = base64.b64encode(pair)",
  "if (password == other || token === x1y2z3) fail();",
  'name = input("Password: ") + input("Name: ")',
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is a template
  "DB_PASSWORD=${DB_PASSWORD}\nAPI_KEY=your-key-here\nTOKEN=\nPWD=/home/jo",
  "postgres://user:password@localhost:5432/db http://localhost:8080/@jo",
  '{"password":"Enter your password","secret":true,"token":"Hello","max_tokens":100}',
  '{"next_page_token":"aB3dE6gH9jK2mN5pQ8sT","key":"aB3dE6gH9jK2mN5pQ8sT","jsonwebtoken":"9.0.2"}',
  "The password: it must be long. Use --password to set it.",
  "mysql -u root -p app; mkdir -p out1",
  'const STORAGE_KEY = "todos-v1", CART_KEY = "shop:cart:v2";\nTOKEN = "identifier"\nEOF_TOKEN = "end"',
  '{"password":"Passwort","newPassword":"Nouveau mot de passe","old_password":"旧密码"}',
  "password: Contraseña\n",
  "Args:\n    password: Used to log in\n    secret: string | undefined\n",
  '{"required":["user","password","role"],"password":["required","max:255"],"tokens":["abc123"]}',
  "secrets:\n  - db_password\n  - source: tls1_cert\n",
  "login(\n  user, password, role,\n  one, other, third,\n)",
  "user,password_hint,tokens\njo,first pet,100\n",
  "permissions:\n  id-token: write\n",
  "--- PASS: TestLogin2 (0.00s)",
  "create({\n  password: hashedPassword\n})",
  'label("password", "Passwort"); getPassword("user123"); ["password", "sha256"]',
  'if not password:\n    "Nothing to check"',
  "First set API_KEY somewhere, then login with password managers.",
  "SECRET_VERSION_ID=zB3dE6gH9jK2mN5pQ8sZ redis://cache:6379/0?user=jo@x",
];

test.each(CREDENTIALS)("the credential in %j is replaced, inside JSON too, and can be restored", (marked) => {
  for (const depth of [0, 1, 2]) {
    const scrubber = new Scrubber();
    const text = nested(marked.replace(/[«»]/g, ""), depth);
    const stored = scrubber.scrub(text);
    expect(withoutNames(stored)).toBe(nested(marked.replace(/«.*»/, "§"), depth));
    if (stored.includes("<secret:")) expect(scrubber.secrets.restore(stored)).toBe(text);
  }
});

test.each(ORDINARY)("%j is left alone, inside JSON too", (text) => {
  for (const depth of [0, 1, 2]) expect(new Scrubber().scrub(nested(text, depth))).toBe(nested(text, depth));
});

test.each(CREDENTIALS)("the credential in %j is replaced wherever a stream is cut", (marked) => {
  const text = marked.replace(/[«»]/g, "");
  for (let at = 1; at < text.length; at++) {
    const stream = new StreamScrubber(new Scrubber(), "text");
    const pieces = [stream.push(Buffer.from(text.slice(0, at))), stream.flush(Buffer.from(text.slice(at)))];
    expect(withoutNames(pieces.map((piece) => piece?.text ?? "").join(""))).toBe(marked.replace(/«.*»/, "§"));
  }
});

test("a value's fields, map entries and arguments are found by their names", () => {
  const value = {
    dbPassword: "abc",
    headers: new Map([["x-api-key", "abd"]]),
    env: [{ name: "API_TOKEN", value: "abe" }],
    args: ["--password", "abf"],
    jwk: { kty: "EC", d: "abg" },
    apiKeys: ["abc123", "abc124"],
    columns: ["password", "kept"],
  };
  const stored = JSON.stringify(encodeValue(value, { mapText: new Scrubber().scrub }));
  expect(stored.match(/"ab.\d*"|kept/g)).toEqual(["kept"]);
});

test("a password in UTF-16 text is overwritten", () => {
  const bytes = Buffer.from("\ufeffDB_PASSWORD=hunter2\r\nPORT=1", "utf16le");
  const masked = maskSecrets(bytes, new Scrubber());
  expect(masked.toString("latin1").replaceAll("\0", "")).toContain(`DB_PASSWORD=${"*".repeat(14)}\r\nPORT=1`);
});

const SETTINGS = "USER=jo\r\nDB_PASSWORD=hunter2\r\nPORT=1";
const UTF16 = ["", "\ufeff"].flatMap((mark) => {
  const bytes = Buffer.from(mark + SETTINGS, "utf16le");
  return [bytes, Buffer.from(bytes).swap16()];
});
const narrowed = (text) => text.replace(/\0|\\+u0000/g, "");

test.each(UTF16)("UTF-16 in a Buffer loses its password, and gets it back (%#)", (bytes) => {
  const scrubber = new Scrubber();
  const stored = encodeValue(bytes, { mapText: scrubber.scrub });
  expect(narrowed(JSON.stringify(stored))).toContain("DB_PASSWORD=<secret:db_password:utf16>");
  expect(decodeValue(stored, { mapText: (text) => scrubber.secrets.restore(text) })).toEqual(bytes);

  const replay = new Scrubber();
  const withDummy = decodeValue(stored, { mapText: (text) => replay.secrets.restore(text) });
  expect(encodeValue(withDummy, { mapText: replay.scrub })).toEqual(stored);
});

test("UTF-16 that was read as UTF-8 loses its password, inside JSON too", () => {
  for (const depth of [0, 1, 2]) {
    const stored = new Scrubber().scrub(nested(UTF16[0].toString(), depth));
    expect(withoutNames(narrowed(stored))).toBe(nested(SETTINGS.replace("hunter2", "§"), depth));
  }
});

test.each(UTF16)("UTF-16 loses its password wherever a stream is cut (%#)", (bytes) => {
  for (let at = 1; at < bytes.length; at++) {
    const stream = new StreamScrubber(new Scrubber(), "text");
    const pieces = [stream.push(bytes.subarray(0, at)), stream.flush(bytes.subarray(at))];
    const stored = pieces.map((piece) => piece.text ?? atob(piece.base64 ?? "")).join("");
    expect(narrowed(stored), `cut at ${at}`).toMatch(/DB_PASSWORD=(\*+|<secret:\S+>)\r\nPORT=1/);
  }
});

test("a long table loses its whole column when it is streamed", () => {
  const rows = Array.from({ length: 60 }, (_, n) => `user${n},swordfish${"s".repeat(n)},admin\n`);
  const text = `name,password,role\n${rows.join("")}`;
  const stream = new StreamScrubber(new Scrubber(), "text");
  const stored = text.match(/.{1,37}/gs).map((piece) => stream.push(Buffer.from(piece)).text ?? "");
  expect(withoutNames(stored.join("") + (stream.flush()?.text ?? ""))).toBe(
    text.replace(/swordfishs*/g, "§"),
  );
});

test("a command line loses its credentials and keeps its other arguments", () => {
  const command = ["mysql", "-phunter2", "--password", "two words", "--max-tokens", "100", "--key", "name"];
  expect(storedCommand(command, new Scrubber()).map(withoutNames)).toEqual(
    command.with(1, "-p§").with(3, "§"),
  );
});

test("a known secret is found at any offset in longer base64", () => {
  const scrubber = new Scrubber();
  scrubber.secrets.scan({ APP_SECRET: "correct-horse-battery" });
  for (const before of ["", "a", "ab"]) {
    const encoded = btoa(`${before}correct-horse-battery and more`);
    const stored = scrubber.scrub(encoded);
    expect(atob(stored.replace(/<.*>/, ""))).not.toContain("horse");
    expect(scrubber.secrets.restore(stored)).toBe(encoded);
  }
});

test("a JWT keeps its header and times, and loses its other claims and its signature", () => {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const jwt = `${part({ alg: "HS256" })}.${part({ email: "jo@x.io", exp: 9 })}.aB3dE6gH9jK2mN5pQ8sTuv`;
  const stored = new Scrubber().scrub(`got ${jwt}`);
  expect(stored).toBe(`got ${part({ alg: "HS256" })}.${part({ exp: 9 })}.<secret:jwt>`);
  const replay = new Scrubber();
  expect(replay.scrub(replay.secrets.restore(stored))).toBe(stored);
});

test("a password that changes between two requests is found, though its name is copied", () => {
  const bodies = new BodyEncoder(new Scrubber());
  const body = (password) => JSON.stringify({ note: "n".repeat(200), password, rest: "r".repeat(200) });
  bodies.encode(1, body("first1"));
  expect(withoutNames(bodies.encode(2, body("firsu2")).text)).toBe(body("§"));
});

test("a stream is stored alike wherever it is cut", () => {
  const sizes = fc.infiniteStream(fc.integer({ min: 1, max: 40 }));
  const property = fc.property(
    oneOfEachKind,
    sizes,
    fc.constantFrom({}, PATTERNS),
    (credentials, size, patterns) => {
      const text = [...credentials.map((one) => one.text), ...ORDINARY].join("\n");
      const stream = new StreamScrubber(new Scrubber({ patterns }), "text");
      let stored = "";
      for (let at = 0, end = 0; at < text.length; at = end) {
        end = at + size.next().value;
        stored += stream.push(Buffer.from(text.slice(at, end))).text ?? "";
      }
      stored += stream.flush()?.text ?? "";
      expect(withoutNames(stored)).toBe(withoutNames(new Scrubber({ patterns }).redact(text)));
    },
  );
  fc.assert(property, { seed: 3, numRuns: 60, endOnFailure: true });
});

test.each([
  ["use <secret:authorization> now", "use aB3dE6gH9jK2 now", true],
  ["use <secret:authorization> now", "use <secret:password.2> now", true],
  ["for <redacted:removed-1>.", "for Jo Smith.", true],
  ["use <secret:authorization> now", "use undefined now", false],
  ["use <secret:authorization> now", "use aB3dE6gH9jK2 and more now", false],
  ["use <secret:authorization> now", "use aB3dE6gH9jK2 later", false],
  ["use <secret:A_KEY> now", "use <secret:B_KEY> now", false],
  ["use <secret:A_KEY> now", "use aB3dE6gH9jK2 now", false],
  ["for <redacted:customer>.", "for nobody.", false],
])("whether %j and %j differ only in secrets is %s", (recorded, actual, expected) => {
  const scrubber = new Scrubber({ patterns: PATTERNS });
  scrubber.secrets.scan({ A_KEY: "the-first-key-1", B_KEY: "the-other-key-2" });
  expect(differsOnlyInSecrets(recorded, actual, scrubber)).toBe(expected);
});

test.each(["password_hash", "passwordHash", "password_digest"])("a row's %s is not stored", (column) => {
  const hash = "$2b$10$N9qo8uLOickgx2ZMRZoMyeIjZAgcfl7p92ldGxad68LJZdL17lhWy";
  expect(new Scrubber().scrub(hash, column)).toMatch(/^<secret:/);
});
