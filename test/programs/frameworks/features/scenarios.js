/** The name of the current scenario. It is also the prompt, by which the scripted model chooses its replies. */
export let prompt = "";

/** Runs the scenarios that the command line names, one after another. */
export async function runScenarios(scenarios) {
  for (prompt of process.argv.slice(2)) await scenarios[prompt]();
}
