/** The variables that send a program's connections through the proxy, and how to undo them. */

type Variables = Record<string, string | undefined>;

/** Holds, as JSON, the user's own value of each variable that was changed. `null` stands for unset. */
const OWN_VALUES = "RETAKE_PROXY_UNDO";

/** `env` with `changes`, in a way that `withoutProxy` can undo. A change to `undefined` unsets the variable. */
export function withChanges(env: NodeJS.ProcessEnv, changes: Variables): NodeJS.ProcessEnv {
  const own = Object.fromEntries(Object.keys(changes).map((name) => [name, env[name] ?? null]));
  return assign(env, { ...changes, [OWN_VALUES]: JSON.stringify(own) });
}

/** The environment with the user's own proxy settings, roots and base URLs again. */
export function withoutProxy(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const own = env[OWN_VALUES];
  return own ? assign(env, { ...JSON.parse(own), [OWN_VALUES]: null }) : env;
}

function assign(
  env: NodeJS.ProcessEnv,
  changes: Record<string, string | null | undefined>,
): NodeJS.ProcessEnv {
  const entries = Object.entries({ ...env, ...changes });
  return Object.fromEntries(
    entries.filter((entry): entry is [string, string] => typeof entry[1] === "string"),
  );
}
