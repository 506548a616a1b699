import dns from "node:dns";
import { isIP } from "node:net";
import type { Ending } from "../../engine/boundary.ts";
import type { Scope } from "../../engine/run.ts";
import { callerFiles } from "../call-site.ts";
import { wrapMethod } from "../platform.ts";
import { currentScope, inScope, unobserved } from "../scope.ts";

type Methods = Record<string, unknown>;
type Callback = (error: unknown, ...results: unknown[]) => void;

const QUERY = /^(lookup(Service)?|resolve\w*|reverse)$/;
/** OTLP exporters resolve their collector's name whenever a batch is due. */
const GRPC = /[\\/]@grpc[\\/]grpc-js[\\/]/;

/** The program's own look-ups are steps. One that Node makes for a socket belongs to that socket. */
export function install(): void {
  for (const owner of queriesOf(dns)) wrapQueries(owner, { takesCallback: true });
  for (const owner of queriesOf(dns.promises)) wrapQueries(owner, { takesCallback: false });
}

/** `setServers` binds the module's functions afresh, from the prototype. */
function queriesOf(module: { Resolver: { prototype: object } }): Methods[] {
  return [module, module.Resolver.prototype] as unknown as Methods[];
}

function wrapQueries(owner: Methods, { takesCallback }: { takesCallback: boolean }): void {
  for (const name of Object.getOwnPropertyNames(owner).filter((one) => QUERY.test(one))) {
    wrapMethod(owner, name, (original) => {
      return function wrapper(this: unknown, ...args: unknown[]): unknown {
        const scope = currentScope();
        const [host] = args;
        const callback = takesCallback ? args.at(-1) : undefined;
        const isValid = typeof host === "string" && (!takesCallback || typeof callback === "function");
        const isLocal =
          name === "lookup" && isValid && (host === "localhost" || host === "" || isIP(host) > 0);
        if (!scope || scope.tool || !isValid || isLocal) return original.apply(this, args);
        const callers = callerFiles(wrapper);
        if (callers[0] === "node:net") return original.apply(this, args);

        const given = takesCallback ? args.slice(0, -1) : args;
        const ask = () =>
          new Promise((resolve, reject) => {
            const done: Callback = (error, ...results) => (error ? reject(error) : resolve(results));
            if (takesCallback) original.call(this, ...given, done);
            else resolve(original.apply(this, given));
          });
        const isOptional = callers.some((file) => GRPC.test(file));
        const answer = isOptional
          ? unlessBlocked(scope, host, ask, true)
          : query(scope, name, given, takesCallback, ask);
        if (!takesCallback) return answer;
        const reply = (...results: unknown[]) => process.nextTick(callback as Callback, ...results);
        answer.then((results) => reply(null, ...(results as unknown[])), reply);
        return {};
      };
    });
  }
}

function query(
  scope: Scope,
  method: string,
  args: unknown[],
  isCallback: boolean,
  ask: () => Promise<unknown>,
) {
  const host = String(args[0]);
  if (!scope.run.strategy.expectsNewKinds()) return unlessBlocked(scope, host, ask, false);
  return new Promise((resolve, reject) => {
    scope.step(
      {
        kind: "dns",
        name: `${isCallback ? "" : "promises."}${method} ${host}`,
        args: args.slice(1),
        isAsync: true,
      },
      {
        run(step) {
          const end = (outcome: Ending["outcome"]) => (value: unknown) =>
            inScope(scope, () => step.deliverLater({ type: "end", outcome, value }));
          unobserved(ask).then(end("ok"), end("error"));
        },
        receive(delivery) {
          if (delivery.type === "end") (delivery.outcome === "ok" ? resolve : reject)(delivery.value);
        },
      },
    );
  });
}

async function unlessBlocked(scope: Scope, target: string, ask: () => Promise<unknown>, isOptional: boolean) {
  if (!scope.blocked(isOptional ? { what: "optional" } : { what: "dns", target })) return unobserved(ask);
  throw Object.assign(new Error(`Retake's replay blocked a look-up of ${target}`), { code: "ENOTFOUND" });
}
