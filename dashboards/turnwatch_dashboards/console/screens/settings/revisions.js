// The versions of one section of the settings, each with what it changed, and undo.

import { Button, Tag } from "../../components/controls.js";
import { confirmAction } from "../../components/modal.js";
import { sendCommand } from "../../components/toasts.js";
import { formatChange } from "../../lib/actions.js";
import { useResource } from "../../lib/api.js";
import { formatDateTime } from "../../lib/format.js";
import { html, useEffect, useRef, useState } from "../../lib/view.js";
import { isAdmin } from "../../live/store.js";

/**
 * It loads again when `refreshKey` changes, and calls `onRestore` after an undo.
 * `describeChanges` turns a version's changes into lines of text. `listWarnings` does that for the
 * value that is about to be restored.
 */
export function RevisionHistory({
  section,
  refreshKey,
  onRestore,
  describeChanges = (changes) => changes.map(formatChange),
  listWarnings = () => [],
}) {
  const path = `settings/${section}/revisions`;
  const [after, setAfter] = useState(null);
  const [currentVersion, setCurrentVersion] = useState(null);
  const { data, error, reload } = useResource(path, { after });
  const showNewest = () => (setAfter(null), reload());
  const loadedKey = useRef(refreshKey);
  useEffect(() => {
    if (loadedKey.current !== refreshKey) showNewest();
    loadedKey.current = refreshKey;
  }, [refreshKey]);
  useEffect(() => void (data && !after && setCurrentVersion(data.revisions[0].version)), [data]);
  const restore = (version) => {
    const { value } = data.revisions.find((revision) => revision.version === version);
    const prompt = {
      title: `Go back to version ${version}?`,
      text: ["It applies at once, as a new version.", ...listWarnings(value)].join(" "),
      confirmLabel: "Go back",
    };
    confirmAction(prompt, async () => {
      await sendCommand("POST", `${path}/${version}/restore`, {
        params: { base_version: currentVersion },
        success: `Version ${version} is in force again`,
        failure: "Not restored",
      });
      showNewest();
      onRestore?.();
    });
  };
  const renderVersion = ({ version, at, actor, restored_version, changes }, index) => {
    const isCurrent = version === currentVersion;
    const target = isCurrent ? data.revisions[index + 1]?.version : version;
    return html`
      <li key=${version}>
        <header>
          <strong>Version ${version}</strong>
          ${isCurrent && html`<${Tag} tone="good">In force<//>`}
          ${restored_version && html`<${Tag}>As version ${restored_version}<//>`}
          <span class="spacer" />
          ${
            isAdmin() &&
            data.is_restorable &&
            target > 0 &&
            html`<${Button} onClick=${() => restore(target)}>${isCurrent ? "Undo" : "Restore"}<//>`
          }
        </header>
        <p class="quiet"><bdi>${actor}</bdi>, ${formatDateTime(at)}</p>
        ${describeChanges(changes).map((line) => html`<p dir="auto">${line}</p>`)}
      </li>
    `;
  };
  return html`
    <section class="revisions" aria-label="History">
      <h2>History</h2>
      ${
        error &&
        html`
          <p class="problem" role="alert">The history could not be loaded: ${error.message}</p>
          <${Button} onClick=${reload}>Try again<//>
        `
      }
      <ol>${data?.revisions.map(renderVersion)}</ol>
      <div class="buttons">
        ${after && html`<${Button} onClick=${showNewest}>Newest<//>`}
        ${data?.next && html`<${Button} onClick=${() => setAfter(data.next)}>Older<//>`}
      </div>
    </section>
  `;
}
