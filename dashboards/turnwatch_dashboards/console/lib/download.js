// Saving a response as a file. A plain link would not carry the caller's credentials.

import { sendRequest } from "./api.js";

const TIMEOUT_MS = 120_000;

/** The file is named as `path`. */
export async function downloadFile(path, params) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await sendRequest("GET", path, { params, signal });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: path }).click();
  URL.revokeObjectURL(href);
}
