// The live stream. It is read with fetch, because EventSource cannot send the token in a header.

import { sendRequest } from "../lib/api.js";

const READ_TIMEOUT_MS = 5000; // the server sends a heartbeat every second

/** Calls `onUpdate` with each event, until the stream ends or fails, or `signal` aborts it. */
export async function readStream(onUpdate, signal) {
  const connection = new AbortController();
  const startTimeout = () => setTimeout(() => connection.abort(), READ_TIMEOUT_MS);
  let timeout = startTimeout();
  try {
    const options = { signal: AbortSignal.any([connection.signal, signal]) };
    const response = await sendRequest("GET", "live", options);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let partialLine = "";
    for (let chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(timeout);
      timeout = startTimeout();
      const lines = chunk.value.split("\n");
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop();
      for (const line of lines) if (line.startsWith("data:")) onUpdate(JSON.parse(line.slice(5)));
    }
  } finally {
    clearTimeout(timeout);
    connection.abort();
  }
}
