import { expect, test } from "vitest";
import { claudeCode } from "../../../src/launch/profiles/claude-code.ts";
import { codex } from "../../../src/launch/profiles/codex.ts";
import { geminiCli } from "../../../src/launch/profiles/gemini-cli.ts";
import {
  credentialFiles,
  modelHostsFor,
  ownProfiles,
  profilesOf,
} from "../../../src/launch/profiles/profiles.ts";
import { faultInProfiles } from "../../../src/storage/profile.ts";
import { load } from "../../engine/harness.js";
import { scratchFolder } from "../../support/scratch.js";

function tapeOf(command, userAgent = "node") {
  const request = {
    kind: "http",
    method: "POST",
    url: "http://service.test/",
    headers: [["user-agent", userAgent]],
  };
  return load({ header: { command }, events: [{ type: "step.start", t: 0, n: 1, ...request }] });
}

test("the shipped profiles pass the checks that a user's must", () => {
  expect(faultInProfiles({ claudeCode, codex, geminiCli })).toBeUndefined();
});

test.each([
  [["node", "app.js"], "claude-cli/2.1.358 (external, sdk-ts)", [claudeCode]],
  [null, "codex_exec/0.177.3 (Debian 12.0.0; x86_64)", [codex]],
  [["npx", "--yes", "codex", "exec"], undefined, [codex]],
  [["/usr/local/bin/gemini"], undefined, [geminiCli]],
  [["node", "app.js", "--model", "claude"], undefined, []],
])("the command %j with the user agent %s has its profiles", (command, userAgent, expected) => {
  expect(profilesOf(tapeOf(command, userAgent))).toEqual(expected);
});

test("a profile with a shipped name applies with it, and the project's patterns always", () => {
  const own = ownProfiles({ profiles: { codex: { ignoreFields: ["a"] } }, ignorePatterns: { b: "b" } });
  expect(profilesOf(tapeOf(["codex"]), own)).toEqual([codex, ...own]);
  expect(profilesOf(tapeOf(["other"]), own)).toEqual([{ ignorePatterns: { b: "b" } }]);
});

test("model hosts come from the user's list and an agent's config, but not from its other addresses", () => {
  const path = scratchFolder({
    "config.toml": 'base_url = "https://llm.test:8443/v1"\n[mcp_servers.a]\nurl = "https://mcp.test"',
    "settings.json": '{ "env": { "ANTHROPIC_BASE_URL": "https://gateway.test" } }',
  });
  const place = { cwd: path(""), env: { CODEX_HOME: path(""), CLAUDE_CONFIG_DIR: path("") } };
  const hosts = modelHostsFor([{ modelHosts: ["own.test"] }], place);
  expect(hosts.sort()).toEqual(["gateway.test", "llm.test:8443", "own.test"]);
});

test("a path that starts with a variable which is not set names no file", () => {
  const own = [{ credentialFiles: ["$UNSET/token", "~/token", "token"] }];
  const paths = credentialFiles(own, { cwd: "/work", env: { HOME: "/home/ana" } });
  expect(paths.filter((path) => path.endsWith("token"))).toEqual(["/home/ana/token", "/work/token"]);
});
