// Text with the terms of a search marked.

import { html } from "../lib/view.js";

/** Words, and phrases in double quotes, as the server reads them. */
export function splitTerms(query = "") {
  return [...query.toLowerCase().matchAll(/"([^"]+)"|[^\s"]+/g)].map(
    (match) => match[1] ?? match[0],
  );
}

export function Highlight({ text, query }) {
  const terms = splitTerms(query).map((term) => term.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  if (!terms.length) return text;
  const parts = text.split(new RegExp(`(${terms.join("|")})`, "i"));
  return parts.map((part, index) =>
    index % 2
      ? html`<mark>${part}</mark>`
      : part,
  );
}
