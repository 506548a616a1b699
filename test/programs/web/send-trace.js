// Sends one trace through a real OpenTelemetry exporter, a request for each span, so the parent arrives last.
import { context, trace } from "@opentelemetry/api";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";

const [exporterPackage, name] = process.argv.slice(2);
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${exporterPackage}`);
const provider = new NodeTracerProvider({
  spanProcessors: [new SimpleSpanProcessor(new OTLPTraceExporter())],
});
const tracer = provider.getTracer("test");
const said = (role, content) => JSON.stringify([{ role, parts: [{ type: "text", content }] }]);

const root = tracer.startSpan(name);
const children = {
  "chat gpt-4o-mini": {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o-mini",
    "gen_ai.usage.input_tokens": 120,
    "gen_ai.usage.output_tokens": 7,
    "gen_ai.input.messages": said("user", "Is it raining in Bergen?"),
    "gen_ai.output.messages": said("assistant", "Very likely."),
  },
  "execute_tool weather": { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather" },
};
for (const [spanName, attributes] of Object.entries(children)) {
  tracer.startSpan(spanName, { attributes }, trace.setSpan(context.active(), root)).end();
  await provider.forceFlush();
}
root.end();
await provider.forceFlush();
await provider.shutdown();
