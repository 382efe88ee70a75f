// The trend, and the downloads of its period. It follows the present until someone chooses another period.

import { Refusal, get } from "./api.js";
import { colour, drawTrend, level, onZoom } from "./charts.js";
import { openDialog } from "./dialog.js";
import { $, badge, button, fill, h } from "./dom.js";
import { timeField } from "./fields.js";
import { Timeline } from "./timeline.js";
import { dateOf, duration, minuteOf, zoneOf } from "./words.js";

const HOUR = 3_600_000;
const SPANS = [1, 8, 24, 7 * 24, 30 * 24].map((hours) => hours * HOUR);
const CODES = { good: 0, uncertain: 1, bad: 2 };

const localOffset = (time) => -60_000 * new Date(time).getTimezoneOffset();

let sensor, zoom, drawn, held, listening;
let [span, asked, busy, restUntil] = [Number(localStorage.getItem("span")) || 24 * HOUR, 0, false, 0];

export function showTrend(view) {
  const another = view.name !== sensor?.name;
  const news = another || JSON.stringify(view.results) !== JSON.stringify(sensor.results);
  sensor = view;
  $("key-ahead").hidden = view.forecasts.length < 2;
  $("key-target").hidden = view.target === null;
  $("key-spec").hidden = !view.spec;
  if (another) [zoom, $("trend").style.visibility] = [undefined, "hidden"];
  showDownloads();
  if (another || (!busy && !held && performance.now() > restUntil && (news || !zoom))) refresh();
}

export function chooseSpan(millis) {
  [span, zoom] = [millis, undefined];
  localStorage.setItem("span", span);
  refresh();
}

export function choosePeriod() {
  const [start, end] = shownPeriod().map((time, place) => timeField(["From", "To"][place], ["start", "end"][place], new Date(time), { filled: true }));
  const send = () => {
    const chosen = [start, end].map((each) => Date.parse(each.read()));
    if (chosen[0] >= chosen[1]) throw new Refusal(400, "the period ends before it starts");
    zoom = chosen;
    refresh();
  };
  const text = "The trend, the downloads and the report cover this period.";
  openDialog({ title: "Choose a period", subtitle: sensor.name, text, fields: [start.node, end.node], verb: "Show", send });
}

const shownPeriod = () => zoom ?? [Date.parse(sensor.now) - span, Date.parse(sensor.now)];

function periodQuery() {
  const [start, end] = shownPeriod().map((time) => new Date(time).toISOString());
  return { sensor: sensor.name, start, end };
}

// The address under api/ of one of the period's files, and a name to save it by.
export function periodFile(what) {
  const query = new URLSearchParams({ ...periodQuery(), timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  const edges = shownPeriod().map((time) => `${dateOf(new Date(time))}_${minuteOf(new Date(time)).replace(":", "")}`);
  const name = [sensor.name, what, ...edges].join("-");
  return what === "report" ? [`report?${query}`, `${name}.html`] : [`history/${what}.csv?${query}`, `${name}.csv`];
}

function showDownloads() {
  fill($("downloads"), sensor.now && [
    h("span.soft.small", "This period as CSV:"),
    button("Forecasts", "download", "forecasts"), button("Lab results", "download", "results"),
    sensor.has_advice && button("Advice", "download", "advice"), button("Audit trail", "download", "audit"),
    h("a.button", { href: `api/${periodFile("report")[0]}`, target: "_blank", "data-action": "report" }, "Report on this period"),
  ]);
}

async function refresh() {
  const [ticket, began, { now }] = [++asked, performance.now(), sensor];
  fill($("spans"), SPANS.map((each) => h("button",
    { "data-action": "span", "data-key": each, "aria-pressed": String(each === span && !zoom) }, duration(each / 1000))),
    h("button", { "data-action": "period", "aria-pressed": String(Boolean(zoom)), disabled: !now && "" }, "Other"));
  if (!now) return;
  showDownloads();
  const end = shownPeriod()[1];
  busy = true;
  try {
    const data = await get("trend", periodQuery(), 120);
    if (ticket !== asked || held) return;
    drawn = data;
    await plot();
    fill($("trend-title"), `Trend, local time (${zoneOf(new Date(end))})`, zoom && " · zoomed in, not following");
  } catch {
    if (ticket === asked) fill($("trend-title"), "Trend ", badge("uncertain", "Not up to date"));
  } finally {
    // A long period is slow to read, and is read less often.
    if (ticket === asked) [busy, restUntil] = [false, performance.now() + 5 * (performance.now() - began)];
  }
}

async function plot() {
  const { forecasts, labs, start, end } = drawn;
  const reach = zoom ? 0 : Math.min(1000 * sensor.forecasts.at(-1).horizon, span);
  const period = [start, end + reach + (zoom ? 0 : span / 60)];
  const trend = { ...forecasts, status: forecasts.status.map((each) => CODES[each]), why: (row) => [forecasts.reason[row]] };
  const results = { ...labs, status: labs.state.map((each) => Number(each !== "learned")) };
  const target = sensor.target === null ? [] : [level(period, sensor.target, "soft", "dash")];
  $("trend").style.visibility = "";
  await drawTrend($("trend"), timeline(), trend, results, period, [...target, ...(zoom ? [] : ahead())], sensor.spec);
  if (listening) return;
  listening = true;
  onZoom($("trend"), (...chosen) => {
    zoom = chosen.length ? chosen : undefined;
    refresh();
  });
  // A redraw would end the drag.
  $("trend").addEventListener("pointerdown", () => (held = true));
  for (const kind of ["pointerup", "pointercancel"]) addEventListener(kind, () => (held = false));
}

// It names the recent heats too.
function timeline() {
  const heats = (sensor.heats ?? []).toReversed();
  return new Timeline(localOffset, { starts: heats.map((each) => Date.parse(each.started)), ids: heats.map((each) => each.heat) });
}

function ahead() {
  const known = sensor.forecasts.filter((each) => each.horizon > 0 && each.value !== null);
  const colours = known.map((each) => colour(each.status === "good" ? "ink" : "uncertain-ink"));
  return [{
    x: known.map((each) => Date.parse(each.time) + 1000 * each.horizon),
    y: known.map((each) => each.value),
    error_y: {
      array: known.map((each) => (each.upper ?? each.value) - each.value),
      arrayminus: known.map((each) => each.value - (each.lower ?? each.value)),
      symmetric: false, color: colour("soft"), thickness: 1, width: 3,
    },
    text: known.map((each) => `In ${duration(each.horizon)}, ${each.status}`),
    mode: "markers",
    marker: { symbol: "diamond", size: 8, color: colour("panel"), line: { width: 1.5, color: colours } },
    hovertemplate: "%{text}: %{y:.5~g}<extra></extra>",
  }];
}
