import { expect, test } from "vitest";
import { postgres } from "../../../src/node/databases/postgres.ts";
import { rewriteBundle } from "../../../src/node/patching/rewrite-bundle.ts";

test("each function of postgres.js is found once where a minifier has moved one into the other", () => {
  const parseOptions = "function(a,b){var c;if(a&&a.shared)return a;return{database:process.env.PGDATABASE}}";
  const code = `function p(a,b){let o=${parseOptions}(a,b),s=o.no_subscribe||0;return{largeObject:s}}`;
  const { source } = rewriteBundle(
    postgres.map(({ inBundle }) => inBundle),
    code,
  );
  expect(source.match(/wrapper\(\d+/g)).toEqual(["wrapper(3", "wrapper(2"]);
});
