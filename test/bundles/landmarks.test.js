import { resolve } from "node:path";
import { runInNewContext, runInThisContext } from "node:vm";
import { expect, test } from "vitest";
import { OtherBuild } from "../../src/engine/replay/other-build.ts";
import { withRetake } from "../../src/next.ts";
import { BUNDLED_PATCHES } from "../../src/node/frameworks/index.ts";
import { BundleReceiver } from "../../src/node/patching/bundle-receiver.ts";
import { isLoadedChunk, namingOf, noteOwnFile } from "../../src/node/patching/bundle-seen.ts";
import { destructuring } from "../../src/node/patching/landmarks.ts";
import { idOf } from "../../src/node/patching/rewrite.ts";
import { BUNDLE_RECEIVER, rewriteBundle } from "../../src/node/patching/rewrite-bundle.ts";

const doubling = {
  inBundle: { marker: "cents", functions: { price: { parameters: destructuring("cents") } } },
  apply: (module) => module.replace("price", (price) => (options) => 2 * price(options)),
};
const naming = {
  inBundle: { marker: "till", classes: { Till: { method: "open", has: /till/ } } },
  apply: (module) => Object.assign(module.read("Till").prototype, { isPatched: true }),
};

function evaluate(patch, source) {
  const receiver = new BundleReceiver([patch]);
  globalThis[BUNDLE_RECEIVER] = receiver;
  const rewritten = rewriteBundle([patch.inBundle], source);
  receiver.found(rewritten?.found ?? []);
  return runInThisContext(`(()=>{${rewritten?.source ?? source}})()`);
}

test.each([
  ["a hoisted declaration", "return a({cents:2});function a({cents:a}){return a}"],
  ["an inlined expression", "return function({cents:a,b=()=>{}}){return a}({cents:2})"],
  [
    "webpack's evaluated string",
    'let r,__webpack_require__={ts:a=>a};\neval(__webpack_require__.ts("function p({ cents }) {\\n return cents }\\nr = p({cents:2})"));\nreturn r',
  ],
])("a function is wrapped in %s", (_form, source) => {
  expect(evaluate(doubling, source)).toBe(4);
});

test("a function whose end is not certain is left as it is", () => {
  expect(evaluate(doubling, 'function a({cents:a}){return "}".length*a};return a({cents:2})')).toBe(2);
});

test("a class is found by a method's text, and gets its name back", () => {
  const classes = "[class a{#b=1;open(){return this.#b+'till'}},class b{open(){}}]";
  const found = evaluate(naming, `return ${classes}.map(a=>[a.name,new a().isPatched])`);
  expect(found).toEqual([
    ["Till", true],
    ["b", undefined],
  ]);
});

test.each([
  "class a{open(){return'till'}}",
  "class extends Object{async open(){return'till'}}",
  "class Till2 {\n  b() {}\n  /** Opens {it}, */\n  static open() { return 'till' }\n}",
  "class {\n  b = 1\n  // Opens it.\n  open() { return 'till' }\n  /** Next. */\n  c() {}\n}",
])("a method is known to be a class's in %j", (code) => {
  expect(evaluate(naming, `return new (${code})().isPatched`)).toBe(true);
});

test.each([
  "a={open(){return'till'}}",
  "a={b(){},async open(){return'till'}}",
  "a={\n  /* b; */\n  open() { return 'till' } // c\n  ,\n}",
  "function* open(){yield'till'}a()",
])("what is no method of a class is left as it is: %j", (code) => {
  expect(rewriteBundle([naming.inBundle], code)).toBeUndefined();
});

test("the application's own function and class are left alone where their names show it", () => {
  expect(evaluate(doubling, "function total({cents}){return cents};return total({cents:2})")).toBe(2);
  const Class = evaluate(naming, "return class Register{open(){return'till'}}");
  expect([Class.name, new Class().isPatched]).toEqual(["Register", undefined]);
});

test.each([
  "class a{async runTool(b){return this.tools.find(c=>c.name===b.name).run(b)}}",
  "function a({tool:b,toolCall:c}){return b.needsApproval(c.input,{experimental_context:1})}",
])("a minified agent loop of the application's is not taken for an SDK's: %s", (code) => {
  const sought = BUNDLED_PATCHES.map(({ inBundle }) => inBundle);
  expect(rewriteBundle(sought, code)).toBeUndefined();
});

test("the AI SDK's writer is found as Turbopack prints it in development", () => {
  const code =
    "function createUIMessageStream({ execute, originalMessages }) { new ReadableStream(); execute({ writer: { write (part) {} } }) }";
  const { found } = rewriteBundle(
    BUNDLED_PATCHES.map(({ inBundle }) => inBundle),
    code,
  );
  expect(found.flatMap((index) => BUNDLED_PATCHES[index].names)).toEqual(["createUIMessageStream"]);
});

test("code that a bundle holds as a string still runs, also in another context", () => {
  const code = evaluate(doubling, 'return "function a({cents:a}){return a};a({cents:2})"');
  expect(runInNewContext(code)).toBe(2);
});

test("two landmarks that fit one function cost only their own patches", () => {
  const code = "function a({cents:a}){}class b{open(){return'till'}}";
  expect(rewriteBundle([doubling.inBundle, doubling.inBundle, naming.inBundle], code).found).toEqual([2]);
});

test("a patch is left out where one of its functions is in use but not found", () => {
  const functions = {
    ...doubling.inBundle.functions,
    tax: { parameters: destructuring("rate"), keptWith: "VAT" },
  };
  const sought = [{ marker: "cents", functions }];
  expect(rewriteBundle(sought, "function a({cents:a}){}").found).toEqual([0]);
  expect(rewriteBundle(sought, "function a({cents:a}){};b=c=>'VAT'")).toBeUndefined();
});

test("each patch has an id of its own", () => {
  const ids = BUNDLED_PATCHES.map(idOf);
  expect(ids.filter((id, index) => ids.indexOf(id) !== index)).toEqual([]);
});

test("reads of another build are paired by order, but not with those of a loaded chunk or a loading module", () => {
  const other = new OtherBuild((file) => file === "loaded.js");
  const add = (site, ...groups) =>
    other.add(undefined, `randomUUID ${site}`, {
      site,
      taken: 0,
      values: groups.map((group) => ({ group })),
    });
  add("loaded.js:a (chunk)", 0);
  add("old.js:b (loading)", 0);
  add("old.js:c (chunk)", 0, 0, 2);
  add("old.js:d (chunk)", 0, 1);
  const served = ["x", "y", "x", "x", "y", "y"].map((name) => {
    const reads = other.readsFor(undefined, `randomUUID new.js:${name} (chunk)`);
    return reads && `${reads.site[7]}${reads.taken++}`;
  });
  expect(served).toEqual(["c0", "d0", "c1", "d1", "c2", undefined]);
});

test("a rebuilt chunk counts as another only once its functions have other names", () => {
  const path = resolve(".next/route.js");
  noteOwnFile(resolve(".next/webpack-runtime.js"), "");
  noteOwnFile(path, "function a(){return'Be kind'}");
  const recorded = `.next/route.js${namingOf(path)}`;
  noteOwnFile(path, "function a(){return'Be brief'}");
  expect(isLoadedChunk(recorded)).toBe(true);
  noteOwnFile(path, "function a(){}function b(){return'Be brief'}");
  expect([isLoadedChunk(recorded), isLoadedChunk(".next/route.js")]).toEqual([false, true]);
});

test.each([
  ["an object", (config) => config],
  ["a promise", async (config) => config],
  ["a function", (config) => (phase) => ({ ...config, phase })],
])("withRetake keeps the settings, rules and webpack function of %s", async (_form, wrap) => {
  const webpack = (config) => ({ ...config, isOwn: true });
  const given = await withRetake(
    wrap({ basePath: "/a", webpack, turbopack: { root: "/", rules: { "*.svg": {} } } }),
  );
  const config = typeof given === "function" ? await given("build") : given;
  expect(config).toMatchObject({ basePath: "/a", turbopack: { root: "/", rules: { "*.svg": {} } } });
  expect(config.webpack({ plugins: [] }, { nextRuntime: "nodejs" })).toMatchObject({
    isOwn: true,
    plugins: [{}],
  });
  expect(config.webpack({ plugins: [] }, { nextRuntime: "edge" }).plugins).toEqual([]);
});
