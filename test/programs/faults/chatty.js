// Talks to the model for a few turns, under the name that it is given.
const [name, turns] = process.argv.slice(2);
const messages = [];
for (let turn = 1; turn <= Number(turns); turn++) {
  messages.push({ role: "user", content: `This is ${name}, on turn ${turn}` });
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o", messages }),
  });
  messages.push((await response.json()).choices[0].message);
}
