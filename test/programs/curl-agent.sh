#!/bin/sh
# An agent that is not Node: it asks a model twice, and runs $BETWEEN in between.
ask() {
  curl --silent --show-error "$OPENAI_BASE_URL/chat/completions" --header 'content-type: application/json' \
    --data "{\"model\":\"gpt-4.1\",\"messages\":[{\"role\":\"user\",\"content\":\"$1\"}]}" |
    sed 's/.*"content":"\([^"]*\)".*/\1\n/'
}
echo "effect: agent started" >&2
ask "${TASK:-Hello}"
eval "$BETWEEN"
ask "And then?"
