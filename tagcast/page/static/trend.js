// The trend follows the present until someone zooms in.

import { get } from "./api.js";
import { colour, drawTrend, onZoom } from "./charts.js";
import { $, badge, fill, h } from "./dom.js";
import { duration, zoneOf } from "./words.js";

const HOUR = 3_600_000;
const SPANS = [1, 8, 24, 7 * 24, 30 * 24].map((hours) => hours * HOUR);
const CODES = { good: 0, uncertain: 1, bad: 2 };

// Plotly knows no zones, so it is given the local clock's reading as if that were UTC.
const local = (time) => time - 60_000 * new Date(time).getTimezoneOffset();
const instant = (reading) => new Date(new Date(reading).toISOString().slice(0, -1)).getTime();

let sensor, zoom, drawn, held, listening;
let [span, asked, busy, restUntil] = [Number(localStorage.getItem("span")) || 24 * HOUR, 0, false, 0];

export function showTrend(view) {
  const another = view.name !== sensor?.name;
  const news = another || JSON.stringify(view.results) !== JSON.stringify(sensor.results);
  sensor = view;
  $("key-ahead").hidden = view.forecasts.length < 2;
  $("key-target").hidden = view.target === null;
  if (another) [zoom, $("trend").style.visibility] = [undefined, "hidden"];
  if (another || (!busy && !held && performance.now() > restUntil && (news || !zoom))) refresh();
}

export function chooseSpan(millis) {
  [span, zoom] = [millis, undefined];
  localStorage.setItem("span", span);
  refresh();
}

async function refresh() {
  const [ticket, began, { name, now }] = [++asked, performance.now(), sensor];
  fill($("spans"), SPANS.map((each) => h("button",
    { "data-action": "span", "data-key": each, "aria-pressed": String(each === span && !zoom) }, duration(each / 1000))));
  if (!now) return;
  const [start, end] = zoom ?? [Date.parse(now) - span, Date.parse(now)];
  busy = true;
  try {
    const data = await get("trend", { sensor: name, start: new Date(start).toISOString(), end: new Date(end).toISOString() }, 120);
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
  const period = [local(start), local(end + reach + (zoom ? 0 : span / 60))];
  const trend = { ...forecasts, time: forecasts.time.map(local), status: forecasts.status.map((each) => CODES[each]) };
  const results = { time: labs.time.map(local), value: labs.value, status: labs.state.map((each) => Number(each !== "learned")) };
  $("trend").style.visibility = "";
  await drawTrend($("trend"), trend, results, period, [...target(period), ...(zoom ? [] : ahead())]);
  if (listening) return;
  listening = true;
  onZoom($("trend"), (...chosen) => {
    zoom = chosen.length ? chosen.map(instant) : undefined;
    refresh();
  });
  // A redraw would end the drag.
  $("trend").addEventListener("pointerdown", () => (held = true));
  for (const kind of ["pointerup", "pointercancel"]) addEventListener(kind, () => (held = false));
}

function target(period) {
  const line = { color: colour("soft"), width: 1, dash: "dash" };
  return sensor.target === null ? [] : [{ x: period, y: [sensor.target, sensor.target], mode: "lines", line, hoverinfo: "skip" }];
}

function ahead() {
  const known = sensor.forecasts.filter((each) => each.horizon > 0 && each.value !== null);
  const colours = known.map((each) => colour(each.status === "good" ? "ink" : "uncertain-ink"));
  return [{
    x: known.map((each) => local(Date.parse(each.time) + 1000 * each.horizon)),
    y: known.map((each) => each.value),
    error_y: { array: known.map((each) => (each.upper ?? each.value) - each.value), color: colour("soft"), thickness: 1, width: 3 },
    text: known.map((each) => `In ${duration(each.horizon)}, ${each.status}`),
    mode: "markers",
    marker: { symbol: "diamond", size: 8, color: colour("panel"), line: { width: 1.5, color: colours } },
    hovertemplate: "%{text}: %{y:.5~g}<extra></extra>",
  }];
}
