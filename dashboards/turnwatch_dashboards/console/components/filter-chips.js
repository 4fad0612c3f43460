// History's filters that have no menu. They come with a link from Insights, and can be removed.

import { formatChannel, formatDateTime, formatLabel } from "../lib/format.js";
import { setParams } from "../lib/router.js";
import { html } from "../lib/view.js";
import { Excerpt, IconButton } from "./controls.js";

// By URL parameter, which is the API's too: the chip's text.
export const CHIP_FILTERS = {
  since: (seconds) => `From ${formatInstant(seconds)}`,
  until: (seconds) => `Before ${formatInstant(seconds)}`,
  bots: (array) => `Only ${array.replace(/^\["|"\]$/g, "").replaceAll('","', ", ")}`,
  has_bot_id: (value) => (value === "false" ? "No bot id" : "With a bot id"),
  channel: formatChannel,
  condition: formatLabel,
  prompt: (name) => `Reached: ${name}`,
  failed_prompt: (name) => `Failed at: ${name}`,
  tool: (name) => `Called: ${name}`,
  failed_tool: (name) => `Failed call of: ${name}`,
  subject: () => "One subject",
  arm: (arm) => `Flagged, ${arm} side of the trial`,
};

const formatInstant = (text) => (Math.abs(text) < 2 ** 32 ? formatDateTime(Number(text)) : text);

/** `resets` are parameters that a change invalidates. */
export function FilterChips({ params, resets }) {
  return Object.entries(CHIP_FILTERS)
    .filter(([name]) => params[name])
    .map(([name, format]) => {
      const text = format(params[name]);
      return html`
        <span key=${name} class="chip" title=${text}>
          <${Excerpt} text=${text} />
          <${IconButton}
            icon="close"
            label="Remove the filter: ${text}"
            onClick=${() => setParams({ ...resets, [name]: null })}
          />
        </span>
      `;
    });
}
