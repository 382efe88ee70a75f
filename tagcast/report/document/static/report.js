// Draws the report's charts as they come into view, and all of them for printing.
// It follows timeline.js and charts.js in one script.

const MOST_LINES = 8; // of a hover text

function unpack(packed) {
  const columns = Object.entries(packed).map(([name, [kind, middle, text]]) => {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    return [name, Array.from(new window[`${kind}Array`](bytes.buffer), (cell) => cell + middle)];
  });
  return Object.fromEntries(columns);
}

// The rows of a period, with `beyond` more at each end.
function within(columns, [from, to], beyond) {
  const rows = [columns.time.findLastIndex((each) => each < from) + 1, columns.time.findLastIndex((each) => each <= to) + 1];
  const cut = (column) => column.slice(Math.max(rows[0] - beyond, 0), rows[1] + beyond);
  return Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, cut(column)]));
}

// The finest level that is light enough over this period.
function detail(levels, period, most) {
  let chosen;
  for (const each of levels) {
    each.columns ??= { trend: unpack(each.trend), labs: unpack(each.labs) };
    const trend = within(each.columns.trend, period, 1);
    if (chosen && trend.time.length > 3 * most) break;
    chosen = { trend, labs: within(each.columns.labs, period, 0) };
    if (trend.time.length > most) break;
  }
  return chosen;
}

// Each episode that touches the period, placed where its forecasts are drawn.
function episodesIn({ words, kind, start, end, ahead }, [from, to], timeline) {
  const all = kind.map((each, row) => ({
    from: start[row] + ahead,
    to: end[row] + ahead,
    text: `${words[each]}, ${timeline.period(start[row], end[row])}`,
  }));
  return all.filter((each) => each.to >= from && each.from <= to);
}

// Gives the trend its `why`.
function explained(trend, episodes) {
  const texts = trend.time.map(() => []);
  let first = 0;
  for (const { from, to, text } of episodes) {
    while (trend.time[first] < from) first += 1;
    for (let row = first; trend.time[row] < Math.max(to, from + 1); row += 1) if (texts[row].length < MOST_LINES) texts[row].push(text);
  }
  return { ...trend, why: (row) => texts[row] };
}

// A stroke along the foot of the chart for each episode, so that even one of a single tick can be found.
function strokes(episodes, most) {
  const shown = episodes.toSorted((a, b) => b.to - b.from - (a.to - a.from)).slice(0, most);
  return {
    x: shown.flatMap(({ from, to }) => [from, to, null]),
    y: shown.flatMap(() => [0.02, 0.02, null]),
    text: shown.flatMap(({ text }) => [lines(text), lines(text), ""]),
    yaxis: "y2",
    mode: "lines+markers",
    line: { color: colour("soft"), width: 3 },
    marker: { symbol: "line-ns-open", size: 7, color: colour("soft") },
    hovertemplate: "%{text}<extra></extra>",
  };
}

function targetLine(packed) {
  const { time, value } = unpack(packed);
  return { x: time, y: value, mode: "lines", line: { color: colour("soft"), width: 1, dash: "dash", shape: "hv" }, hoverinfo: "skip" };
}

// Draws a chart that can be zoomed, and keeps its zoom in `data`. `paint` is given the period and the rows within it.
function zoomable(section, node, data, paint) {
  const button = section.querySelector("button");
  const times = [data.levels[0].trend, data.levels[0].labs].flatMap((packed) => unpack({ time: packed.time }).time);
  const whole = times.length ? [times.reduce((a, b) => Math.min(a, b)), times.reduce((a, b) => Math.max(a, b))] : [0, 1];
  const show = (...zoom) => {
    [data.zoom, button.hidden] = [zoom, !zoom.length];
    const period = zoom.length ? zoom : [whole[0], Math.max(whole[1], whole[0] + 1000)];
    paint(period, detail(data.levels, period, data.drawn));
  };
  show(...(data.zoom ?? []));
  if (!button.onclick) onZoom(node, show);
  button.onclick = () => show();
}

// Each kind of figure draws itself from its data, and may be drawn again.
function forecastCharts(section, data) {
  const [node, timeline] = [section.querySelector(".trend"), Timeline.of(data.timeline)];
  zoomable(section, node, data, (period, { trend, labs }) => {
    const episodes = episodesIn(data.episodes, period, timeline);
    const extra = [...(data.target ? [targetLine(data.target)] : []), strokes(episodes, data.drawn / 2)];
    drawTrend(node, timeline, explained(trend, episodes), labs, period, extra, data.spec);
  });
  errorCharts(section, data, timeline);
}

function adviceChart(section, data) {
  const [node, timeline] = [section.querySelector(".chart"), Timeline.of(data.timeline)];
  zoomable(section, node, data, (period, rows) => {
    const trend = explained(rows.trend, episodesIn(data.episodes, period, timeline));
    const line = (y, words, look) => ({
      x: trend.time, y, text: y.map((value, row) => lines(timeline.text(trend.time[row]), `${words} ${short(value, 6)}`, ...trend.why(row))),
      mode: "lines", line: look, hovertemplate: HOVER,
    });
    const traces = [
      line(trend.value, "Advised", { color: colour("line"), width: 1 }),
      line(trend.current, "Setpoint", { color: colour("setpoint"), width: 2 }),
      ...spells(trend, period, ["", "Uncertain", "Withheld"]),
    ];
    draw(node, traces, { xaxis: timeAxis(node, timeline, period), yaxis: axis({ fixedrange: true, autorange: true }), yaxis2: overlay() });
  });
}

function curveChart(section, data) {
  drawCurve(section.querySelector(".chart"), data);
}

function errorCharts(section, data, timeline) {
  const [pairs, rolling] = [unpack(data.pairs), unpack(data.rolling)];
  const line = (x, y, dash, words) => ({
    x, y, mode: "lines", line: { color: colour(dash === "solid" ? "line" : "soft"), width: 1.5, dash },
    ...(words ? { text: y.map((value, row) => lines(timeline.text(x[row]), words(value))), hovertemplate: HOVER } : { hoverinfo: "skip" }),
  });
  const fixed = { fixedrange: true };
  if (pairs.lab.length) {
    const all = [...pairs.lab, ...pairs.forecast];
    const ends = [Math.min(...all), Math.max(...all)];
    const dots = {
      x: pairs.lab, y: pairs.forecast, mode: "markers",
      marker: { color: colour("line"), size: pairs.lab.length > 500 ? 3 : 5, opacity: 0.55 },
      text: pairs.time.map((time, row) => lines(timeline.text(time), `Lab ${short(pairs.lab[row], 5)}`, `Forecast ${short(pairs.forecast[row], 5)}`)),
      hovertemplate: HOVER,
    };
    draw(section.querySelector(".pairs"), [line(ends, ends, "dash"), dots], {
      xaxis: axis({ title: { text: "Lab" }, tickangle: 0, nticks: 4, ...fixed }),
      yaxis: axis({ title: { text: "Forecast" }, ...fixed }),
    });
  }
  if (rolling.time.length) {
    const period = [rolling.time[0], rolling.time.at(-1) + 1];
    const overTime = (name, traces, yaxis) => {
      const node = section.querySelector(name);
      draw(node, traces, { xaxis: timeAxis(node, timeline, period, fixed), yaxis: axis({ ...yaxis, ...fixed }) });
    };
    const error = (name) => (value) => `${name} ${short(value, 3)}`;
    const errors = [line(rolling.time, rolling.labs_only_error, "dot", error("The labs alone")), line(rolling.time, rolling.error, "solid", error("Sensor"))];
    overTime(".errors", errors, { rangemode: "tozero" });
    const lowest = Math.min(0.6, ...rolling.coverage.filter(Number.isFinite));
    const inside = line(rolling.time, rolling.coverage, "solid", (share) => `${Math.round(100 * share)}% inside`);
    overTime(".coverage", [line(period, [0.9, 0.9], "dash"), inside], { range: [lowest - 0.02, 1.02], tickformat: ".0%" });
  }
}

const KINDS = { forecast: forecastCharts, advice: adviceChart, curve: curveChart };
const figures = [...document.querySelectorAll("[data-figure]")];
const parsed = new Map();

function drawFigure(figure) {
  if (!parsed.has(figure)) parsed.set(figure, JSON.parse(figure.querySelector("script").textContent));
  KINDS[figure.dataset.figure](figure, parsed.get(figure));
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting && !parsed.has(entry.target)).forEach((entry) => drawFigure(entry.target)),
  { rootMargin: "600px" },
);
figures.forEach((figure) => watcher.observe(figure));
drawFigure(figures[0]); // so that the first trend is ready when the reader has finished the first page

// Plotly fixes a chart's size and colours as it draws, so the page takes the paper's width and colours first.
function layOutFor(paper) {
  if (paper === document.documentElement.classList.contains("paper")) return;
  document.documentElement.classList.toggle("paper", paper);
  for (const chart of document.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
  for (const button of document.querySelectorAll("[data-figure] button")) button.onclick = null;
  figures.forEach(drawFigure);
}

addEventListener("beforeprint", () => layOutFor(true));
addEventListener("afterprint", () => layOutFor(false));
matchMedia("print").addEventListener("change", ({ matches }) => layOutFor(matches));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => [...parsed.keys()].forEach(drawFigure));
