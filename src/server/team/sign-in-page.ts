import { createHash } from "node:crypto";
import type { Context } from "hono";
import { html, raw } from "hono/html";

/** The web app's files need a key, so this page has its styles inline. The colours match those in web/. */
const STYLE = `
:root { color-scheme: light dark; font: 13px/1.5 Inter, system-ui, sans-serif; }
* { box-sizing: border-box; margin: 0; }
body { display: grid; place-items: center; min-height: 90vh;
  color: light-dark(#1a1c22, #e6e7eb); background: light-dark(#f8f8fa, #111216); }
form { display: grid; gap: 6px; width: 360px; padding: 28px; border-radius: 10px;
  border: 1px solid light-dark(#e4e5ea, #2a2c34); background: light-dark(#fff, #17181d); }
h1 { display: flex; align-items: center; gap: 9px;
  margin-bottom: 14px; font-size: 17px; font-weight: 600; letter-spacing: -0.01em; }
label { font-weight: 500; }
input, button { height: 34px; padding: 0 10px; border-radius: 6px; font: inherit; }
input { border: 1px solid light-dark(#cdcfd8, #3d404b); color: inherit; background: none; }
button { margin-top: 14px; border: 0; font-weight: 500; color: #fff; background: #3b5bdb; cursor: pointer; }
:focus-visible { outline: 2px solid light-dark(#3b5bdb, #8fa6ff); outline-offset: 1px; }
p { font-size: 12px; color: light-dark(#5f6371, #9da1af); }
code { font: 11.5px ui-monospace, Menlo, Consolas, monospace; }
[role="alert"] { color: light-dark(#c42b33, #ff8a8e); }
`;

const POLICY = [
  "default-src 'none'",
  `style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'`,
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join("; ");

/** A form that posts `key` and `next` to /sign-in. With `error` it says why the last key was refused. */
export function signInPage(c: Context, { next, error }: { next: string; error?: string | undefined }) {
  c.header("Content-Security-Policy", POLICY);
  // Under `no-referrer` a browser posts a form with `Origin: null`, which the origin check refuses.
  c.header("Referrer-Policy", "same-origin");
  const page = html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · Retake</title>
<style>${raw(STYLE)}</style>
</head>
<body>
<main>
<form method="post" action="/sign-in">
<h1><svg viewBox="0 0 18 12" width="21" height="14" aria-hidden="true"><path d="M7 1 0 6l7 5z" fill="currentColor"/>
<circle cx="13" cy="6" r="4.5" fill="#f2555a"/></svg>Sign in to Retake</h1>
<label for="key">Access key</label>
<input id="key" name="key" type="password" autocomplete="current-password" required autofocus>
${error && html`<p role="alert">${error}</p>`}
<p>Keys are made with <code>retake keys create</code>.</p>
<input name="next" type="hidden" value="${next}">
<button>Sign in</button>
</form>
</main>
</body>
</html>`;
  return c.html(page, error ? 401 : 200);
}
