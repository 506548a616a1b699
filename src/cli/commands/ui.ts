import type { Command } from "commander";
import { RetakeError, systemCode } from "../../base/errors.ts";
import type { Store } from "../../storage/store.ts";
import type { UiPlace } from "../../storage/ui-link.ts";
import { parsePort } from "../quantities.ts";
import { stopSignal } from "../stop-signal.ts";
import { print, say, sayFault, warn } from "../terminal.ts";

const DEFAULT_PORT = 7382;
const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: "open", win32: "explorer.exe" };

export function addUiCommand(program: Command): void {
  program
    .command("ui")
    .description("look at runs in the browser, and take in OpenTelemetry traces")
    .argument("[run]", "the run to link to")
    .option(
      "--port <port>",
      `the port on 127.0.0.1, or 0 for any (default: ${DEFAULT_PORT}, or any if that is taken)`,
      parsePort,
    )
    .option("--open", "open the browser")
    .action(async (run: string | undefined, options: { port?: number; open?: boolean }) => {
      const { Store } = await import("../../storage/store.ts");
      const { storedRunId } = await import("../../services/stored-run-id.ts");
      const store = new Store();
      await serveUi({ store, ...options, place: { run: run && storedRunId(store, run) } });
    });
}

interface UiOptions {
  store: Store;
  port?: number | undefined;
  open?: boolean | undefined;
  place?: UiPlace;
}

/** Prints the link, and serves until the user stops it. */
export async function serveUi({ store, port, open, place = {} }: UiOptions): Promise<void> {
  const { uiPath } = await import("../../storage/ui-link.ts");
  const server = await startServer(store, port);
  const stopped = stopSignal();
  const origin = `http://127.0.0.1:${server.port}`;
  await print(origin + uiPath(place));
  say(`Serving ${store.dir}, and taking OTLP traces at /v1/traces. Ctrl-C stops it.`);
  if (open) await openBrowser(origin + uiPath(place));
  await stopped;
  await server.close();
}

async function startServer(store: Store, port: number | undefined) {
  const { startLocalServer } = await import("../../server/local-server.ts");
  try {
    return await startLocalServer(store, { port: port ?? DEFAULT_PORT, onFault: sayFault });
  } catch (error) {
    const isTaken = error instanceof RetakeError && systemCode(error.cause) === "EADDRINUSE";
    if (!isTaken || port !== undefined) throw error;
    say(`${error.message}, so a free one is taken instead.`);
    return startLocalServer(store, { port: 0, onFault: sayFault });
  }
}

async function openBrowser(url: string): Promise<void> {
  const { spawn } = await import("node:child_process");
  const opener = process.env.BROWSER || (OPENERS[process.platform] ?? "xdg-open");
  const warnOf = (problem: string) =>
    warn(`${problem}. Open the link yourself, or name a browser in BROWSER.`);
  spawn(opener, [url], { stdio: "ignore", detached: true })
    .on("error", () => warnOf(`Cannot start ${opener}`))
    .on("exit", (code) => {
      // Explorer exits 1 even when it has opened the page.
      if (code && opener !== OPENERS.win32) warnOf(`${opener} could not open the link`);
    })
    .unref();
}
