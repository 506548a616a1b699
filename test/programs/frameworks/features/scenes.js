/** The prompt of the scene being played, which is its name: the scripted model answers by it. */
export let prompt = "";

/** Plays the scenes that the command line names, one after another. */
export async function play(scenes) {
  for (prompt of process.argv.slice(2)) await scenes[prompt]();
}
