// The Model Context Protocol's client. Tested on `@modelcontextprotocol/sdk` 1.32 and `/client` 2.6.

import { isRecord } from "../../base/json.ts";
import type { ErrorClass } from "../../tape/values.ts";
import { collectClasses, type Patch, type PatchedModule, prototypeOf, wrapOnce } from "../patching/patch.ts";
import { Adapter, definedFields } from "./adapter.ts";

interface Message {
  method: string;
  params?: { name?: string; arguments?: unknown; _meta?: unknown };
}

interface Transport {
  _sessionId?: string;
  terminateSession?(): Promise<void>;
}

/** The client's fields that a handshake sets, keyed by their names on the tape. */
const HANDSHAKE_FIELDS = {
  server: "_serverVersion",
  capabilities: "_serverCapabilities",
  instructions: "_instructions",
  protocolVersion: "_negotiatedProtocolVersion",
  discovery: "_discoverResult",
} as const;

type Handshake = Partial<Record<keyof typeof HANDSHAKE_FIELDS, unknown>> & { sessionId?: string };

type Client = Record<(typeof HANDSHAKE_FIELDS)[keyof typeof HANDSHAKE_FIELDS], unknown> & {
  _clientInfo?: { name?: string };
  _transport: unknown;
  _cache?: { setServerIdentity?(identity: unknown): void };
  _deriveServerIdentity?(transport: Transport): unknown;
  _onclose(): void;
  connect(transport: Transport, ...rest: unknown[]): Promise<void>;
  request(message: Message, ...rest: unknown[]): Promise<unknown>;
  notification(message: Message, ...rest: unknown[]): Promise<unknown>;
};

/** A tool result has at least one of these fields. */
const RESULT_FIELDS = ["content", "structuredContent", "task", "toolResult", "resultType"];

export const mcpSdk = new Adapter("mcp");
const errors: ErrorClass[] = [];

/** Clients in the middle of a real handshake, whose messages belong to the `mcp:connect` step. */
const connecting = new WeakSet<Client>();
/** Clients whose handshake came from a tape, each with a function that really connects if a fork needs it. */
const offline = new WeakMap<Client, () => Promise<void>>();

function captureConnect(connect: Client["connect"]): Client["connect"] {
  return async function (this: Client, transport, ...rest) {
    const connectNow = async () => {
      connecting.add(this);
      try {
        await connect.call(this, transport, ...rest);
      } finally {
        connecting.delete(this);
      }
    };
    captureSessionEnd(this, transport);
    let isLive = false;
    // OpenAI Agents names a client after its server's command, whose folder differs between machines.
    const client = this._clientInfo?.name?.replace(/\S*[\\/]/g, "");
    const step = { name: "mcp:connect", args: { client }, errors };
    const handshake = await mcpSdk.effect(step, async () => {
      isLive = true;
      await connectNow();
      return handshakeOf(this, transport);
    });
    if (!isLive) connectOffline(this, transport, handshake, connectNow);
  };
}

function handshakeOf(client: Client, transport: Transport): Handshake {
  const fields = Object.entries(HANDSHAKE_FIELDS).map(([name, field]) => [name, client[field]]);
  return definedFields({ ...Object.fromEntries(fields), sessionId: transport._sessionId });
}

/** Sets the fields that a handshake would have set, and gives the client a transport that sends nothing. */
function connectOffline(
  client: Client,
  transport: Transport,
  handshake: Handshake,
  connect: () => Promise<void>,
) {
  for (const [name, field] of Object.entries(HANDSHAKE_FIELDS))
    client[field] = handshake[name as keyof Handshake];
  client._cache?.setServerIdentity?.(client._deriveServerIdentity?.(transport));
  const givenSession = transport._sessionId;
  if (handshake.sessionId !== undefined) transport._sessionId = handshake.sessionId;
  client._transport = Object.assign(Object.create(transport), {
    send: async () => {},
    async close() {
      offline.delete(client);
      client._onclose();
    },
  });

  let connected: Promise<void> | undefined;
  offline.set(client, () => {
    if (connected) return connected;
    client._transport = undefined;
    if (handshake.sessionId !== undefined) transport._sessionId = givenSession;
    connected = connect().then(() => void offline.delete(client));
    return connected;
  });
}

/** Ending a session is a step. If the handshake came from the tape, there is no real session to end. */
function captureSessionEnd(client: Client, transport: Transport): void {
  if (!transport?.terminateSession) return;
  wrapOnce(transport, "terminateSession", (terminate) => () => {
    return mcpSdk.effect({ name: "mcp:terminate", args: {}, errors }, async () => {
      if (!offline.has(client)) await terminate.call(transport);
    });
  });
}

function captureMessages(send: Client["request"]): Client["request"] {
  return function (this: Client, message, ...rest) {
    if (connecting.has(this) && isHandshake(message)) return send.call(this, message, ...rest);
    const sendLive = () => {
      const reconnected = offline.get(this)?.();
      const sendNow = () => send.call(this, message, ...rest);
      return reconnected ? reconnected.then(sendNow) : sendNow();
    };
    // `_meta` carries trace ids, which differ from run to run.
    const { _meta, ...params } = message.params ?? {};
    if (message.method === "tools/call" && params.name !== undefined) {
      const call = { name: params.name, args: params.arguments ?? {}, errors };
      return mcpSdk.convertedTool(call, sendLive, { restore: asToolResult });
    }
    return mcpSdk.effect({ name: `mcp:${message.method}`, args: params, errors }, sendLive);
  };
}

function asToolResult(value: unknown): unknown {
  if (isRecord(value) && RESULT_FIELDS.some((field) => field in value)) return value;
  const content = [{ type: "text", text: typeof value === "string" ? value : JSON.stringify(value) }];
  return isRecord(value) ? { content, structuredContent: value } : { content };
}

function isHandshake({ method }: Message): boolean {
  return method === "initialize" || method === "notifications/initialized" || method === "server/discover";
}

function captureClient(module: PatchedModule): void {
  const prototype = prototypeOf<Client>(module, "Client");
  wrapOnce(prototype, "request", captureMessages);
  wrapOnce(prototype, "notification", captureMessages);
  wrapOnce(prototype, "connect", captureConnect);
  mcpSdk.ready();
}

const packages = ["@modelcontextprotocol/sdk", "@modelcontextprotocol/client"];

export const mcp: Patch[] = [
  collectClasses<ErrorClass>(
    {
      packages,
      file: /^dist\/((esm|cjs)\/types\.js|src-[^/]+\.[cm]js)$/,
      names: ["McpError", "ProtocolError", "SdkError"],
    },
    (_, found) => errors.push(found),
  ),
  {
    packages,
    file: /^dist\/((esm|cjs)\/client\/index\.js|[^/]+\.[cm]js)$/,
    shape: [/async connect\(transport,\s*options\)/, /this\._serverCapabilities\s*=\s*result\.capabilities/],
    names: ["Client"],
    isRequired: true,
    apply: captureClient,
  },
];
