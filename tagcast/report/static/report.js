// Draws the report's charts as they come into view. It follows charts.js in one script.

function unpack(packed) {
  const columns = Object.entries(packed).map(([name, [kind, text]]) => {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    return [name, Array.from(new window[`${kind}Array`](bytes.buffer))];
  });
  return Object.fromEntries(columns);
}

// The finest level that is light enough over this period, with `beyond` more rows at each end.
function detail(levels, [from, to], most, beyond) {
  let chosen;
  for (const level of levels) {
    level.columns ??= unpack(level.packed);
    const { time } = level.columns;
    const rows = [time.findLastIndex((each) => each < from) + 1, time.findLastIndex((each) => each <= to) + 1];
    if (chosen && rows[1] - rows[0] > 2 * most) break;
    const cut = (column) => column.slice(Math.max(rows[0] - beyond, 0), rows[1] + beyond);
    chosen = Object.fromEntries(Object.entries(level.columns).map(([name, column]) => [name, cut(column)]));
    if (rows[1] - rows[0] > most / 2) break;
  }
  return chosen;
}

async function zoomableTrend(section, data) {
  const [node, button] = [section.querySelector(".trend"), section.querySelector("button")];
  const [trends, labs] = [data.trend, data.labs].map((levels) => levels.map((packed) => ({ packed })));
  const { time } = unpack(data.trend[0]);
  const show = (...period) => {
    button.hidden = !period.length;
    if (!period.length) period = [time[0] ?? 0, time.at(-1) ?? 1];
    const trend = detail(trends, period, data.drawn, 1);
    trend.lower = trend.value.map((value, row) => value - trend.margin[row]);
    trend.upper = trend.value.map((value, row) => value + trend.margin[row]);
    return drawTrend(node, trend, detail(labs, period, data.drawn, 0), period);
  };
  await show();
  onZoom(node, show);
  button.onclick = () => show();
}

function errorCharts(section, data) {
  const [pairs, rolling] = [unpack(data.pairs), unpack(data.rolling)];
  const line = (x, y, dash, name) => ({
    x, y, name, mode: "lines", line: { color: colour(dash === "solid" ? "line" : "soft"), width: 1.5, dash },
    hoverinfo: name ? "x+y+name" : "skip",
  });
  const fixed = { fixedrange: true };
  if (pairs.lab.length) {
    const all = [...pairs.lab, ...pairs.forecast];
    const ends = [Math.min(...all), Math.max(...all)];
    const dots = {
      x: pairs.lab, y: pairs.forecast, mode: "markers",
      marker: { color: colour("line"), size: pairs.lab.length > 500 ? 3 : 5, opacity: 0.55 },
      hovertemplate: "Lab %{x:.5~g}<br>Forecast %{y:.5~g}<extra></extra>",
    };
    draw(section.querySelector(".pairs"), [line(ends, ends, "dash"), dots], {
      xaxis: axis({ title: { text: "Lab" }, ...fixed }),
      yaxis: axis({ title: { text: "Forecast" }, ...fixed }),
    });
  }
  if (rolling.time.length) {
    const xaxis = () => timeAxis({ nticks: 3, ...fixed });
    draw(
      section.querySelector(".errors"),
      [line(rolling.time, rolling.last_lab_error, "dot", "Last lab"), line(rolling.time, rolling.error, "solid", "Sensor")],
      { xaxis: xaxis(), yaxis: axis({ rangemode: "tozero", hoverformat: ".3g", ...fixed }) },
    );
    const lowest = Math.min(0.6, ...rolling.coverage.filter(Number.isFinite));
    draw(
      section.querySelector(".coverage"),
      [line([rolling.time[0], rolling.time.at(-1)], [0.9, 0.9], "dash"), line(rolling.time, rolling.coverage, "solid", "Inside")],
      { xaxis: xaxis(), yaxis: axis({ range: [lowest - 0.02, 1.02], tickformat: ".0%", ...fixed }) },
    );
  }
}

const waiting = new Set(document.querySelectorAll(".horizon"));

function drawSection(section) {
  if (!waiting.delete(section)) return;
  const data = JSON.parse(section.querySelector("script").textContent);
  zoomableTrend(section, data);
  errorCharts(section, data);
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => drawSection(entry.target)),
  { rootMargin: "600px" },
);
waiting.forEach((section) => watcher.observe(section));
addEventListener("beforeprint", () => waiting.forEach(drawSection));
