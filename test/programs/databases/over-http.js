// Saves a model's reply through Neon's HTTP protocol, and then forks that run.
import { fork, record, tool } from "retake";

const { DATABASE_URL, OPENAI_BASE_URL } = process.env;
const post = async (url, headers, body) =>
  (
    await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify(body),
    })
  ).json();
const sql = (query, ...params) =>
  post(`${DATABASE_URL}/sql`, { "neon-connection-string": "test" }, { query, params });
const refund = tool("refund", () => sql("INSERT INTO refunds VALUES (1)"));

async function agent(extra) {
  const messages = [{ role: "user", content: "Hello" }];
  const { choices } = await post(`${OPENAI_BASE_URL}/chat/completions`, {}, { model: "gpt-test", messages });
  if (extra) await sql(extra);
  const saved = await sql("INSERT INTO messages VALUES ($1)", choices[0].message.content);
  return [saved.n, (await sql("SELECT 1")).n, (await refund()).n].join();
}

const { runId, value } = await record({}, () => agent());
console.log(value, (await fork(runId, { at: 1 }, () => agent())).value);
console.log(
  await fork(runId, { at: 1 }, () => agent("DELETE FROM messages")).catch(({ message }) => message),
);
