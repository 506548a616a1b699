import axios from "axios";

const form = new FormData();
form.append("note", new Blob(["Shelf 4"]), "note.txt");
await axios.post(`${process.env.OPENAI_BASE_URL}/files`, form, { validateStatus: null });

const { data } = await axios.post(
  `${process.env.OPENAI_BASE_URL}/chat/completions`,
  { model: "gpt-4o", messages: [{ role: "user", content: "Hi" }] },
  { headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` } },
);
console.log(data.choices[0].message.content);
