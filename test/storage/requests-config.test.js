import { expect, test } from "vitest";
import { labelsOf } from "../../src/launch/requests/request-labels.ts";
import { faultInRequests } from "../../src/storage/requests-config.ts";

test.each([
  [{ sample: 10 }, ".sample"],
  [{ session: "id" }, ".session"],
  [{ user: "headers.Authorization" }, ".user"],
  [{ keepfailed: true }, ".keepfailed"],
  [{ session: ["body.id", "path.2"], user: "query.u", sample: 0.1, keepFailed: false }, undefined],
])("the setting %j has the fault %s", (config, fault) => {
  expect(faultInRequests(config)).toBe(fault);
});

test.each([
  ["body.chat.id", '{"chat":{"id":7}}', "7"],
  ["body.id", "id=from+a+form&text=hi", "from a form"],
  ["body.chat", '{"chat":{"id":7}}', undefined],
  ["headers.X-Chat", "", "in a header"],
  ["query.chat", "", "in the query"],
  ["path.2", "", "c-1"],
  [["body.id", "path.2"], "not JSON", "c-1"],
])("the session at %s of a request with the body %j is %s", (session, body, expected) => {
  const head = { method: "POST", url: "/chats/c-1?chat=in+the+query", headers: [["x-chat", "in a header"]] };
  expect(labelsOf(head, () => Buffer.from(body), { session }).session).toBe(expected);
});
