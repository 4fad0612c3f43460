// The URL fragment holds the screen and its parameters: `#/history?q=refund`, or `#dialog=a` for
// the live screen. A fragment works under any proxy prefix, and reaches no access log.

import { Observable } from "./view.js";

export const DEFAULT_SCREEN = "live";

/** `{ screen, params }` */
export const route = new Observable(parseFragment());

addEventListener("hashchange", () => route.setValue(parseFragment()));

function parseFragment() {
  const [, screen = DEFAULT_SCREEN, query] = location.hash.match(/^#?(?:\/([^?]*)\??)?(.*)$/);
  // Tokens and dialog ids may hold an unescaped "+".
  return { screen, params: Object.fromEntries(new URLSearchParams(query.replaceAll("+", "%2B"))) };
}

/** Omits parameters that are null, undefined or empty. */
export function encodeQuery(params) {
  return Object.entries(params)
    .filter(([, value]) => (value ?? "") !== "")
    .map(([name, value]) => `${name}=${encodeURIComponent(value)}`)
    .join("&");
}

export function buildLink(screen, params = {}) {
  const query = encodeQuery(params);
  if (screen === DEFAULT_SCREEN) return `#${query}`;
  return `#/${screen}${query && "?"}${query}`;
}

/** A link to the current screen, with some parameters changed. */
export function buildRelativeLink(changes) {
  return buildLink(route.value.screen, { ...route.value.params, ...changes });
}

/** With `replace`, Back skips the previous state, as it should for each keystroke of a search. */
export function setParams(changes, { replace = false } = {}) {
  const link = buildRelativeLink(changes);
  if (link === (location.hash || "#")) return;
  history[replace ? "replaceState" : "pushState"](null, "", link);
  route.setValue(parseFragment());
}
