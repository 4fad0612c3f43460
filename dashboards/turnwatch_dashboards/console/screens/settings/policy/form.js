// One key of the policy, as a row of the form.

import { html } from "../../../lib/view.js";
import { getValue, toDisplayValue } from "./fields.js";

/** `onEdit` gets `[path, value]`. In an exception, a checkbox says whether the key is set. */
export function PolicyField({ field, scope, policy, note, onEdit }) {
  const path = [...scope, field.name];
  const ownValue = getValue(policy, path);
  const isInherited = ownValue === undefined;
  const value = isInherited ? getValue(policy, [field.name]) : ownValue;
  const id = `policy-${field.name}`;
  const Control = field.options ? OptionControl : InputControl;
  return html`
    <div class="policy-field">
      ${
        scope.length > 0 &&
        html`
          <input
            type="checkbox"
            aria-label=${`Differs here: ${field.label}`}
            checked=${!isInherited}
            onChange=${() => onEdit([path, isInherited ? value : undefined])}
          />
        `
      }
      <div>
        <label for=${id}>${field.label}</label>
        <small class="quiet">${field.hint} ${note}</small>
      </div>
      <${Control}
        key=${isInherited}
        id=${id}
        field=${field}
        value=${value}
        disabled=${isInherited}
        onEdit=${(newValue) => onEdit([path, newValue])}
      />
    </div>
  `;
}

function OptionControl({ field: { options }, value, onEdit, ...attributes }) {
  return html`
    <select
      value=${String(value)}
      onChange=${({ target }) => onEdit(options[target.selectedIndex][0])}
      ...${attributes}
    >
      ${options.map(([option, text]) => html`<option value=${String(option)}>${text}</option>`)}
    </select>
  `;
}

/** Uncontrolled, so that a half-typed number is not rewritten. */
function InputControl({ field, value, onEdit, ...attributes }) {
  const handleInput = ({ target }) => {
    const text = target.value.trim();
    if (!text) onEdit(null);
    else if (target.type === "text") onEdit(text);
    else onEdit(Number((Number(text) / (field.scale ?? 1)).toFixed(8)));
  };
  return html`
    <input
      dir="auto"
      autocomplete="off"
      placeholder=${field.emptyText}
      defaultValue=${toDisplayValue(field, value) ?? ""}
      onInput=${handleInput}
      ...${field.input}
      ...${attributes}
    />
  `;
}
