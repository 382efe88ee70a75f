// Numbers, times and statuses as an operator reads them.

import { badge, h } from "./dom.js";

const NOTHING = "–";
const two = (number) => String(number).padStart(2, "0");

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const plural = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;
export const withUnit = (text, unit) => (unit && text !== NOTHING ? `${text}\u00a0${unit}` : text);
export const percent = (share) => (share === null ? NOTHING : `${Math.round(100 * share)}%`);

export function number(value, digits = 7) {
  if (value === null) return NOTHING;
  return String(Math.abs(value) >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

// Shows a sensor's values to the second digit of its band's half width: more would be noise.
export function rounding({ forecasts: [{ value, lower, upper }] }) {
  const margin = upper === null ? 0 : (upper - lower) / 2;
  if (!(margin > 1e-7 * Math.abs(value))) return (each) => number(each, 5);
  const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(margin)), 0), 20);
  return (each) => (each === null ? NOTHING : each.toFixed(decimals));
}

export function duration(seconds) {
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size || seconds === size) ?? ["s", 1];
  return `${Number((seconds / size).toFixed(seconds < 10 * size ? 1 : 0))} ${unit}`;
}

export const dateOf = (at) => `${String(at.getFullYear()).padStart(4, "0")}-${two(at.getMonth() + 1)}-${two(at.getDate())}`;
export const minuteOf = (at) => `${two(at.getHours())}:${two(at.getMinutes())}`;
export const secondOf = (at) => `${minuteOf(at)}:${two(at.getSeconds())}`;

export function zoneOf(at) {
  const minutes = Math.abs(at.getTimezoneOffset());
  return minutes ? `UTC${at.getTimezoneOffset() < 0 ? "+" : "−"}${two(Math.floor(minutes / 60))}:${two(minutes % 60)}` : "UTC";
}

// Local time. The date is left out when it is that of `now`, and the zone when it is the header's.
export function when(time, now) {
  const [at, today] = [new Date(time), new Date(now ?? time)];
  const date = now && dateOf(at) === dateOf(today) ? "" : `${dateOf(at)} `;
  const zone = zoneOf(at) === zoneOf(today) ? "" : ` ${zoneOf(at)}`;
  return `${date}${at.getSeconds() ? secondOf(at) : minuteOf(at)}${zone}`;
}

export const ago = (time, now) => (now ? `${duration(Math.max(Math.round((Date.parse(now) - Date.parse(time)) / 1000), 0))} ago` : "");

export function status(forecast) {
  const words = { good: "Good", uncertain: "Uncertain", bad: forecast.expired ? "Out of date" : "No value" };
  return badge(forecast.status, words[forecast.status]);
}

// The status is about the number, not the product. Beside a warning of off spec, "Good" would read as a contradiction.
export const statusBeside = (forecast, isOffSpec) => (isOffSpec && forecast.status === "good" ? badge("good", "Reliable forecast") : status(forecast));

export const reading = (kind, text, unit) => h(`div.reading.${kind}`, h("span.live", text), unit && text !== NOTHING && h("span.unit", unit));
export const bounds = ({ lower, upper }, shown) => (lower === null ? "" : `${shown(lower)} to ${shown(upper)}`);

// Advice is put to the operator. In a closed loop the page only reports what tagcast is doing.
export function move({ current, advised, goal, unit, writing }) {
  if (writing) {
    if (writing.mode === "holding" || advised === null) return "On hold";
    if (number(current, 6) === number(advised, 6)) return `Steady at ${withUnit(number(current, 6), unit)}`;
    return `${advised > current ? "Rising" : "Falling"} to ${withUnit(number(goal ?? advised, 6), unit)}`;
  }
  if (advised === null) return "Withheld";
  const [from, to] = [number(current, 6), number(advised, 6)];
  if (from === to) return `Hold at ${withUnit(to, unit)}`;
  return `${advised > current ? "Raise" : "Lower"} to ${withUnit(to, unit)}`;
}

export function expectation({ current, advised, quality_before: before, quality_after: after, due }, sensor) {
  if (advised === null || !Number.isFinite(before)) return "";
  const shown = (value) => withUnit(number(value), sensor.unit);
  const by = sensor.heats ? "for this heat" : `by ${when(Math.ceil(Date.parse(due) / 60_000) * 60_000, sensor.now)}`;
  if (shown(before) === shown(after)) return `${sensor.name} should be at ${shown(after)} ${by}.`;
  const cause = advised === current ? "The other moves" : sensor.advice.length > 1 ? "These moves" : "This";
  return `${cause} should ${after > before ? "raise" : "lower"} ${sensor.name} to ${shown(after)} ${by}. ${cause === "This" ? "Without it" : "Otherwise"}, expect ${shown(before)}.`;
}

export function pace({ advised, goal, unit, writing }) {
  const rates = writing?.rates.map(([amount, span]) => `${withUnit(number(amount), unit)} in ${duration(span)}`);
  if (rates) return `tagcast moves it, by at most ${rates.join(" and ")}.`;
  return advised !== null && Number.isFinite(goal) && goal !== advised ? `One step on the way to ${withUnit(number(goal, 6), unit)}.` : "";
}

export function aim(sensor) {
  if (sensor.risk === null) {
    return `Target ${withUnit(number(sensor.target), sensor.unit)}${sensor.target_tag ? `, from ${sensor.target_tag}` : ""}`;
  }
  const { aim_low: low = null, aim_high: high = null } = sensor.advice.find((each) => each.advised !== null) ?? {};
  const words = `In spec with ${percent(sensor.risk)} risk`;
  return low === null && high === null ? words : `${words}: aims for ${spec({ spec: [low, high], unit: sensor.unit })}`;
}

export function saving({ advice, heats }) {
  const amount = advice.find((each) => each.advised !== null)?.saving;
  if (!amount) return "";
  const size = `${number(Math.abs(amount), 3)} per ${heats ? "heat" : "hour"}`;
  return amount > 0 ? `Estimated saving once the moves are made: ${size}.` : `Estimated added cost once the moves are made: ${size}.`;
}

export function loop({ mode }) {
  const words = `Loop ${mode}`;
  return ["holding", "dropped"].includes(mode) ? badge("uncertain", words) : h("b", words);
}

export function spec({ spec: [low, high], unit }) {
  if (low === null && high === null) return "open";
  return withUnit(low === null ? `at most ${number(high)}` : high === null ? `at least ${number(low)}` : `${number(low)} to ${number(high)}`, unit);
}

// A forecast is never quite sure.
export const chance = (share) => (share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : percent(share));
export const signed = (value, digits) => `${value > 0 ? "+" : ""}${Math.abs(value) < 10 ? value.toPrecision(digits) : number(value, digits)}`;
export const deadTime = (seconds) => (seconds >= 360 && seconds < 6 * 3600 ? `${Math.round(seconds / 60)} min` : duration(seconds));
export const period = ({ start, end }, now) => `${when(start, now)} to ${when(end, now)}`;
export const periodKey = ({ start, end }) => `${start}/${end}`;
export const tallies = (counts) => Object.entries(counts).map(([what, count]) => `${what.replaceAll("_", " ")}: ${count}`).join(" · ");
