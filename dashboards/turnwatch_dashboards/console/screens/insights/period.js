// The report's period. The URL holds a preset in `period`, or epoch seconds in `since` and `until`.

import { getDayStart, toDay } from "../../lib/days.js";
import { buildRelativeLink, setParams } from "../../lib/router.js";
import { html } from "../../lib/view.js";

const DEFAULT_PRESET = "7d";
// `days` are the first day and the day after the last, counted from today.
const PRESETS = {
  today: { label: "Today", days: [0, 1] },
  yesterday: { label: "Yesterday", days: [-1, 0] },
  "7d": { label: "7 days", days: [-6, 1] },
  "30d": { label: "30 days", days: [-29, 1] },
};

function getPresetName({ period, since, until }) {
  if (since || until) return null;
  return Object.hasOwn(PRESETS, period) ? period : DEFAULT_PRESET;
}

/** The API's `since` and `until`. */
export function buildPeriodParams(params) {
  const preset = PRESETS[getPresetName(params)];
  if (!preset) return { since: params.since, until: params.until };
  const [since, until] = preset.days.map((offset) => getDayStart(toDay(Date.now() / 1000), offset));
  return { since, until };
}

/** `period` is the loaded report's, which fills a bound that the URL leaves out. */
export function PeriodPicker({ params, period }) {
  const selectedName = getPresetName(params);
  const requested = buildPeriodParams(params);
  const since = Number(requested.since ?? period?.since);
  const until = Number(requested.until ?? period?.until);
  const renderDate = (label, shownSeconds, getBounds) => html`
    <label class="check quiet">
      ${label}
      <input
        type="date"
        required
        min="2000-01-01"
        max=${toDay(Date.now() / 1000)}
        value=${shownSeconds ? toDay(shownSeconds) : ""}
        onChange=${({ target }) =>
          target.validity.valid &&
          setParams({ period: null, ...getBounds(target.value) }, { replace: !selectedName })}
      />
    </label>
  `;
  return html`
    <nav class="segments" aria-label="Period">
      ${Object.entries(PRESETS).map(
        ([name, { label }]) => html`
          <a
            href=${buildRelativeLink({ period: name, since: null, until: null })}
            aria-current=${name === selectedName}
          >
            ${label}
          </a>
        `,
      )}
    </nav>
    ${renderDate("From", since, (day) => ({
      since: getDayStart(day),
      until: Math.max(until || 0, getDayStart(day, 1)),
    }))}
    ${renderDate("To", until - 1, (day) => ({
      since: Math.min(since || Infinity, getDayStart(day)),
      until: getDayStart(day, 1),
    }))}
  `;
}
