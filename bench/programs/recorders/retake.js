// Model calls need no wrapper: the preload records `fetch`.
export { tool as wrapTool } from "../../../dist/index.js";
export { finish, wrapModel } from "./none.js";
