// The frame around every screen: navigation, the top bar, banners, modals and toasts.

import { IconButton, Placeholder } from "../components/controls.js";
import { Icon } from "../components/icon.js";
import { ModalOutlet } from "../components/modal.js";
import { Toasts } from "../components/toasts.js";
import { buildLink, route } from "../lib/router.js";
import { signOut } from "../lib/session.js";
import { toggleTheme } from "../lib/theme.js";
import { html, useLayoutEffect, useValue } from "../lib/view.js";
import { liveState, useLiveState } from "../live/store.js";
import { listNavigationScreens, SCREENS } from "../screens/index.js";
import { Banners } from "./banners.js";
import { Header } from "./header.js";
import { showHelp } from "./help.js";
import { announceHandOffs, updateTitle } from "./notifications.js";

export function App() {
  const { screen: screenName, params } = useValue(route);
  const screen = SCREENS.find(({ name }) => name === screenName);
  useLayoutEffect(() => liveState.subscribe(updateTitle), []);
  useLayoutEffect(() => liveState.subscribe(announceHandOffs), []);
  return html`
    <div id="app" data-wall=${!!params.wall}>
      <${Navigation} currentName=${screenName} />
      <div id="content">
        <${Header} title=${screen?.title} />
        <${Banners} />
        <main>
          ${
            screen
              ? html`
                  <${RoleGate} key=${screen.name} isAllowed=${screen.isAllowed}>
                    <${screen.Component} params=${params} />
                  <//>
                `
              : html`<${Placeholder} title="There is no such screen" />`
          }
        </main>
      </div>
      <${ModalOutlet} />
      <${Toasts} />
    </div>
  `;
}

/** A link may lead to a screen whose controls this user cannot use. */
function RoleGate({ isAllowed, children }) {
  const { heartbeat } = useLiveState(); // `children` stays the same object, so it is not rerendered
  if (!isAllowed) return children;
  if (!heartbeat) return html`<p class="placeholder">Loading</p>`;
  return isAllowed()
    ? children
    : html`<${Placeholder} title="This screen needs another role, or access to all bots" />`;
}

function Navigation({ currentName }) {
  useLiveState(); // for the role
  const screens = listNavigationScreens();
  return html`
    <nav id="navigation" aria-label="Screens">
      <img src="console/images/logo.svg" alt="Turnwatch" />
      ${screens.map(
        ({ name, title, icon, shortcut }) => html`
          <a
            key=${name}
            href=${buildLink(name)}
            aria-current=${name === currentName ? "page" : null}
            aria-keyshortcuts="G+${shortcut}"
          >
            <${Icon} name=${icon} />
            ${title}
          </a>
        `,
      )}
      <div>
        <${IconButton} icon="theme" label="Switch between light and dark" onClick=${toggleTheme} />
        <${IconButton} icon="keys" label="Keyboard shortcuts" shortcut="?" onClick=${showHelp} />
        <${IconButton} icon="leave" label="Sign out" onClick=${signOut} />
      </div>
    </nav>
  `;
}
