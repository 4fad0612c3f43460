// The browser's part of OpenID Connect: leaving for the provider, and coming back.

import { callApi } from "../lib/api.js";
import { route } from "../lib/router.js";
import { COOKIE_SESSION, hasEverSignedOut, storeToken } from "../lib/session.js";
import { useEffect, useState } from "../lib/view.js";

const RETURN_KEY = "turnwatch-return-fragment";
const RESULT_KEY = "turnwatch-sign-in-result";
const PROBLEMS = new Map([
  ["no_role", "None of your groups has access to Turnwatch. Ask an admin to add you to one."],
  ["failed", "The sign-in was cancelled, expired or refused. Try again."],
  ["unavailable", "Single sign-on is not available now. Try again later, or use a token."],
]);
export const UNCONFIRMED_SIGN_OUT =
  "The server did not confirm the sign-out. Close the browser to be sure that the session ends.";

/** Null or undefined unless the server has a provider. */
export function useSignInUrl() {
  const [url, setUrl] = useState(null);
  useEffect(() => {
    fetch("auth/options")
      .then((response) => response.json())
      .then(
        (options) => setUrl(options.sign_in_url),
        (error) => console.warn("The sign-in options could not be loaded:", error),
      );
  }, []);
  return url;
}

export function startSingleSignOn(url) {
  sessionStorage.setItem(RETURN_KEY, location.hash);
  // The provider's current account may be a colleague's, or the one that was just refused.
  const mustLogIn = hasEverSignedOut() || sessionStorage.getItem(RESULT_KEY) === "no_role";
  location.assign(mustLogIn ? `${url}?prompt=login` : url);
}

/** Goes back to the link that was open before. Resolves to a problem, or to null. */
export async function finishSingleSignOn() {
  const result = route.value.params.sign_in;
  if (!result) return null;
  sessionStorage.setItem(RESULT_KEY, result);
  history.replaceState(null, "", sessionStorage.getItem(RETURN_KEY) || "#");
  dispatchEvent(new HashChangeEvent("hashchange"));
  if (result !== "done") return PROBLEMS.get(result) ?? null;
  try {
    await callApi("GET", "session", { token: COOKIE_SESSION });
  } catch (error) {
    return PROBLEMS.get(error.isTokenRejected ? "failed" : "unavailable");
  }
  storeToken(COOKIE_SESSION, { persist: true });
  return null;
}
