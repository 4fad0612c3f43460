// A table over a paged resource. The URL parameter `after` holds the cursor.

import { buildRelativeLink } from "../lib/router.js";
import { html, useLayoutEffect, useRef } from "../lib/view.js";
import { Button, Placeholder } from "./controls.js";

/** `resource` is the result of `useResource`; `children` are the rows. */
export function PagedTable({ label, columns, resource, after, emptyText, children }) {
  const { data, error, isLoading, reload } = resource;
  const scroller = useRef();
  useLayoutEffect(() => void (scroller.current.scrollTop = 0), [data]);
  return html`
    <div ref=${scroller} class="table-scroller" aria-busy=${isLoading}>
      <table aria-label=${label}>
        <thead>
          <tr>
            ${columns.map(
              (name) => html`<th scope="col">${name}</th>`,
            )}
          </tr>
        </thead>
        <tbody>${children}</tbody>
      </table>
      ${
        error &&
        html`
          <${Placeholder} title="This could not be loaded">
            <p>${error.message}</p>
            <${Button} onClick=${reload}>Try again<//>
          <//>
        `
      }
      ${!data && !error && html`<p class="placeholder">Loading</p>`}
      ${data && !children.length && html`<${Placeholder} title=${emptyText} />`}
      <nav class="pager" aria-label="Pages">
        ${after && html`<a href=${buildRelativeLink({ after: null })}>Newest</a>`}
        ${
          data?.next &&
          html`<a href=${buildRelativeLink({ after: data.next })} aria-keyshortcuts="N">Older</a>`
        }
      </nav>
    </div>
  `;
}
