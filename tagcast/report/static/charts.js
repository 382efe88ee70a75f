// The charts that the page and the report share. Times are milliseconds, shown as UTC.
// Statuses are 0 good, 1 uncertain, 2 bad.

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads some HTML in its labels.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export function axis(more) {
  return { gridcolor: colour("grid"), linecolor: colour("rule"), zeroline: false, automargin: true, ticklabelstandoff: 5, ...more };
}

export function timeAxis(more) {
  const formats = [[6e4 - 1, "%H:%M:%S\n%Y-%m-%d"], [864e5 - 1, "%H:%M\n%Y-%m-%d"], [null, "%Y-%m-%d"]];
  const tickformatstops = formats.map(([most, value]) => ({ dtickrange: [null, most], value }));
  return axis({ type: "date", hoverformat: "%Y-%m-%d %H:%M:%S", tickformatstops, tickangle: 0, ...more });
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
  if (layout.xaxis.type === "date") {
    // Plotly would move a number into the browser's zone. Text it shows as given.
    const written = (times) => times?.map((time) => (time === null ? null : new Date(time).toISOString().slice(0, -1)));
    traces = traces.map((trace) => ({ ...trace, x: written(trace.x) }));
    layout.xaxis.range = written(layout.xaxis.range);
  }
  return Plotly.react(node, traces, { ...look, ...layout }, config);
}

// Calls `chosen(from, to)` when the user drags across a period, and `chosen()` on a double click.
export function onZoom(node, chosen) {
  const time = (edge) => Date.parse(fullTime(edge));
  node.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) chosen(...node.layout.xaxis.range.map(time));
  });
  node.on("plotly_doubleclick", () => chosen());
}

// Plotly leaves the zeros off the end of a time.
const fullTime = (text) => `${text.replace(" ", "T")}${"0000-01-01T00:00:00".slice(text.length)}Z`;

// `trend`: time, value, lower, upper, status and perhaps reason. `labs`: time, value, and status 1 if set aside.
// `extra` are further traces, whose `y` are kept in view.
export function drawTrend(node, trend, labs, period, extra = []) {
  const counted = labs.value.filter((_, row) => !labs.status[row]);
  const [low, high] = valueRange(trend, [...counted, ...extra.flatMap((trace) => trace.y)]);
  const hovertemplate = "%{x}<br>%{text}<extra></extra>";
  const traces = [
    { ...band(trend), mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" },
    {
      x: trend.time,
      y: trend.value,
      text: trend.value.map((value, row) => describe(trend, row)),
      mode: "lines",
      line: { color: colour("line"), width: 1.5 },
      hovertemplate,
    },
    ...spells(trend, period),
    ...extra,
    {
      x: labs.time,
      // A typo must not flatten the chart, so it stands at the edge.
      y: labs.value.map((value) => Math.min(Math.max(value, low), high)),
      text: labs.value.map((value, row) => `Lab ${short(value, 6)}${labs.status[row] ? ", not learned" : ""}`),
      mode: "markers",
      cliponaxis: false,
      marker: {
        size: labs.status.map((aside) => (aside ? 10 : labs.time.length > 300 ? 3.5 : 7)),
        symbol: labs.status.map((aside) => (aside ? "circle-open-dot" : "circle")),
        color: labs.status.map((aside) => colour(aside ? "uncertain-ink" : "ink")),
        line: { width: labs.status.map((aside) => (aside ? 2 : labs.time.length > 300 ? 0 : 1)), color: colour("panel") },
        opacity: 1,
      },
      hovertemplate,
    },
  ];
  return draw(node, traces, {
    xaxis: timeAxis({ range: period }),
    yaxis: axis({ range: [low, high], fixedrange: true }),
    yaxis2: { range: [0, 1], overlaying: "y", visible: false, fixedrange: true },
  });
}

const short = (value, digits) => Number(value.toPrecision(digits));

function describe(trend, row) {
  if (!Number.isFinite(trend.value[row])) return "";
  const bounds = Number.isFinite(trend.lower[row]) ? ` (${short(trend.lower[row], 5)} to ${short(trend.upper[row], 5)})` : "";
  const doubt = trend.status[row] ? `<br>Uncertain${trend.reason ? `: ${asText(trend.reason[row])}` : ""}` : "";
  return `Forecast ${short(trend.value[row], 5)}${bounds}${doubt}`;
}

// The usual band is in view. The very wide one of the first results is not allowed to set the scale.
function valueRange(trend, others) {
  const margins = trend.upper.map((upper, row) => (upper ?? NaN) - trend.value[row]).filter(Number.isFinite);
  const margin = margins.sort((a, b) => a - b)[margins.length >> 1] ?? 0;
  let [low, high] = [Infinity, -Infinity];
  for (const [values, room] of [[trend.value, margin], [others, 0]]) {
    for (const value of values.filter(Number.isFinite)) [low, high] = [Math.min(low, value - room), Math.max(high, value + room)];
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
function spells({ time, status, reason }, period) {
  return [[1, "uncertain", "triangle-up"], [2, "bad", "x"]].flatMap(([level, name, symbol]) => {
    const found = runs(status, (each) => each === level);
    const edges = found.map(([first, end]) => [time[first], time[Math.min(end, time.length - 1)]]);
    const words = level === 1 ? "Uncertain" : "No value";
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
        text: found.map(([first]) => (reason ? `${words}: ${asText(reason[first])}` : words)),
        yaxis: "y2",
        mode: "markers",
        marker: { symbol, size: 8, color: colour(`${name}-ink`) },
        hovertemplate: "%{text}<extra></extra>",
      },
    ];
  });
}
