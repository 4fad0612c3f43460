// The entry point: authenticates, then renders the application or the sign-in form.

import { listenForShortcuts } from "./lib/keyboard.js";
import { getToken, reloadOnSignOut, takeUnconfirmedSignOut } from "./lib/session.js";
import { restoreTheme } from "./lib/theme.js";
import { html, render } from "./lib/view.js";
import { followLiveState } from "./live/relay.js";
import { App } from "./shell/app.js";
import { adoptLinkToken, describeRejection, SignIn } from "./shell/sign-in.js";
import { finishSingleSignOn, UNCONFIRMED_SIGN_OUT } from "./shell/single-sign-on.js";

const root = document.getElementById("root");

restoreTheme();
reloadOnSignOut();
listenForShortcuts();
addEventListener("hashchange", async () => {
  if ((await adoptLinkToken()) === "adopted") location.reload();
});

let problem = await finishSingleSignOn();
if ((await adoptLinkToken()) === "rejected") problem = describeRejection();
if (takeUnconfirmedSignOut()) problem = UNCONFIRMED_SIGN_OUT;
const token = getToken();
if (token) {
  render(
    html`<${App} />`,
    root,
  );
  await followLiveState();
  problem = describeRejection(token);
}
render(
  html`<${SignIn} initialProblem=${problem} />`,
  root,
);
