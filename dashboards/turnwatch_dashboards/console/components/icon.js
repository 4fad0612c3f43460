// Line icons on a grid of 16.

import { html } from "../lib/view.js";

const CIRCLE = "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8z";
const FACE = `${CIRCLE}M5.9 6.3v.2M10.1 6.3v.2`;
const PATHS = {
  high: "M8 2.5 14 13H2z",
  elevated: "M8 3l5 5-5 5-5-5z",
  low: "M8 6.5a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3z",
  chat: "M4 2.8h8a2 2 0 0 1 2 2v4.4a2 2 0 0 1-2 2H6l-4 2.5V4.8a2 2 0 0 1 2-2z",
  ivr: "M3 2.3h2.5l1.2 3.2-1.5 1.2a8 8 0 0 0 4.1 4.1l1.2-1.5 3.2 1.2V13a1 1 0 0 1-1 1A11 11 0 0 1 2 3.3a1 1 0 0 1 1-1z",
  person:
    "M8 2.2a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4zM2.8 13.8c.4-2.5 2.4-3.8 5.2-3.8s4.8 1.3 5.2 3.8",
  arrow: "M2.5 8h11M9.5 4l4 4-4 4",
  clock: `${CIRCLE}M8 4.5V8l2.3 1.5`,
  pause: "M5.5 3.5v9M10.5 3.5v9",
  eye: "M1.5 8S4 3.5 8 3.5 14.5 8 14.5 8 12 12.5 8 12.5 1.5 8 1.5 8zM8 6.3a1.7 1.7 0 1 0 0 3.4 1.7 1.7 0 0 0 0-3.4z",
  flag: "M3.5 14V2.5H13l-2 3.2 2 3.3H3.5",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  check: "M3 8.5l3.2 3.2L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  theme: `${CIRCLE}M8 1.8v12.4M8 5h4.5M8 8h6M8 11h4.5`,
  keys: "M2.5 4h11a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1h-11a1 1 0 0 1-1-1V5a1 1 0 0 1 1-1zM4.5 6.7h.1M8 6.7h.1M11.4 6.7h.1M5.5 9.5h5",
  leave: "M6 2.5H3v11h3M6.5 8H14M11 5l3 3-3 3",
  negative: `${FACE}M5.5 11c1.2-1.7 3.8-1.7 5 0`,
  positive: `${FACE}M5.5 9.7c1.2 1.7 3.8 1.7 5 0`,
  live: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  history: "M2 8a6 6 0 1 0 1.8-4.3L2 5.5M2 2.5v3h3M8 5v3.2l2.2 1.3",
  insights: "M2 2v12h12M5.5 11V8M8.7 11V4.5M12 11V6.5",
  agents:
    "M6 2.8a2.4 2.4 0 1 0 0 4.8 2.4 2.4 0 0 0 0-4.8zM1.5 13.5C1.8 11.2 3.6 10 6 10s4.2 1.2 4.5 3.5M10.8 3a2.4 2.4 0 0 1 0 4.4M12.3 10.3c1.2.5 2 1.6 2.2 3.2",
  audit:
    "M4 1.8h8a1 1 0 0 1 1 1v10.4a1 1 0 0 1-1 1H4a1 1 0 0 1-1-1V2.8a1 1 0 0 1 1-1zM5.5 5h5M5.5 8h5M5.5 11h3",
  review: `${CIRCLE}M5.2 8.2l2 2 3.6-4`,
  tool: "M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9.2 3l-2.4 10",
  expand: "M9.5 2.5h4v4M13.5 2.5 9 7M6.5 13.5h-4v-4M2.5 13.5 7 9",
  wall: "M2.5 2.5h11a1 1 0 0 1 1 1v7a1 1 0 0 1-1 1h-11a1 1 0 0 1-1-1v-7a1 1 0 0 1 1-1zM5.5 14h5",
  download: "M8 2v8.5M4.5 7 8 10.5 11.5 7M2.5 13.5h11",
  settings: "M2 4.5h6M11 4.5h3M2 11.5h3M8 11.5h6M9.5 2.5v4M6.5 9.5v4",
  plus: "M8 3v10M3 8h10",
};

export function Icon({ name }) {
  return html`
    <svg class="icon icon-${name}" viewBox="0 0 16 16" aria-hidden="true">
      <path d=${PATHS[name]} />
    </svg>
  `;
}
