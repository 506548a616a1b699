"""A model client of the standard library, with one connection that is kept open."""

import http.client
import json
import os
import sys
from urllib.parse import urlsplit

_url = urlsplit(os.environ["OPENAI_BASE_URL"])
_connection = http.client.HTTPConnection(_url.hostname, _url.port)


def ask(*messages):
    body = json.dumps({"model": "gpt-4.1", "messages": messages})
    headers = {"content-type": "application/json", "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    _connection.request("POST", "/v1/chat/completions", body, headers)
    return json.load(_connection.getresponse())["choices"][0]["message"]


def say(text):
    return ask({"role": "user", "content": text})["content"]


def effect(text):
    sys.stderr.write(f"effect: {text}\n")
