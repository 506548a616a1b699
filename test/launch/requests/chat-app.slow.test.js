import { once } from "node:events";
import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findBrowser, launchBrowser } from "../../support/browser.js";
import { CLI, createProject, ROOT } from "../../support/project.js";

const KETTLE = "Your kettle is shipped, and arrives tomorrow.";
const LAMP = "Your lamp is on back order, and arrives in three weeks.";
const EXAMPLE = join(ROOT, "examples/chat-app");

/** Has the README's conversation in the page, and gives the last reply a thumb down. Returns the replies. */
async function chatAt(url) {
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`${url}/?chat=demo`);
  const thumbsDown = page.getByLabel("Bad reply");
  for (const [index, text] of ["Where is my kettle?", "And my lamp?", "When will it arrive?"].entries()) {
    await page.getByLabel("Message").fill(text);
    await page.keyboard.press("Enter");
    await thumbsDown.nth(index).waitFor();
  }
  await thumbsDown.last().click();
  await page.getByText("Thanks!").waitFor();
  const replies = await page.locator("main p:not(.user)").allTextContents();
  return replies.map((reply) => reply.slice(0, reply.indexOf(".") + 1));
}

test.skipIf(!findBrowser())(
  "the chat app's bug is found, replayed and fixed as its README says",
  async () => {
    const project = createProject();
    cpSync(EXAMPLE, project.dir, { recursive: true, filter: (path) => !/chat\.db|\.retake$/.test(path) });
    const env = { PORT: "0" };
    const retake = (...args) => project.retake(args, { env });
    const app = project.start(process.execPath, [CLI, "record", "--", "node", "server.js"], { env });
    const [greeting] = await once(app.child.stdout, "data");
    expect(await chatAt(/http:\S+/.exec(greeting)[0])).toEqual([KETTLE, LAMP, KETTLE]);
    app.child.kill("SIGTERM");
    await app.done;

    const runs = await project.json(["list", "--session", "demo"]);
    expect(
      runs.map(({ user, scores }) => [user, scores.map(({ name, value }) => `${name} ${value}`)]),
    ).toEqual([
      ["ada", ["thumbs 0"]],
      ["ada", []],
      ["ada", []],
    ]);
    expect((await retake("show", "last")).stdout).toMatch(/^1 +db +SELECT messages.*\n.*4 rows.*Your lamp/m);

    const rows = readFileSync(project.path("chat.db"));
    rmSync(project.path("chat.db"));
    const replayed = await retake("replay", "last");
    expect(replayed.code, replayed.stderr).toBe(0);

    const [, before, after] = /^-(.+)\n\+(.+)$/m.exec(readFileSync(join(EXAMPLE, "README.md"), "utf8"));
    project.write("database.js", readFileSync(project.path("database.js"), "utf8").replace(before, after));
    project.write("chat.db", rows);
    expect(await retake("replay", "last")).toMatchObject({
      code: 3,
      stderr: expect.stringContaining("step 3"),
    });
    const forked = await retake("fork", "last", "--at", "divergence", "--live", "model");
    expect(forked, forked.stderr).toMatchObject({ code: 0, stdout: expect.stringContaining(LAMP) });
    expect(readFileSync(project.path("chat.db")).equals(rows)).toBe(true);
  },
);
