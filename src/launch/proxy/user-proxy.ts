import { BlockList, isIP } from "node:net";
import { unescape as percentDecoded } from "node:querystring";
import { attempt } from "../../base/attempt.ts";
import { hostAndPort, hostOf } from "./addresses.ts";
import type { UserProxy } from "./route.ts";

/** The proxy that the user's own variables name for `server`. Clients differ in details, and this follows curl. */
export function userProxyFor(env: NodeJS.ProcessEnv, server: URL): UserProxy | undefined {
  const setting = (name: string) => env[name] || env[name.toUpperCase()];
  const address = setting(`${server.protocol.slice(0, -1)}_proxy`) || setting("all_proxy");
  const exceptions =
    setting("no_proxy")
      ?.toLowerCase()
      .match(/[^\s,]+/g) ?? [];
  if (!address || exceptions.some((exception) => covers(exception, server))) return undefined;

  const url = URL.parse(address.includes("://") ? address : `http://${address}`);
  if (!url) throw new Error(`The proxy that the environment names for ${server.host} is not a URL`);
  const credentials = Buffer.from(percentDecoded(`${url.username}:${url.password}`)).toString("base64");
  return { url, headers: url.username ? [["Proxy-Authorization", `Basic ${credentials}`]] : [] };
}

/** An exception is `*`, a domain with its subdomains, an address, or a range of addresses. It may name a port. */
function covers(exception: string, server: URL): boolean {
  const host = hostOf(server);
  if (exception.includes("/")) return isInRange(host, exception);
  const domain = exception.replace(/^\*?\./, "");
  const names = [host, server.hostname, hostAndPort(server)];
  return exception === "*" || names.some((name) => name === domain || name.endsWith(`.${domain}`));
}

function isInRange(host: string, range: string): boolean {
  const [network = "", bits] = range.split("/");
  const family = isIP(host) === 6 ? "ipv6" : "ipv4";
  const list = new BlockList();
  attempt(() => list.addSubnet(network, Number(bits), family));
  return list.check(host, family);
}
