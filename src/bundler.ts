export { retakeEsbuild, retakeRollup, retakeWebpack } from "./node/bundlers/plugins.ts";
