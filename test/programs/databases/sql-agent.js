// Asks a model, and then reads and writes through each of the drivers that DRIVERS names.
const { DATABASE_URL: url, DRIVERS, OPENAI_BASE_URL, EXTRA } = process.env;

async function open(name) {
  if (name === "mysql2") {
    const pool = (await import("mysql2/promise")).createPool({ uri: url, connectionLimit: 1 });
    const on = (client) => async (text, values) => (await client.execute(text.replace("$1", "?"), values))[0];
    async function transaction(body) {
      const connection = await pool.getConnection();
      await connection.beginTransaction();
      await body(on(connection));
      await connection.commit();
      connection.release();
    }
    return { query: on(pool), transaction, end: () => pool.end() };
  }
  const sql = (await import(name)).default(url, { max: 2 });
  const transaction = (body) => sql.begin((tx) => body(tx.unsafe));
  return { query: sql.unsafe, transaction, end: () => sql.end() };
}

const databases = await Promise.all(DRIVERS.split(",").map(open));
for (const db of databases) await db.query("insert into notes values ($1)", ["asked"]);
const reply = await fetch(`${OPENAI_BASE_URL}/chat/completions`, {
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ model: "gpt-4o", messages: [{ role: "user", content: "Which?" }] }),
});
const word = (await reply.json()).choices[0].message.content;

for (const db of databases) {
  const find = async (query) => (await query("select word from words where word = $1", [word]))[0].word;
  await db.transaction(async (query) => {
    await query("insert into notes values ($1)", [word]);
    console.log(await find(query));
  });
  console.log(await find(db.query));
  await db.query("insert into notes values ($1)", [word]);
  if (EXTRA) await db.query(EXTRA, []);
  await db.end();
}
