// A trend the size of a word: the forecasts for the latest lab samples and for now, with the results as dots.

const [WIDTH, HEIGHT, MARGIN] = [96, 22, 2];

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function sparkline({ recent, spec, forecasts: [now] }) {
  const forecasts = [...recent.map((each) => each.forecast), now.value];
  const labs = recent.map((each) => each.value);
  const known = [...forecasts, ...labs].filter(Number.isFinite);
  if (recent.length < 2) return "";
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const across = (place) => (MARGIN + (place / recent.length) * (WIDTH - 2 * MARGIN)).toFixed(1);
  const down = (value) => (MARGIN + (high > low ? (high - value) / (high - low) : 0.5) * (HEIGHT - 2 * MARGIN)).toFixed(1);
  const points = (values) => values.flatMap((value, place) => (Number.isFinite(value) ? [`${across(place)},${down(value)}`] : []));
  const limits = (spec ?? []).filter((limit) => limit !== null && limit >= low && limit <= high);
  return svg("svg", { class: "sparkline", width: WIDTH, height: HEIGHT, role: "img", "aria-label": `Trend over the last ${recent.length} lab results` },
    ...limits.map((limit) => svg("path", { class: "limit", d: `M0,${down(limit)}h${WIDTH}` })),
    svg("polyline", { points: points(forecasts).join(" ") }),
    svg("path", { class: "labs", d: points(labs).map((point) => `M${point}h0.01`).join("") }));
}
