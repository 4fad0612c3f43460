// One stream for all tabs with the same token: over HTTP/1.1 a browser opens at most six
// connections to a host. The leader reads the stream and relays it. Leaders are elected over a
// BroadcastChannel, because Web Locks need HTTPS and the page's policy allows no shared worker.

import { sleep } from "../lib/api.js";
import { getToken, removeToken } from "../lib/session.js";
import { applyUpdate, buildSnapshot, live, markDisconnected } from "./store.js";
import { readStream } from "./stream.js";

const ELECTION_TIMEOUT_MS = 100;
const LEADER_TIMEOUT_MS = 3000;
const RETRY_DELAY_MS = 1000;

/** Keeps the store current through any outage. Resolves when the server rejects the token. */
export function followLiveState() {
  return new Promise((resolve) => new Relay(getToken(), resolve));
}

class Relay {
  #tabId = Math.random();
  #leaderId = null;
  #leadership = null; // an AbortController while this tab leads
  #electionTimer;
  #channel;
  #onRejected;

  constructor(token, onRejected) {
    this.#channel = new BroadcastChannel(`turnwatch-live ${token}`);
    this.#channel.onmessage = ({ data }) => this.#receive(data);
    this.#onRejected = () => {
      this.#channel.onmessage = null;
      this.#leadership = null;
      removeToken(token);
      onRejected();
    };
    addEventListener("pagehide", () => this.#leadership && this.#post({ type: "resign" }));
    this.#post({ type: "join" });
    this.#scheduleElection(ELECTION_TIMEOUT_MS);
  }

  #post(message) {
    this.#channel.postMessage({ senderId: this.#tabId, ...message });
  }

  #receive({ type, senderId, update }) {
    if (type === "join") {
      const isConnected = live.connection === "connected";
      if (this.#leadership && isConnected) this.#post({ type: "update", update: buildSnapshot() });
    } else if (type === "resign") {
      if (!this.#leadership) this.#scheduleElection(0);
    } else if (!this.#leadership || senderId < this.#tabId) {
      this.#follow(senderId, update);
    }
  }

  #follow(leaderId, update) {
    this.#leadership?.abort();
    this.#leadership = null;
    this.#scheduleElection(LEADER_TIMEOUT_MS);
    // Another leader's stream is at another position, so its deltas need its snapshot.
    if (leaderId !== this.#leaderId && !update.changes?.reset) this.#post({ type: "join" });
    this.#leaderId = leaderId;
    applyUpdate(update);
  }

  /** The jitter makes it unlikely that two tabs start at once. */
  #scheduleElection(delayMs) {
    clearTimeout(this.#electionTimer);
    const jitterMs = this.#tabId * ELECTION_TIMEOUT_MS;
    this.#electionTimer = setTimeout(() => this.#lead(), delayMs + jitterMs);
  }

  /** During an outage no leader relays anything, so every tab detects it, and retries. */
  async #lead() {
    const { signal } = (this.#leadership = new AbortController());
    this.#leaderId = this.#tabId;
    const relayUpdate = (update) => {
      this.#post({ type: "update", update });
      applyUpdate(update);
    };
    while (!signal.aborted) {
      try {
        await readStream(relayUpdate, signal);
      } catch (error) {
        if (error.isTokenRejected) return this.#onRejected();
        if (signal.aborted) return;
        console.warn("The live stream failed:", error);
      }
      markDisconnected();
      await sleep(RETRY_DELAY_MS);
    }
  }
}
