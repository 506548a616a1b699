#!/bin/sh
# A chat that is not Node. It asks for a password on /dev/tty, and then sends each line to the model.
if [ -t 0 ]; then
  stty -echo; printf 'Password: '; read -r password < /dev/tty; stty echo; echo
fi
while printf '%s> ' "${PROMPT:-you}"; read -r line; do
  size=$([ -t 0 ] && stty size)
  curl -s "$OPENAI_BASE_URL/chat/completions" -H 'content-type: application/json' \
    -d "{\"model\":\"gpt-4.1\",\"messages\":[{\"role\":\"user\",\"content\":\"$line ($size)\"}]}" |
    sed 's/.*"content":"\([^"]*\)".*/model: \1/'
  echo
done
