// Another build of Retake, whose folder `--against` names. Its preload records `fetch`.
import { join } from "node:path";
import { pathToFileURL } from "node:url";

export const { tool: wrapTool } = await import(pathToFileURL(join(process.env.BASELINE, "dist/index.js")));
export { finish, wrapModel } from "./none.js";
