// Tapes of a chat server's requests, with what its start-up and a fork leave.
import { message, modelStep, toolStep } from "./runs.js";

const at = (minute) => `2026-03-01T10:${String(minute).padStart(2, "0")}:00.000Z`;
export const labels = (fields) => ({ type: "labels", t: 0, ...fields });

export function requestRun(
  id,
  minute,
  { session, user, history = [], asks, reply, status = 200, more = [], ...header },
) {
  const headers = [["x-client", "zebra"]];
  const request = {
    method: "POST",
    url: "/api/chat?lang=caf%C3%A9",
    headers,
    body: { text: JSON.stringify({ asks, note: "a\nkiwi" }) },
  };
  const response = {
    status,
    headers: [["date", at(minute)]],
    body: { text: `data: {"delta":"${reply}\\nmango"}\n\n` },
  };
  const messages = [message("system", "Be brief"), ...history, message("user", asks)];
  return {
    id,
    createdAt: at(minute),
    startup: ["boot", "setup"],
    ...header,
    events: [
      { type: "run.input", t: 0, kind: "request", value: request },
      labels({ session, user }),
      modelStep(1, { messages, reply }),
      ...more,
      { type: "run.output", t: 200, kind: "response", value: response },
    ],
  };
}

const ann = { session: "chat-1", user: "ann" };
const first = [message("user", "Where is my parcel?"), message("assistant", "In Leeds")];

export const CHAT_RUNS = [
  {
    id: "boot",
    name: "server",
    createdAt: at(0),
    events: [modelStep(1, { embedding: true }), toolStep(2, "migrate")],
  },
  { id: "worker", createdAt: at(1), parent: { run: "boot", key: "1" } },
  { id: "thread", createdAt: at(1), parent: { run: "worker", key: "1" } },
  requestRun("ann1", 2, { ...ann, asks: "Where is my parcel?", reply: "In Leeds" }),
  requestRun("bob1", 3, { session: "chat-2", user: "bob", asks: "Hello", reply: "Hi" }),
  requestRun("ann2", 4, { ...ann, history: first, asks: "Refund it", reply: "Refunded", status: 201 }),
  requestRun("fork", 5, { ...ann, asks: "Refund it", reply: "Denied", forkedFrom: { run: "ann2", step: 1 } }),
  { id: "setup", createdAt: at(6), events: [toolStep(1, "migrate")] },
];
