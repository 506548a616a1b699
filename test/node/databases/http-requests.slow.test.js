import { expect, test } from "vitest";
import { serveModel } from "../../support/model.js";
import { createProject } from "../../support/project.js";
import { serve } from "../../support/server.js";

test("a fork sends a database that is reached over HTTP only its reads and its tools' writes", async () => {
  const sent = [];
  const database = await serve(({ json }, response) =>
    response.end(JSON.stringify({ n: sent.push(json.query) })),
  );
  const model = await serveModel((_request, index) => `Answer ${index}`);
  const project = createProject();
  project.copyProgram("databases/over-http.js", "main.js");
  const env = { ...model.env, DATABASE_URL: database.url };
  const { stdout, stderr } = await project.node(["main.js"], { env });
  expect(stdout, stderr).toMatch(/^1,2,3 1,4,5\n.*a request to Neon.*no answer/);
  expect(sent.slice(3)).toEqual(["SELECT 1", "INSERT INTO refunds VALUES (1)"]);
});
