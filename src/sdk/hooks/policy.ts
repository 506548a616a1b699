import { RetakeError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import { host } from "../host.ts";
import { CompletedCalls } from "./model-step.ts";
import { reportSpend } from "./spend.ts";
import { type Hook, hookName } from "./types.ts";

const CALLBACKS = ["before", "after", "cleanup", "spend", "served"];
const EXAMPLE = 'export default [{ name: "no-refunds", before: (call) => ({ action: "continue" }) }];';

/** The hooks of a policy, given the default export of its module. `file` names it in errors. */
export function policyHooks(exported: unknown, file: string): Hook[] {
  function refuse(problem: string): never {
    throw new RetakeError("bad_input", `${file}: ${problem}`, { hint: `A policy looks like: ${EXAMPLE}` });
  }

  if (exported === undefined) refuse("the policy has no default export");
  if (!Array.isArray(exported)) refuse("the policy's default export is not an array of hooks");
  for (const [index, hook] of exported.entries()) {
    if (!isRecord(hook)) refuse(`hook ${index} is not an object`);
    if (hook.name !== undefined && typeof hook.name !== "string") refuse(`hook ${index}'s name is not text`);
    const name = hookName(hook, index);
    const given = CALLBACKS.filter((callback) => hook[callback] !== undefined);
    if (given.length === 0) refuse(`"${name}" has none of ${CALLBACKS.join(", ")}`);
    const wrong = given.find((callback) => typeof hook[callback] !== "function");
    if (wrong) refuse(`\`${wrong}\` of "${name}" is not a function`);
  }
  return exported;
}

/** Like `policyHooks`, for the agent's process. From now on, `spend` is called after each model call. */
export function installPolicy(exported: unknown, file: string): Hook[] {
  const hooks = policyHooks(exported, file);
  if (!hooks.some((hook) => hook.spend)) return hooks;
  const calls = new CompletedCalls();
  host.stepWatchers.add((step) => {
    const { model = null, url, reply } = calls.after(step) ?? {};
    if (reply?.usage) reportSpend(hooks, { model, url, usage: reply.usage });
  });
  return hooks;
}
