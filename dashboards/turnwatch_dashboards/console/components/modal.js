// The modal dialog. Its content is a component, so it follows the live state while it is open.

import { html, Observable, useLayoutEffect, useRef, useValue } from "../lib/view.js";
import { Button } from "./controls.js";

const content = new Observable(null);

export const openModal = (vnode) => content.setValue(vnode);
export const closeModal = () => content.setValue(null);
export const ModalOutlet = () => useValue(content);

/** `onConfirm` gets the form's data. The modal stays open if it returns or resolves to false. */
export function Modal({ title, confirmLabel, isDisabled, onConfirm, children }) {
  const element = useRef();
  const isSubmitting = useRef(false);
  useLayoutEffect(() => {
    element.current.showModal();
    element.current.querySelector("input, textarea, .primary")?.focus(); // so that Enter confirms
  }, []);
  const close = () => element.current?.close(); // which restores the focus
  const submit = async (event) => {
    event.preventDefault();
    if (isDisabled || isSubmitting.current) return;
    isSubmitting.current = true;
    if ((await onConfirm(new FormData(event.target))) !== false) close();
    isSubmitting.current = false;
  };
  return html`
    <dialog ref=${element} class="card" aria-labelledby="modal-title" onClose=${closeModal}>
      <form onSubmit=${submit}>
        <h2 id="modal-title">${title}</h2>
        ${children}
        <div class="buttons">
          <${Button} onClick=${close}>${confirmLabel ? "Cancel" : "Close"}<//>
          ${
            confirmLabel &&
            html`<button class="primary" disabled=${isDisabled}>${confirmLabel}</button>`
          }
        </div>
      </form>
    </dialog>
  `;
}

/** `action` starts as the modal closes, and reports its own result. */
export function confirmAction({ title, text, confirmLabel }, action) {
  openModal(html`
    <${Modal} title=${title} confirmLabel=${confirmLabel} onConfirm=${() => void action()}>
      <p>${text}</p>
    <//>
  `);
}
