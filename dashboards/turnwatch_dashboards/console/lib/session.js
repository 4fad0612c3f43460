// The access token: in sessionStorage for one tab, or in localStorage for the browser.

const TOKEN_KEY = "turnwatch-token";
// Changes at each sign-out. A tab that was suspended at the time finds its own copy out of date.
const GENERATION_KEY = "turnwatch-session-generation";

const UNCONFIRMED_KEY = "turnwatch-sign-out-unconfirmed";
const SIGN_OUT_TIMEOUT_MS = 15_000;
// Another site cannot add a header, so the server accepts the session cookie only with this one.
const COOKIE_HEADERS = { "x-turnwatch-session": "cookie" };

/** Stored in place of a token after single sign-on, whose cookie scripts cannot read. */
export const COOKIE_SESSION = "cookie session";

export const buildAuthHeaders = (token) =>
  token === COOKIE_SESSION ? COOKIE_HEADERS : { authorization: `Bearer ${token}` };

export const hasEverSignedOut = () => getGeneration(localStorage) !== "";

const getGeneration = (storage) => storage.getItem(GENERATION_KEY) ?? "";

export function getToken() {
  if (getGeneration(sessionStorage) !== getGeneration(localStorage)) {
    sessionStorage.removeItem(TOKEN_KEY);
  }
  return sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);
}

export function storeToken(token, { persist = false } = {}) {
  sessionStorage.setItem(GENERATION_KEY, getGeneration(localStorage));
  sessionStorage.setItem(TOKEN_KEY, token);
  if (persist) localStorage.setItem(TOKEN_KEY, token);
}

/** Leaves any other stored token, which may still be valid. */
export function removeToken(token) {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(TOKEN_KEY) === token) storage.removeItem(TOKEN_KEY);
  }
}

/** Signs out every tab. Each reloads, so that no data stays in memory for the next person. */
export async function signOut() {
  const hasCookie = [getToken(), localStorage.getItem(TOKEN_KEY)].includes(COOKIE_SESSION);
  localStorage.removeItem(TOKEN_KEY);
  localStorage.setItem(GENERATION_KEY, Date.now());
  if (hasCookie) {
    document.getElementById("root").style.display = "none";
    const response = await fetch("auth/sign-out", {
      method: "POST",
      headers: COOKIE_HEADERS,
      keepalive: true,
      signal: AbortSignal.timeout(SIGN_OUT_TIMEOUT_MS),
    }).catch(() => null);
    if (!response?.ok) sessionStorage.setItem(UNCONFIRMED_KEY, true);
  }
  location.reload();
}

/** True once, after a sign-out that the server did not confirm. */
export function takeUnconfirmedSignOut() {
  const isUnconfirmed = !!sessionStorage.getItem(UNCONFIRMED_KEY);
  sessionStorage.removeItem(UNCONFIRMED_KEY);
  return isUnconfirmed;
}

export function reloadOnSignOut() {
  const generation = getGeneration(localStorage);
  for (const type of ["storage", "pageshow", "visibilitychange"]) {
    addEventListener(type, () => getGeneration(localStorage) !== generation && location.reload());
  }
}
