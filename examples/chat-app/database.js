import Database from "libsql";

const db = new Database("chat.db");
db.exec(`
  CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, user TEXT, chat TEXT, role TEXT, content TEXT);
  CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, user TEXT, item TEXT, status TEXT, arrives TEXT);
  INSERT OR IGNORE INTO orders VALUES
    (1041, 'ada', 'kettle', 'shipped', 'tomorrow'),
    (1042, 'ada', 'lamp', 'on back order', 'in three weeks'),
    (1043, 'sam', 'toaster', 'packed', 'on Friday');
`);

const insertMessage = db.prepare("INSERT INTO messages (user, chat, role, content) VALUES (?, ?, ?, ?)");
const selectMessages = db.prepare(
  "SELECT role, content FROM messages WHERE user = ? AND chat = ? ORDER BY id DESC LIMIT 20",
);
const selectOrders = db.prepare("SELECT item, status, arrives FROM orders WHERE user = ?");

export function addMessage(user, chat, { role, content }) {
  insertMessage.run(user, chat, role, content);
}

/** The end of a chat, so that a long one still fits in the prompt. */
export function latestMessages(user, chat) {
  return selectMessages.all(user, chat);
}

export function ordersOf(user) {
  return selectOrders.all(user);
}
