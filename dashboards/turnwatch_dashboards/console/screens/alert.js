// One alert as a page of its own, firing or resolved. A notification links here.

import { Placeholder } from "../components/controls.js";
import { useResource } from "../lib/api.js";
import { html } from "../lib/view.js";
import { Alert } from "../shell/banners.js";

const REFRESH_MS = 5000;

export default {
  name: "alert",
  title: "Alert",
  Component: AlertScreen,
};

function AlertScreen({ params }) {
  const path = `alerts/${encodeURIComponent(params.alert)}`;
  const { data, error } = useResource(path, {}, { refreshMs: REFRESH_MS });
  if (!data) return html`<${Placeholder} title=${error?.message ?? "Loading"} />`;
  return html`<section id="alert" class="page"><${Alert} ...${data} isPage /></section>`;
}
