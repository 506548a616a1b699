import { type AddressInfo, isIPv6, type Server } from "node:net";

/** A server is named by a URL whose path does not matter, and whose scheme says whether it speaks TLS. */

const LOOPBACK = /^(localhost|.*\.localhost|127(\.\d+){3}|0\.0\.0\.0|::1?)$/;

export function urlOf({ host, port }: { host: string; port: number }): URL {
  return new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${port}`);
}

/** An IPv6 address comes without its brackets. */
export function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}

export function portOf({ port, protocol }: URL): number {
  return Number(port) || (protocol === "https:" ? 443 : protocol === "http:" ? 80 : 1080);
}

export function hostAndPort(server: URL): string {
  return `${server.hostname}:${portOf(server)}`;
}

export function hostOfListener(listener: Server): string {
  const { address, port } = listener.address() as AddressInfo;
  return `${address}:${port}`;
}

export function isLoopback(server: URL): boolean {
  return LOOPBACK.test(hostOf(server));
}
