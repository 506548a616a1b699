// The OpenTelemetry SDK as its GenAI instrumentations use it when they capture content.
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

/** The batch processor exports every five seconds, in which a real model answers about this many calls. */
const CALLS_PER_EXPORT = 5;

const exporter = new OTLPTraceExporter({ url: `${process.env.MODEL_URL}/v1/traces` });
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(exporter)] });
provider.register();
const tracer = provider.getTracer("bench");

function inSpan(name, attributes, resultAttribute, run) {
  return tracer.startActiveSpan(name, { attributes }, async (span) => {
    const result = await run();
    span.setAttribute(resultAttribute, typeof result === "string" ? result : JSON.stringify([result])).end();
    return result;
  });
}

export function wrapModel(complete) {
  let calls = 0;
  return async (messages) => {
    const attributes = {
      "gen_ai.operation.name": "chat",
      "gen_ai.request.model": "gpt-4o",
      "gen_ai.input.messages": JSON.stringify(messages),
    };
    const message = await inSpan("chat gpt-4o", attributes, "gen_ai.output.messages", () =>
      complete(messages),
    );
    if (++calls % CALLS_PER_EXPORT === 0) await provider.forceFlush();
    return message;
  };
}

export function wrapTool(name, run) {
  return (args) => {
    const attributes = {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": name,
      "gen_ai.tool.call.arguments": JSON.stringify(args),
    };
    return inSpan(`execute_tool ${name}`, attributes, "gen_ai.tool.call.result", () => run(args));
  };
}

export const finish = () => provider.shutdown();
