// Watch lists: a few example sentences describe a subject, and dialogs that raise it are marked.

import { Button, Field, Placeholder, Tag } from "../components/controls.js";
import { confirmAction } from "../components/modal.js";
import { sendCommand } from "../components/toasts.js";
import { getDialogParams } from "../dialog/loader.js";
import { callApi, useResource } from "../lib/api.js";
import { formatCount, pluralize } from "../lib/format.js";
import { buildLink, setParams } from "../lib/router.js";
import { html, useRef, useState } from "../lib/view.js";
import { canSuperviseAllBots } from "../live/store.js";

const REFRESH_MS = 2000; // storage follows a change by a moment
const PREVIEW_TIMEOUT_MS = 60_000;
const ACTIONS = {
  tag: "Tag the dialog",
  alert: "Tag it and raise an alert",
  handoff: "Tag it and hand it off",
};
const NEW_LIST = { examples: [], counter_examples: [], action: "tag", threshold: 1 };

export default {
  name: "watch-lists",
  title: "Watch lists",
  icon: "eye",
  shortcut: "W",
  isAllowed: canSuperviseAllBots,
  Component: WatchListsScreen,
};

const getListPath = (name) => `watchlists/${encodeURIComponent(name)}`;
const splitLines = (text) =>
  text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);

function WatchListsScreen({ params }) {
  const { data, error } = useResource("watchlists", {}, { refreshMs: REFRESH_MS });
  const lists = useRef();
  lists.current = data?.watchlists ?? lists.current; // a failed refresh must not discard a draft
  if (!lists.current)
    return html`<${Placeholder} title=${error?.message ?? "Loading"} />`;
  const selected = lists.current.find(({ name }) => name === params.name);
  return html`
    <div id="watch-lists">
      <nav aria-label="Watch lists">
        ${lists.current.map(
          (list) => html`
            <a
              key=${list.name}
              href=${buildLink("watch-lists", { name: list.name })}
              aria-current=${list === selected}
            >
              <bdi>${list.name}</bdi>
              <${Tag}>${list.action}<//>
            </a>
          `,
        )}
        <a href=${buildLink("watch-lists")} aria-current=${!selected} aria-keyshortcuts="N">
          New watch list
        </a>
      </nav>
      <${Editor} key=${selected?.name ?? ""} list=${selected ?? NEW_LIST} lists=${lists.current} />
    </div>
  `;
}

function Editor({ list: currentList, lists }) {
  const [list] = useState(currentList);
  const form = useRef();
  const [preview, setPreview] = useState({});
  const readList = () => {
    const fields = Object.fromEntries(new FormData(form.current));
    return {
      examples: splitLines(fields.examples),
      counter_examples: splitLines(fields.counter_examples),
      action: fields.action,
      bot_id: fields.bot_id.trim() || null,
      threshold: Number(fields.threshold),
    };
  };
  const loadPreview = async () => {
    setPreview({ message: "Reading the latest dialogs" });
    const options = { body: readList(), signal: AbortSignal.timeout(PREVIEW_TIMEOUT_MS) };
    setPreview(
      await callApi("POST", "watchlists/preview", options).then(
        (result) => ({ result }),
        (error) => ({ message: `No preview: ${error.message}` }),
      ),
    );
  };
  const save = (event) => {
    event.preventDefault();
    const name = list.name ?? form.current.elements.list_name.value.trim();
    const send = async () => {
      const options = {
        body: readList(),
        success: "Saved. It applies to turns from now on.",
        failure: "Not saved",
      };
      if (await sendCommand("PUT", getListPath(name), options)) setParams({ name });
    };
    if (list.name || !lists.some((other) => other.name === name)) return send();
    confirmAction(
      {
        title: `Replace ${name}?`,
        text: "A watch list has this name already.",
        confirmLabel: "Replace",
      },
      send,
    );
  };
  const remove = () =>
    confirmAction(
      {
        title: `Remove ${list.name}?`,
        text: "Dialogs keep the tags that it gave them.",
        confirmLabel: "Remove",
      },
      () => sendCommand("DELETE", getListPath(list.name), { failure: "Not removed" }),
    );
  const renderLines = (label, name, hint, rows) => html`
    <label class="field">
      ${label}
      <textarea name=${name} dir="auto" rows=${rows} defaultValue=${list[name].join("\n")} />
      <small>${hint}</small>
    </label>
  `;
  return html`
    <form ref=${form} onSubmit=${save}>
      ${
        list.name
          ? html`<h2 dir="auto">${list.name}</h2>`
          : html`<${Field} label="Name" name="list_name" maxlength="60" required />`
      }
      ${renderLines("Examples", "examples", "3 to 30 things that a customer might say, one a line", 6)}
      ${renderLines("Counter-examples", "counter_examples", "Optional: similar sentences that must not match", 3)}
      <label class="field">
        On a match
        <select name="action">
          ${Object.entries(ACTIONS).map(
            ([value, text]) => html`
              <option value=${value} defaultSelected=${value === list.action}>${text}</option>
            `,
          )}
        </select>
      </label>
      <div class="buttons">
        <${Field}
          label="Bot"
          name="bot_id"
          placeholder="Every bot"
          defaultValue=${list.bot_id ?? ""}
        />
        <${Field}
          label="Threshold"
          name="threshold"
          type="number"
          min="0.2"
          max="3"
          step="any"
          hint="Higher matches less"
          defaultValue=${list.threshold}
          required
        />
      </div>
      <div class="buttons">
        <${Button} onClick=${loadPreview}>Preview<//>
        <button class="primary">Save</button>
        <span class="spacer" />
        ${list.name && html`<${Button} onClick=${remove}>Remove<//>`}
      </div>
    </form>
    <section class="summary" aria-label="Preview">
      ${
        preview.result
          ? html`<${Preview} ...${preview.result} />`
          : html`
              <p class="placeholder">
                ${preview.message ?? "Preview shows what this list would match in the latest dialogs."}
              </p>
            `
      }
    </section>
  `;
}

function Preview({ dialogs, matched, matches, near_misses }) {
  const renderMessages = (title, messages) =>
    messages.length > 0 &&
    html`
      <section>
        <h3>${title}</h3>
        ${messages.map(
          (message) => html`
            <div class="message">
              <a
                dir="auto"
                href=${buildLink("dialog", getDialogParams(message))}
                target="_blank"
                rel="opener"
              >
                ${message.text}
              </a>
              <span class="quiet">${message.score.toFixed(2)}</span>
            </div>
          `,
        )}
      </section>
    `;
  return html`
    <h2>${`It matches ${formatCount(matched)} of the latest ${pluralize(dialogs, "dialog")}`}</h2>
    ${renderMessages("Matches", matches)}
    ${renderMessages("Just below the threshold", near_misses)}
  `;
}
