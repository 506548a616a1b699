import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { redirectsIn, wrongProvider } from "../../src/launch/proxy/redirects.ts";

const openAiRedirect = (env, cwd) =>
  redirectsIn(env, cwd).find(({ variable }) => variable === "OPENAI_BASE_URL");

test.each(["AZURE_OPENAI_ENDPOINT", "OPENAI_API_BASE"])("%s keeps OPENAI_BASE_URL unset", (name) => {
  expect(openAiRedirect({})?.upstream.host).toBe("api.openai.com");
  expect(openAiRedirect({ [name]: "https://other.invalid" })).toBeUndefined();
});

test("a base URL in the program's .env file is not overridden", () => {
  const folder = mkdtempSync(join(tmpdir(), "retake-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, ".env"), "OPENAI_BASE_URL=https://other.invalid/v1\n");
  expect(openAiRedirect({}, folder)).toBeUndefined();
});

test("another provider's key is refused only where the upstream was assumed", () => {
  const [assumed, chosen] = [{}, { OPENAI_BASE_URL: "https://other.invalid" }].map((env) =>
    openAiRedirect(env),
  );
  for (const headers of [{ authorization: "Bearer sk-or-v1-abc" }, { "api-key": "abc" }]) {
    expect(wrongProvider(assumed, headers)).toContain("OPENAI_BASE_URL");
    expect(wrongProvider(chosen, headers)).toBeUndefined();
  }
  expect(wrongProvider(assumed, { authorization: "Bearer sk-proj-abc" })).toBeUndefined();
});
