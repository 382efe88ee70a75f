// The charts that the page and the report share. Times are instants in milliseconds, which a `Timeline` names.
// Statuses are 0 good, 1 uncertain, 2 bad.

export const HOVER = "%{text}<extra></extra>";
const LABEL_WIDTH = 95; // px that a date takes on an axis, with room to its neighbour
const MOST_STRETCH = 1; // a limit is kept in view if it is within this many times the range of the values
const STATUS_WORDS = ["", "Uncertain", "No value"];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads some HTML in its labels.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function axis(more) {
  return { gridcolor: colour("grid"), linecolor: colour("rule"), zeroline: false, automargin: true, ticklabelstandoff: 5, ...more };
}

export function timeAxis(node, timeline, period, more) {
  const { times, labels } = timeline.ticks(period, Math.max((node.clientWidth - 50) / LABEL_WIDTH, 1));
  return axis({ type: "linear", range: period, tickvals: times, ticktext: labels.map((each) => lines(...each)), tickangle: 0, ...more });
}

export function draw(node, traces, layout) {
  const look = {
    margin: { l: 8, r: 12, t: 8, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("soft") },
    hoverlabel: { bgcolor: colour("raised"), bordercolor: colour("rule"), font: { color: colour("ink") } },
    showlegend: false,
  };
  const config = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false };
  return Plotly.react(node, traces, { ...look, ...layout }, config);
}

// Calls `chosen(from, to)` when the user drags across a period, and `chosen()` on a double click.
export function onZoom(node, chosen) {
  node.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) chosen(...node.layout.xaxis.range.map(Math.round));
  });
  node.on("plotly_doubleclick", () => chosen());
}

// `trend`: time, value, lower, upper, status, and `why(row)`, the lines that explain a row.
// `labs`: time, value, status 1 if set aside, and the forecast, lower and upper that had been issued for each.
// `extra` are further traces, whose `y` are kept in view. `spec` has the limits, of which an open one is null.
export function drawTrend(node, timeline, trend, labs, period, extra = [], spec = []) {
  const counted = labs.value.filter((_, row) => !labs.status[row]);
  const onScale = extra.filter((trace) => !trace.yaxis).flatMap((trace) => trace.y);
  const limits = (spec ?? []).filter(Number.isFinite);
  const [least, most] = valueRange(trend, [...counted, ...onScale]);
  const isNear = (limit) => Math.max(least - limit, limit - most) <= MOST_STRETCH * (most - least);
  const [low, high] = valueRange(trend, [...counted, ...onScale, ...limits.filter(isNear)]);
  const crowded = labs.time.length > 300;
  const traces = [
    { ...band(trend), mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" },
    {
      x: trend.time,
      y: trend.value,
      text: trend.value.map((value, row) => lines(timeline.text(trend.time[row]), forecastText(value, trend, row), STATUS_WORDS[trend.status[row]], ...trend.why(row))),
      mode: "lines",
      line: { color: colour("line"), width: 1.5 },
      hovertemplate: HOVER,
    },
    ...spells(trend, period),
    ...limits.filter(isNear).map((limit) => level(period, limit, "bad-ink", "dashdot")),
    ...extra,
    {
      x: labs.time,
      // A typo must not flatten the chart, so it is drawn at the edge.
      y: labs.value.map((value) => Math.min(Math.max(value, low), high)),
      text: labs.value.map((value, row) =>
        lines(timeline.text(labs.time[row]), `Lab ${short(value, 6)}${labs.status[row] ? ", not learned" : ""}`, forecastText(labs.forecast[row], labs, row))),
      mode: "markers",
      cliponaxis: false,
      marker: {
        size: labs.status.map((aside) => (aside ? 10 : crowded ? 3.5 : 7)),
        symbol: labs.status.map((aside) => (aside ? "circle-open-dot" : "circle")),
        color: labs.status.map((aside) => colour(aside ? "uncertain-ink" : "ink")),
        line: { width: labs.status.map((aside) => (aside ? 2 : crowded ? 0 : 1)), color: colour("panel") },
        opacity: 1,
      },
      hovertemplate: HOVER,
    },
  ];
  return draw(node, traces, {
    xaxis: timeAxis(node, timeline, period),
    yaxis: axis({ range: [low, high], fixedrange: true }),
    yaxis2: overlay(),
    annotations: limits.filter((limit) => !isNear(limit)).map((limit) => farLimit(limit, limit > high)),
  });
}

// A far limit would squeeze the trend to a strip, so it is named at the edge.
const farLimit = (limit, above) => ({
  text: `${above ? "↑" : "↓"} Spec limit ${limit}`, xref: "paper", yref: "paper", x: 1, y: above ? 1 : 0,
  xanchor: "right", yanchor: above ? "top" : "bottom", showarrow: false, bgcolor: colour("panel"),
});

// An axis from 0 to 1, for what belongs to a time and to no value.
export const overlay = () => ({ range: [0, 1], overlaying: "y", visible: false, fixedrange: true });

// A line across the whole period, such as a target.
export const level = (period, value, name, dash) => ({
  x: period, y: [value, value], mode: "lines", line: { color: colour(name), width: 1, dash }, hoverinfo: "skip",
});

// A small chart of an input's effect: `x`, `y`, its range from `low` to `high`, and perhaps what the models make of it.
export function drawCurve(node, { x, y, low, high, model, x_title }) {
  const line = (y, dash) => ({ x, y, mode: "lines", line: { color: colour("line"), width: 1.5, dash }, hovertemplate: "%{x:.4~g}: %{y:.3~g}<extra></extra>" });
  const range = { ...band({ time: x, lower: low, upper: high }), mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" };
  const look = { fixedrange: true, nticks: 4 };
  return draw(node, [range, line(y, "solid"), line(model, "dash")], {
    xaxis: axis({ title: { text: asText(x_title), font: { size: 11 }, standoff: 4 }, ...look }),
    yaxis: axis({ zeroline: true, zerolinecolor: colour("rule"), ...look }),
  });
}

export const short = (value, digits) => Number(value.toPrecision(digits));
export const lines = (...texts) => texts.filter(Boolean).map(asText).join("<br>");

function forecastText(value, { lower, upper }, row) {
  if (!Number.isFinite(value)) return "";
  const bounds = Number.isFinite(lower[row]) ? ` (${short(lower[row], 5)} to ${short(upper[row], 5)})` : "";
  return `Forecast ${short(value, 5)}${bounds}`;
}

// The usual band is in view. The very wide one of the first results is not allowed to set the scale.
function valueRange(trend, others) {
  const [below, above] = [trend.lower, trend.upper].map((bounds) => {
    const reaches = bounds.map((bound, row) => (bound ?? NaN) - trend.value[row]).filter(Number.isFinite);
    return reaches.sort((a, b) => a - b)[reaches.length >> 1] ?? 0;
  });
  let [low, high] = [Infinity, -Infinity];
  for (const [values, down, up] of [[trend.value, below, above], [others, 0, 0]]) {
    for (const value of values.filter(Number.isFinite)) [low, high] = [Math.min(low, value + down), Math.max(high, value + up)];
  }
  if (low > high) return [0, 1];
  const pad = (high - low) * 0.12 || Math.abs(high) * 0.05 || 1;
  return [low - pad, high + pad];
}

// Each unbroken run of rows for which `holds` is true, as [first, one past the last].
function runs(values, holds) {
  const found = [];
  values.forEach((value, row) => {
    if (!holds(value)) return;
    if (found.at(-1)?.[1] === row) found.at(-1)[1] += 1;
    else found.push([row, row + 1]);
  });
  return found;
}

function band({ time, lower, upper }) {
  const parts = runs(lower, Number.isFinite);
  const around = (out, back) => parts.flatMap((run) => [...out.slice(...run), ...back.slice(...run).reverse(), null]);
  return { x: around(time, time), y: around(upper, lower) };
}

// Shades the times that were not good, and gives them a sign at the top.
export function spells({ time, status, why }, period, words = STATUS_WORDS) {
  return [[1, "uncertain", "triangle-up"], [2, "bad", "x"]].flatMap(([code, name, symbol]) => {
    const found = runs(status, (each) => each === code);
    const edges = found.map(([first, end]) => [time[first], time[Math.min(end, time.length - 1)]]);
    return [
      {
        x: edges.flatMap(([from, to]) => [from, from, to, to, null]),
        y: edges.flatMap(() => [0, 1, 1, 0, null]),
        yaxis: "y2",
        mode: "none",
        fill: "toself",
        fillcolor: colour(`${name}-wash`),
        hoverinfo: "skip",
      },
      {
        x: edges.map(([from, to]) => (Math.max(from, period[0]) + Math.min(to, period[1])) / 2),
        y: edges.map(() => 0.975),
        text: found.map(([first]) => lines(words[code], ...why(first))),
        yaxis: "y2",
        mode: "markers",
        marker: { symbol, size: 8, color: colour(`${name}-ink`) },
        hovertemplate: "%{text}<extra></extra>",
      },
    ];
  });
}
