import { expect, test } from "vitest";
import { kindOf } from "../../../src/engine/step-kinds.ts";
import { LazySetup } from "../../../src/launch/requests/lazy-setup.ts";
import { SetupReads } from "../../../src/launch/requests/setup-reads.ts";

const MODEL = {
  kind: "http",
  method: "POST",
  url: "http://127.0.0.1/v1/chat/completions",
  headers: [],
  body: "{}",
};

function sql(statement, params, rows = []) {
  const access = /^SELECT/.test(statement) ? "read" : /^(BEGIN|COMMIT)/.test(statement) ? "control" : "write";
  return [{ kind: "db", name: statement, args: { driver: "pg", statement, params, access } }, { rows }];
}

/** Returns a function that plays one request, and gives the statements on the set-up tape at its first model call. */
function server() {
  const setup = new LazySetup({}, null);
  setup.tapeOf = (calls) => calls.map(({ call }) => call.args.statement);
  return (steps, { url = "/chat", body = {}, headers = [], response = "", isOpen } = {}) => {
    const [requestBody, responseBody] = [JSON.stringify(body), response].map((text) => Buffer.from(text));
    const watch = setup.watch({
      head: { method: "POST", url, headers },
      requestBody,
      responseBody,
      hasCredentialAmong: () => false,
    });
    let tape;
    for (const step of steps) {
      const [call, value] = step === MODEL ? [MODEL] : step;
      if (step === MODEL) tape ??= watch.tape().flat();
      watch.step({ call, kind: kindOf(call) })?.({ type: "end", outcome: "ok", value });
    }
    if (isOpen) return tape;
    watch.responded();
    watch.close();
    return tape;
  };
}

const CREATE = sql("CREATE TABLE messages (role text CHECK (role IN ('user')))");
const PROMPT = sql("SELECT value FROM settings WHERE key = $1", ["prompt"], [{ value: "Be brief." }]);
const statements = (...steps) => steps.map(([call]) => call.args.statement);

test("what the first request created and loaded is set-up for the next", () => {
  const play = server();
  expect(play([CREATE, PROMPT, MODEL], { body: { role: "user" } })).toEqual([]);
  expect(play([MODEL])).toEqual(statements(CREATE, PROMPT));
});

test("set-up keeps its transaction, though the later request has one too", () => {
  const play = server();
  const [begin, commit] = [sql("BEGIN"), sql("COMMIT")];
  play([begin, CREATE, commit], { url: "/health" });
  expect(play([begin, commit, MODEL])).toEqual(statements(begin, CREATE, commit));
});

test("set-up that had no transaction leaves out those of its request", () => {
  const play = server();
  const own = [sql("BEGIN"), sql("INSERT INTO a VALUES ($1)", ["ann"]), sql("COMMIT")];
  play([CREATE, ...own, MODEL], { body: { name: "ann" } });
  expect(play([MODEL])).toEqual(statements(CREATE));
});

const claims = Buffer.from('{"sub":"u-7"}').toString("base64url");
const SEALED = { headers: [["cookie", `session=Fe26.2*${"x".repeat(120)}`]] };

test("a setting that a request with an encrypted cookie loads by its key is set-up", () => {
  const play = server();
  const setting = sql("SELECT value FROM settings WHERE key = $1 LIMIT $2", ["prompt", 1]);
  play([setting, MODEL], SEALED);
  expect(play([MODEL])).toEqual(statements(setting));
});

test("what another route has read is no set-up while it may yet answer with that", () => {
  const play = server();
  play([CREATE, sql("SELECT * FROM chats", [], [{ title: "Divorce" }])], { url: "/admin", isOpen: true });
  expect(play([MODEL])).toEqual(statements(CREATE));
});

test("a time that one request read is set-up, and an id only for a request that sends it", () => {
  const reads = new SetupReads();
  const note = (site, value, request) => reads.note({ site, value, request }, { isEarly: true });
  note("Date once", 5, 1);
  note("randomUUID once", "an-id", 1);
  for (const request of [1, 2]) note("Date always", 6, request);
  const needed = (body) => reads.neededBy(3, { ...MODEL, body }).map(({ value }) => value);
  expect([needed("{}"), needed('"an-id"')]).toEqual([[5], [5, "an-id"]]);
});

test.each([
  ["a field of the body", [sql("SELECT * FROM a WHERE id = $1", [42])], { body: { id: 42 } }],
  ["a literal from the query", [sql("SELECT * FROM a WHERE id = 'ann'")], { url: "/me?name=ann" }],
  ["a segment of the path", [sql("SELECT * FROM a WHERE key = $1", ["profile:ann"])], { url: "/users/ann" }],
  ["a cookie", [sql("SELECT * FROM a WHERE id = $1", ["s3"])], { headers: [["cookie", "a=1; sid=s3"]] }],
  [
    "a token's claim",
    [sql("SELECT * FROM a WHERE id = $1", ["u-7"])],
    { headers: [["authorization", `Bearer eyJh.${claims}.sig`]] },
  ],
  ["a hash", [sql("SELECT * FROM a WHERE hash = $1", ["ab".repeat(32)])], {}],
  [
    "the id in a signed cookie",
    [sql("SELECT * FROM a WHERE id = $1", ["ann"])],
    { headers: [["cookie", `user=s%3Aann.${"x".repeat(43)}`]] },
  ],
  [
    "a field of a session that is kept in its cookie",
    [sql("SELECT * FROM a WHERE id = $1", ["u-7"])],
    { headers: [["cookie", `session=${claims}`]] },
  ],
  ["an id that an encrypted cookie may hold", [sql("SELECT * FROM a WHERE id = $1", [42])], SEALED],
  [
    "a row of its own",
    [
      sql("SELECT * FROM a WHERE id = $1", [1], [{ team: "red" }]),
      sql("SELECT * FROM b WHERE team = $1", ["red"]),
    ],
    { body: { id: 1 } },
  ],
  ["what a model may have said", [MODEL, sql("INSERT INTO a VALUES ($1)", ["an answer"])], {}],
  [
    "rows that it answered with",
    [sql("SELECT * FROM chats", [], [{ title: "Divorce" }])],
    { response: '["Divorce"]' },
  ],
])("a statement with %s is no set-up", (_, steps, request) => {
  const play = server();
  play(steps, { url: "/other", ...request });
  expect(play([MODEL])).toEqual([]);
});

test("a statement that another request makes with other values is no set-up", () => {
  const play = server();
  for (const id of ["x", "y"]) play([sql("SELECT * FROM a WHERE id = $1", [id])], { url: "/other" });
  expect(play([MODEL])).toEqual([]);
});

test("a statement that every request of another route makes is no set-up, until one does without it", () => {
  const play = server();
  for (const _ of [1, 2]) play([PROMPT], { url: "/other" });
  expect(play([MODEL])).toEqual([]);
  play([], { url: "/other" });
  expect(play([MODEL])).toEqual(statements(PROMPT));
});
