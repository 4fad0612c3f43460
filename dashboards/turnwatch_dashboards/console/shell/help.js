// The list of keyboard shortcuts.

import { Modal, openModal } from "../components/modal.js";
import { html } from "../lib/view.js";
import { listNavigationScreens } from "../screens/index.js";

// Each is a description, a key, and optionally a conjunction and a second key.
const SHORTCUTS = [
  ["Next dialog", "J", "or", "↓"],
  ["Previous dialog", "K", "or", "↑"],
  ["Claim", "C"],
  ["Hand off, or move", "H"],
  ["Retry a handoff", "T"],
  ["Cancel a handoff", "X"],
  ["Dismiss until it is worse", "D"],
  ["Undo a claim or dismissal", "U"],
  ["Right call", "R"],
  ["False alarm", "F"],
  ["Open as a page", "O"],
  ["Close the dialog", "Esc"],
  ["Views", "1", "to", "6"],
  ["Search", "/"],
  ["Wall display", "W"],
  ["This list", "?"],
];

export function showHelp() {
  const screenShortcuts = listNavigationScreens().map(
    ({ title, shortcut }) => [`Go to ${title}`, "G", "then", shortcut],
  );
  openModal(html`
    <${Modal} title="Keyboard shortcuts">
      <dl class="shortcuts">
        ${[...SHORTCUTS, ...screenShortcuts].map(
          ([description, key, conjunction, secondKey]) => html`
            <div>
              <dt>${description}</dt>
              <dd>
                <kbd>${key}</kbd>
                ${
                  secondKey &&
                  html`
                    ${` ${conjunction} `}
                    <kbd>${secondKey}</kbd>
                  `
                }
              </dd>
            </div>
          `,
        )}
      </dl>
    <//>
  `);
}
