// One dialog as a page of its own.

import { DialogPanel } from "../dialog/panel.js";
import { html } from "../lib/view.js";

export default {
  name: "dialog",
  title: "Dialog",
  Component: ({ params }) =>
    params.dialog &&
    html`<${DialogPanel} params=${params} isPage />`,
};
