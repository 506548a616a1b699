"""An agent that uses nothing but Python's standard library and the providers' usual variables."""

import json
import os
import sys
import urllib.request


def post(url, key_header, key, body):
    headers = {"content-type": "application/json", key_header: key}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))


def ask_openai(messages):
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    key = "Bearer " + os.environ["OPENAI_API_KEY"]
    return json.load(post(url, "authorization", key, {"model": "gpt-4o", "messages": messages}))["choices"][0]["message"]


def stream_anthropic(prompt):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    body = {"model": "claude-sonnet-4-6", "max_tokens": 100, "stream": True, "messages": [{"role": "user", "content": prompt}]}
    for line in post(url, "x-api-key", os.environ["ANTHROPIC_API_KEY"], body):
        if line.startswith(b"data:"):
            print(json.loads(line[5:]).get("delta", {}).get("text", ""), end="")
    print()


messages = [{"role": "user", "content": os.environ.get("GREETING", "Hello")}]
reply = ask_openai(messages)
while reply.get("tool_calls"):
    messages.append(reply)
    for call in reply["tool_calls"]:
        os.write(2, f"effect: {call['function']['name']}\n".encode())
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "Shelf 4"})
    reply = ask_openai(messages)

print(reply["content"])
stream_anthropic("Shorten: " + reply["content"])
sys.exit(int(os.environ.get("EXIT_CODE", "0")))
