// The settings, in tabs. A tab's module exports by default:
//   name       the value of the URL parameter `tab`
//   title
//   isAllowed  optional: whether this user sees it
//   Component  rendered with the URL's `params`

import { Placeholder } from "../../components/controls.js";
import { buildLink } from "../../lib/router.js";
import { html } from "../../lib/view.js";
import { live, useLiveState } from "../../live/store.js";
import access from "./access.js";
import models from "./models.js";
import notifications from "./notifications.js";
import policy from "./policy/index.js";

const TABS = [
  policy,
  models,
  notifications,
  access,
];

export default {
  name: "settings",
  title: "Settings",
  icon: "settings",
  shortcut: "S",
  isAllowed: () => !live.heartbeat?.bots, // the settings concern every bot
  Component: SettingsScreen,
};

function SettingsScreen({ params }) {
  useLiveState(); // for the role
  const tabs = TABS.filter(({ isAllowed }) => isAllowed?.() ?? true);
  const current = params.tab ? tabs.find(({ name }) => name === params.tab) : tabs[0];
  return html`
    <section id="settings" class="page">
      <nav class="tabs" aria-label="Settings">
        ${tabs.map(
          ({ name, title }) => html`
            <a
              key=${name}
              href=${buildLink("settings", { tab: name })}
              aria-current=${name === current?.name ? "page" : null}
            >
              ${title}
            </a>
          `,
        )}
      </nav>
      <div class="tab-content">
        ${
          current
            ? html`<${current.Component} params=${params} />`
            : html`<${Placeholder} title="These settings do not exist, or need another role" />`
        }
      </div>
    </section>
  `;
}
