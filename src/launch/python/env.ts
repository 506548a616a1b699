import { delimiter } from "node:path";
import { CHANNEL_VARIABLE, clientFolder, NO_BYTECODE } from "../../node/commands/python.ts";

/** The variables that load the client into every Python process, and how to undo them. */

/** Sets then iterate in one order in every run. Python takes any spelling of a number, so this one is Retake's. */
const HASH_SEED = "0001";

export function withClient(env: NodeJS.ProcessEnv, address: string, followsTape: boolean): NodeJS.ProcessEnv {
  const own = withoutClient(env);
  return {
    // `uv run` would install packages before it starts Python.
    ...(followsTape && { UV_NO_SYNC: "1", UV_OFFLINE: "1" }),
    ...own,
    [CHANNEL_VARIABLE]: `${followsTape ? "replay" : "record"}:${address}`,
    PYTHONPATH: [clientFolder(), own.PYTHONPATH].filter(Boolean).join(delimiter),
    PYTHONHASHSEED: own.PYTHONHASHSEED || HASH_SEED,
    PYTHONDONTWRITEBYTECODE: own.PYTHONDONTWRITEBYTECODE || NO_BYTECODE,
  };
}

export function withoutClient(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const { [CHANNEL_VARIABLE]: address, ...own } = env;
  if (address === undefined) return env;
  const folders = own.PYTHONPATH?.split(delimiter).filter((folder) => folder !== clientFolder());
  own.PYTHONPATH = folders?.join(delimiter) || undefined;
  if (own.PYTHONHASHSEED === HASH_SEED) own.PYTHONHASHSEED = undefined;
  if (own.PYTHONDONTWRITEBYTECODE === NO_BYTECODE) own.PYTHONDONTWRITEBYTECODE = undefined;
  return own;
}
