// Days in this computer's time zone, written as a date field holds them: 2026-05-31.

const DAYS = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const MINUTES = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});

export function toDay(epochSeconds) {
  const date = new Date(epochSeconds * 1000);
  const parts = [date.getFullYear(), date.getMonth() + 1, date.getDate()];
  return parts.map((part) => String(part).padStart(2, "0")).join("-");
}

/** In epoch seconds: the start of the day that is `offsetDays` after `day`. */
export function getDayStart(day, offsetDays = 0) {
  const date = new Date(`${day}T00:00`);
  return date.setDate(date.getDate() + offsetDays) / 1000;
}

/** As dates if it consists of whole days, and else with its times. */
export function formatPeriod({ since, until }) {
  const isWholeDays = [since, until].every((bound) => getDayStart(toDay(bound)) === bound);
  if (isWholeDays) return DAYS.formatRange(since * 1000, Math.max(since, until - 1) * 1000);
  return MINUTES.formatRange(since * 1000, until * 1000);
}
