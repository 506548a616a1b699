import { readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { describe, expect, test } from "vitest";
import { usageOf } from "../../src/providers/fields.ts";
import { decodeReply, decodeRequest, protocolOf } from "../../src/providers/index.ts";
import { toolMentionsIn } from "../../src/providers/tool-shapes.ts";
import { textOf, toolCallsOf } from "../../src/tape/messages.ts";
import { hasShared, sharedFiles } from "../support/shared.js";

const UNKNOWN_USAGE = {
  inputTokens: null,
  outputTokens: null,
  cacheReadTokens: null,
  cacheWriteTokens: null,
  reasoningTokens: null,
};

const files = sharedFiles("corpus/wire").map((path) => [
  `${basename(dirname(path))}/${basename(path)}`,
  path,
]);

describe.skipIf(!hasShared)("recorded provider traffic", () => {
  test.each(files)("%s", (_name, path) => {
    for (const { request, response, expect: expected } of JSON.parse(readFileSync(path, "utf8")).exchanges) {
      const body = JSON.parse(request.body);
      const protocol = protocolOf(request.method, request.url, body);
      const asked = decodeRequest(protocol, request.url, body);
      const reply = decodeReply(protocol, {
        status: response.status,
        contentType: response.headers["content-type"],
        body: Buffer.from(response.body, response.bodyEncoding ?? "utf8"),
      });

      expect({
        protocol,
        status: response.status,
        model: reply.model ?? asked.model,
        ...(reply.usage ? usageOf(reply.usage) : UNKNOWN_USAGE),
        toolCalls: toolCallsOf(reply.parts).map(({ name }) => name),
        text: textOf(reply.parts),
      }).toEqual(expected);
      const { asked: calls } = toolMentionsIn(Buffer.from(response.body, response.bodyEncoding ?? "utf8"));
      expect(calls.map(({ name }) => name)).toEqual(expected.toolCalls);
      expect(reply.complete).toBe(true);
      if (response.status >= 400) expect(reply.error.message).not.toMatch(/^HTTP \d+$/);
      else expect(asked.messages).not.toEqual([]);
    }
  });
});
