import { expect, test } from "vitest";
import { runTitle } from "../../web/src/lib/format.ts";

test("a request's run is titled by its request, and not by its server's command", () => {
  const run = { id: "abc", name: null, command: ["npm", "start"] };
  expect(runTitle(run)).toBe("npm start");
  expect(runTitle({ ...run, request: { method: "POST", path: "/chat", status: 200 } })).toBe("POST /chat");
});
