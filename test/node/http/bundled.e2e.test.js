import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { createProject } from "../../support/project.js";
import { expectIdenticalReplay, record } from "../../support/runs.js";
import { serve } from "../../support/server.js";

test("a bundled undici is recorded however it is put to use", async () => {
  const server = await serve(({ url }) => `${url} ${server.requests.length}`);
  const project = createProject({
    "source.cjs": `
      // Node's own copy comes first, and so owns the global dispatcher.
      new Headers();
      const undici = require("undici");
      const show = async (response) => console.log(await (await response).json());
      (async () => {
        await show(undici.fetch("${server.url}/own-agent", { dispatcher: new undici.Agent() }));
        await show((await undici.request("${server.url}/request")).body);
        globalThis.fetch = undici.fetch;
        await show(fetch("${server.url}/assigned"));
        undici.install();
        await show(fetch(new Request("${server.url}/installed")));
        undici.setGlobalDispatcher(new undici.EnvHttpProxyAgent());
        await show(fetch("${server.url}/dispatcher"));
      })();`,
  });
  const outfile = project.path("bundle.cjs");
  buildSync({
    entryPoints: [project.path("source.cjs")],
    outfile,
    bundle: true,
    minify: true,
    platform: "node",
  });
  const recorded = await record(project, {}, "bundle.cjs");
  await expectIdenticalReplay(project, recorded);
  expect(server.requests).toHaveLength(5);
  expect((await project.json(["show", "last"])).steps).toHaveLength(5);
});

test("a program's own wrapper of fetch runs again on replay, so what it mocks is no step", async () => {
  const server = await serve(() => server.requests.length);
  const project = createProject({
    "agent.js": `
      const real = fetch;
      globalThis.fetch = async (url) => (url === "mock" ? Response.json("mocked") : real(url + "/wrapped"));
      for (const url of ["mock", "${server.url}"]) console.log(await (await fetch(url)).json());`,
  });
  const recorded = await record(project);
  expect(recorded.stdout).toBe("mocked\n1\n");
  await expectIdenticalReplay(project, recorded);
  expect((await project.json(["show", "last"])).steps).toHaveLength(1);
});
