export const wrapModel = (complete) => complete;
export const wrapTool = (_name, run) => run;
export function finish() {}
