// Numbers, times and names as people read them.

const COUNT = new Intl.NumberFormat("en");
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export const formatCount = (count) => COUNT.format(count);
export const toPercent = (fraction) => Math.round(fraction * 100);
export const formatTime = (epochSeconds) => TIME.format(epochSeconds * 1000);
export const formatDate = (epochSeconds) => DATE.format(epochSeconds * 1000);
export const formatDateTime = (seconds) => `${formatDate(seconds)}, ${formatTime(seconds)}`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const formatLabel = (name) => capitalize(name.replaceAll("_", " "));
export const formatChannel = (channel) => (channel === "ivr" ? "Call" : "Chat");
export const pluralize = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatDuration(seconds) {
  const wholeSeconds = Math.max(0, Math.floor(seconds));
  const pad = (number) => String(number % 60).padStart(2, "0");
  const minutes = Math.floor(wholeSeconds / 60);
  if (minutes < 60) return `${minutes}:${pad(wholeSeconds)}`;
  return `${Math.floor(minutes / 60)}h ${pad(minutes)}`;
}
