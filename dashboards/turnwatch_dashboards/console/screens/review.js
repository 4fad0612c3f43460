// The review queue: label ended dialogs, so that each bot's learner has outcomes to learn from.

import { Button, FilterSelect, Placeholder } from "../components/controls.js";
import { sendCommand } from "../components/toasts.js";
import { getDialogPath } from "../dialog/loader.js";
import { Transcript } from "../dialog/transcript.js";
import { useResource } from "../lib/api.js";
import { formatCount, formatDateTime, formatLabel, pluralize, toPercent } from "../lib/format.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/view.js";
import { canSupervise, getDialogKey, live } from "../live/store.js";

const BATCH_SIZE = 20;
const MAX_BATCH_SIZE = 200;
const OUTCOMES = ["solved", "partially_solved", "not_solved"];

export default {
  name: "review",
  title: "Review",
  icon: "review",
  shortcut: "R",
  isAllowed: canSupervise,
  Component: ReviewScreen,
};

function ReviewScreen({ params: { bot } }) {
  // Storage follows an answer by a moment, and a skipped dialog stays in the server's queue.
  const [answeredKeys, setAnsweredKeys] = useState([]);
  const [skippedKeys, setSkippedKeys] = useState([]);
  const limit = Math.min(BATCH_SIZE + skippedKeys.length, MAX_BATCH_SIZE);
  const queue = useResource("review", { bot_id: bot, limit });
  const { data: filterValues } = useResource("dialog-filters");
  const doneKeys = new Set([...answeredKeys, ...skippedKeys]);
  const isPending = (candidate) =>
    !doneKeys.has(getDialogKey(candidate)) && (!bot || candidate.bot_id === bot);
  // A reload may reorder the queue, but must not replace the dialog that is being read.
  const current = useRef();
  const dialog = (current.current = [current.current, ...(queue.data?.dialogs ?? [])].find(
    (candidate) => candidate && isPending(candidate),
  ));
  const key = dialog && getDialogKey(dialog);
  useLayoutEffect(() => {
    if (answeredKeys.length && (!dialog || answeredKeys.length % (BATCH_SIZE / 2) === 0))
      queue.reload();
  }, [answeredKeys]);
  const answer = async (outcome) => {
    const body = { dialog_id: dialog.dialog_id, episode: dialog.episode, outcome };
    if (await sendCommand("POST", "review", { body, failure: "Not stored" }))
      setAnsweredKeys((keys) => [...keys, key]);
  };
  return html`
    <div id="review" class="split">
      <section class="page">
        <div class="toolbar">
          <${FilterSelect}
            name="bot"
            label="Bot"
            emptyLabel="All bots"
            values=${filterValues?.bot_id ?? []}
          />
          <span class="spacer" />
          <span class="quiet">${`${formatCount(answeredKeys.length)} labelled so far`}</span>
        </div>
        ${
          dialog
            ? html`
                <${Question}
                  key=${key}
                  dialog=${dialog}
                  onAnswer=${answer}
                  onSkip=${() => setSkippedKeys([...skippedKeys, key])}
                />
              `
            : html`
                <${Placeholder}
                  title=${queue.error?.message ?? (queue.isLoading ? "Loading" : "Nothing is left to review")}
                >
                  <${Button} onClick=${queue.reload}>Check again<//>
                <//>
              `
        }
      </section>
      <aside aria-label="Measured quality">
        ${
          queue.data &&
          html`
            <${Quality}
              botId=${bot ?? dialog?.bot_id ?? null}
              scope=${bot ?? live.heartbeat.bots?.join(", ") ?? "all bots"}
              report=${queue.data}
            />
          `
        }
      </aside>
    </div>
  `;
}

/** It shows no score, which would bias the answer. */
function Question({ dialog, onAnswer, onSkip }) {
  const { data: detail, error } = useResource(getDialogPath(dialog.dialog_id), {
    episode: dialog.episode,
  });
  const [isSending, setSending] = useState(false);
  const send = async (outcome) => {
    setSending(true);
    await onAnswer(outcome);
    setSending(false);
  };
  const facts = [
    dialog.bot_id,
    formatDateTime(dialog.occurred_at),
    pluralize(dialog.turn_count, "turn"),
  ];
  return html`
    <div class="subject">
      <h2 dir="auto">${dialog.dialog_id}</h2>
      <span class="quiet">${facts.filter(Boolean).join(" · ")}</span>
    </div>
    <${Transcript} key=${!detail} detail=${detail} problem=${error?.message} hidesScores />
    <div class="question buttons">
      <strong>Was the customer's problem solved?</strong>
      ${OUTCOMES.map(
        (outcome, index) => html`
          <${Button}
            shortcut=${index + 1}
            disabled=${!detail || isSending}
            onClick=${() => send(outcome)}
          >
            ${formatLabel(outcome)}
          <//>
        `,
      )}
      <${Button} class="link" shortcut="S" onClick=${onSkip}>Skip<//>
    </div>
  `;
}

function Quality({ botId, scope, report: { sample, judge } }) {
  const { data: models } = useResource("models", {}, { refreshMs: 10_000 });
  const learner = models?.learners.find(({ bot_id }) => (bot_id || null) === botId);
  const renderSection = (title, figures, note) => html`
    <section>
      <h3>${title}</h3>
      <dl class="figures">
        ${Object.entries(figures).map(
          ([name, value]) => html`
            <div>
              <dt>${name}</dt>
              <dd>${value ?? "–"}</dd>
            </div>
          `,
        )}
      </dl>
      <p class="quiet">${note}</p>
    </section>
  `;
  const formatShare = (count, total) => (total ? `${toPercent(count / total)}%` : null);
  const learnerState = learner?.calibration_id
    ? "The learner is in charge."
    : `The learner is not in charge: ${learner?.obstacle ?? "it has no labels yet"}.`;
  return html`
    <div class="summary">
      ${renderSection(
        botId ? `The model, for ${botId}` : "The model",
        {
          Labels: formatCount(learner?.dialogs ?? 0),
          "General loss": learner?.frozen_loss.toFixed(2),
          "Learner's loss": learner?.learner_loss.toFixed(2),
        },
        `Log loss on dialogs that were predicted before they were learnt; lower is better. ${learnerState}`,
      )}
      ${renderSection(
        `Random sample of ${scope}`,
        {
          Labelled: formatCount(sample.labelled),
          Failed: formatShare(sample.failed, sample.labelled),
          Interval: sample.interval?.map(toPercent).join("–").concat("%"),
        },
        "Part of the queue is drawn at random, so this estimates the true failure rate.",
      )}
      ${
        judge.compared > 0 &&
        renderSection(
          "The automatic judge",
          {
            Compared: formatCount(judge.compared),
            Agreed: formatShare(judge.agreed, judge.compared),
            Kappa: judge.kappa?.toFixed(2),
          },
          "How often its label was the same as a person's.",
        )
      }
    </div>
  `;
}
