import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { RetakeError, systemCode } from "../base/errors.ts";

const NOT_OUR_ADDRESS = ["EADDRNOTAVAIL", "EAFNOSUPPORT", "ENOTFOUND", "EAI_AGAIN", "EINVAL"];

export interface Listening {
  port: number;
  /** Ends open connections too, since an open page keeps its event stream open. */
  close(): Promise<void>;
}

export async function listen(
  app: { fetch: Parameters<typeof getRequestListener>[0] },
  { host, port }: { host: string; port: number },
): Promise<Listening> {
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const hint = "Choose another with --port, or any free one with --port 0.";
    if (systemCode(cause) === "EADDRINUSE") {
      throw new RetakeError("unavailable", `Port ${port} is already in use`, { hint, cause });
    }
    if (systemCode(cause) === "EACCES") {
      throw new RetakeError("bad_usage", `This user may not listen on port ${port}`, { hint, cause });
    }
    if (NOT_OUR_ADDRESS.includes(systemCode(cause) ?? "")) {
      throw new RetakeError("bad_usage", `${host} is not an address of this machine`, {
        hint: "--host 0.0.0.0 listens on every address that it has.",
        cause,
      });
    }
    throw cause;
  }
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      server.close();
      server.closeAllConnections();
      await once(server, "close");
    },
  };
}
