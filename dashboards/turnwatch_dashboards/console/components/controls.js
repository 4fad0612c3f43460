// Buttons, tags and fields.

import { route, setParams } from "../lib/router.js";
import { html, useLayoutEffect, useMemo, useRef, useValue } from "../lib/view.js";
import { Icon } from "./icon.js";

const ID_SUFFIX_LENGTH = 8;

/** Ignores a double-click's second click, which could land on the button that undoes the first. */
export function Button({ shortcut, icon, onClick, children, ...attributes }) {
  return html`
    <button
      type="button"
      aria-keyshortcuts=${shortcut}
      onClick=${(event) => event.detail < 2 && onClick?.(event)}
      ...${attributes}
    >
      ${icon && html`<${Icon} name=${icon} />`}${children}
      ${shortcut && children && html`<kbd aria-hidden="true">${shortcut}</kbd>`}
    </button>
  `;
}

export function IconButton({ label, ...attributes }) {
  return html`
    <${Button} class="icon-button" title=${label} aria-label=${label} ...${attributes} />
  `;
}

export function Tag({ tone = "plain", icon, children, ...attributes }) {
  return html`
    <span class="tag" data-tone=${tone} ...${attributes}>
      ${icon && html`<${Icon} name=${icon} />`}${children}
    </span>
  `;
}

/** Shortened in the middle, because ids often share a prefix. */
export function Identifier({ value }) {
  const characters = [...value];
  const suffix = characters.splice(-ID_SUFFIX_LENGTH).join("");
  return html`
    <span class="identifier" dir="auto" title=${value}>
      <span>${characters.join("")}</span>
      <span>${suffix}</span>
    </span>
  `;
}

/** One line of a person's text. In either direction, it is the end that is cut off. */
export function Excerpt({ text }) {
  return html`<span class="excerpt" dir="auto">${text}</span>`;
}

export function Placeholder({ title, children }) {
  return html`
    <div class="placeholder">
      <strong>${title}</strong>
      ${children}
    </div>
  `;
}

export function Field({ label, hint, ...attributes }) {
  return html`
    <label class="field">
      ${label}
      <input dir="auto" autocomplete="off" ...${attributes} />
      ${hint && html`<small>${hint}</small>`}
    </label>
  `;
}

/** A menu for the URL parameter `name`. `resets` are parameters that a change invalidates. */
export function FilterSelect({ name, label, emptyLabel, values, format = String, resets }) {
  const selected = useValue(route).params[name] ?? "";
  const select = useRef();
  const shownValues = useRef([]);
  const isPointerInput = useRef(false);
  const handleChange = ({ target }) => {
    setParams({ ...resets, [name]: target.value });
    if (isPointerInput.current) target.blur(); // or the menu would take the next shortcut key
  };
  // Options must not shift while the menu is open.
  if (!select.current?.matches(":focus") || !shownValues.current.length)
    shownValues.current = values;
  const allValues = [...new Set([...shownValues.current, selected])].filter(Boolean);
  const options = useMemo(
    () =>
      allValues.map(
        (value) => html`<option key=${value} value=${value}>${format(value)}</option>`,
      ),
    [JSON.stringify(allValues)],
  );
  return html`
    <select
      ref=${select}
      aria-label=${label}
      value=${selected}
      hidden=${!allValues.length}
      onPointerDown=${() => (isPointerInput.current = true)}
      onKeyDown=${() => (isPointerInput.current = false)}
      onChange=${handleChange}
    >
      <option value="">${emptyLabel}</option>
      ${options}
    </select>
  `;
}

/** A search box for the URL parameter `q`, which it sets `debounceMs` after the last keystroke. */
export function SearchBox({ placeholder, debounceMs = 0, resets }) {
  const query = useValue(route).params.q ?? "";
  const input = useRef();
  const timer = useRef();
  useLayoutEffect(() => {
    if (input.current.value !== query) input.current.value = query;
    return () => clearTimeout(timer.current);
  }, [query]);
  const applyQuery = () => setParams({ ...resets, q: input.current.value }, { replace: !!query });
  const handleInput = () => {
    clearTimeout(timer.current);
    if (debounceMs) timer.current = setTimeout(applyQuery, debounceMs);
    else applyQuery();
  };
  return html`
    <input
      ref=${input}
      type="search"
      dir="auto"
      placeholder=${placeholder}
      aria-label="Search"
      aria-keyshortcuts="/"
      autocomplete="off"
      onInput=${handleInput}
    />
  `;
}
