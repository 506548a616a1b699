import { randomBytes } from "node:crypto";
import { homedir } from "node:os";
import { sep } from "node:path";
import { every } from "hono/combine";
import { readWebFile } from "../interop/html/web-files.ts";
import { folderProject } from "../services/project/folder-project.ts";
import { workerCatalog } from "../services/project/worker-catalog.ts";
import type { Store } from "../storage/store.ts";
import { announceUi, type UiAddress } from "../storage/ui-link.ts";
import { createApp } from "./app.ts";
import { type Listening, listen } from "./listen.ts";
import { loopbackHostOnly, requireToken, sameOriginOnly } from "./security.ts";

/** What `retake ui` runs: one store, on loopback, for whoever has its token. */
export async function startLocalServer(
  store: Store,
  { port, onFault }: { port: number; onFault(error: unknown): void },
): Promise<Listening & UiAddress> {
  // Fails now, with a clear message, if the web app has not been built.
  readWebFile("index.html");
  const project = folderProject(store, { canExecute: true, catalog: workerCatalog(store) });
  const token = randomBytes(24).toString("hex");
  const caller = { label: withTilde(store.dir), canWrite: true, isSignedIn: false };
  const guard = every(loopbackHostOnly, sameOriginOnly, requireToken(token), (c, next) => {
    c.set("project", project);
    c.set("caller", caller);
    return next();
  });

  const server = await listen(createApp({ guard, onFault }), { host: "127.0.0.1", port });
  const address = { port: server.port, token };
  const withdraw = announceUi(store, address);
  return {
    ...address,
    async close() {
      withdraw();
      await Promise.all([server.close(), project.close()]);
    },
  };
}

function withTilde(path: string): string {
  return path.startsWith(homedir() + sep) ? `~${path.slice(homedir().length)}` : path;
}
