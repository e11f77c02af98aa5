// Figures and times as text. A figure that is not known yet is a dash.

const UNKNOWN = "–";

function numbers(options, unit = "") {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (Number.isFinite(value) ? format.format(value) + unit : UNKNOWN);
}

export const whole = numbers({ maximumFractionDigits: 0 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
const threeDigits = numbers({ maximumSignificantDigits: 3 });
const oneDecimal = numbers({ maximumFractionDigits: 1 });

/** Like 0.5, 942, 12.3k or 4.56M. */
export function brief(value) {
  if (!Number.isFinite(value) || value < 10) return oneDecimal(value);
  const prefixes = ["", "k", "M", "G", "T", "P"];
  while (value >= 999.5 && prefixes.length > 1) {
    value /= 1000;
    prefixes.shift();
  }
  return (prefixes[0] ? threeDigits(value) : whole(value)) + prefixes[0];
}

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [days, hours, minutes] = [86400, 3600, 60].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes % 60} min`;
  return minutes ? `${minutes} min` : `${seconds} s`;
}

/** In the reader's time zone, with the date unless it is today. */
export function clock(time) {
  const moment = new Date(time);
  const isToday = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString("en-GB", { timeStyle: "medium", dateStyle: isToday ? undefined : "medium" });
}
