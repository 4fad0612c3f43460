// Signing in, by the form or by a link. A token is verified before it replaces the stored one.

import { Button, Field } from "../components/controls.js";
import { showToast } from "../components/toasts.js";
import { callApi } from "../lib/api.js";
import { route, setParams } from "../lib/router.js";
import { COOKIE_SESSION, getToken, storeToken } from "../lib/session.js";
import { html, useLayoutEffect, useState } from "../lib/view.js";
import { startSingleSignOn, useSignInUrl } from "./single-sign-on.js";

const REJECTIONS = {
  401: "That token was not accepted.",
  403: "That token may only send events. Use a viewer, supervisor or admin token.",
};

export const describeRejection = (token) =>
  token === COOKIE_SESSION ? "Your session has ended. Sign in again." : REJECTIONS[401];

/** Resolves to the error, or to null if the server accepts the token. */
const verifyToken = (token) =>
  callApi("GET", "session", { token }).then(
    () => null,
    (error) => error,
  );

/** Resolves to "adopted", "rejected" or null. The token leaves the URL, which people share. */
export async function adoptLinkToken() {
  const { token } = route.value.params;
  if (!token) return null;
  setParams({ token: null }, { replace: true });
  const error = await verifyToken(token);
  if (error && getToken()) {
    showToast("danger", "The link's token was not accepted, so you stay signed in as before.");
    return null;
  }
  if (error?.isTokenRejected) return "rejected";
  storeToken(token);
  return "adopted";
}

export function SignIn({ initialProblem }) {
  const [problem, setProblem] = useState(initialProblem);
  const signInUrl = useSignInUrl();
  useLayoutEffect(() => {
    document.title = "Sign in · Turnwatch";
    const isTyping = document.querySelector("[name=token]").value;
    if (!isTyping) document.querySelector("#sign-in :is(button, input)").focus();
  }, [signInUrl]);
  const submit = async (event) => {
    event.preventDefault();
    const fields = new FormData(event.target);
    const token = fields.get("token").trim();
    const error = await verifyToken(token);
    if (error?.isTokenRejected) return setProblem(REJECTIONS[error.status]);
    if (error) return setProblem(`The token could not be checked: ${error.message}.`);
    storeToken(token, { persist: fields.has("persist") });
    location.reload();
  };
  return html`
    <form id="sign-in" class="card" onSubmit=${submit}>
      <h1>
        <img src="console/images/logo.svg" alt="" />
        Turnwatch
      </h1>
      ${problem && html`<p class="problem" role="alert">${problem}</p>`}
      ${
        signInUrl &&
        html`
          <${Button} class="primary" onClick=${() => startSingleSignOn(signInUrl)}>
            Continue with single sign-on
          <//>
        `
      }
      <p>${signInUrl ? "Or use" : "Sign in with"} a viewer, supervisor or admin token.</p>
      <${Field}
        label="Access token"
        name="token"
        type="password"
        autocomplete="current-password"
        required
      />
      <label class="check">
        <input name="persist" type="checkbox" />
        Stay signed in on this browser
      </label>
      <button class=${signInUrl ? null : "primary"}>Sign in</button>
    </form>
  `;
}
