// Questions put to the model: why it moved, what if, and what it has learned. Each is asked for on demand.

import { Refusal, get, post } from "./api.js";
import { isLikelyOffSpec } from "./attention.js";
import { drawCurve } from "./charts.js";
import { openDialog } from "./dialog.js";
import { $, button, fill, h, note } from "./dom.js";
import { field } from "./fields.js";
import { offSpec } from "./sensor.js";
import * as say from "./words.js";

const SPANS = [3600, 8 * 3600, 86400]; // seconds

const failed = (failure) => h("p.error", say.sentence(failure instanceof Refusal ? failure.message : "tagcast does not answer"));
const close = (id) => button("Close", "close", id);

export async function showWhy(sensor, span = SPANS[0]) {
  const spans = !sensor.heats && SPANS.map((each) => h("button", { "data-action": "why", "data-key": each, "aria-pressed": String(each === span) }, say.duration(each)));
  const body = await get("why", { sensor: sensor.name, span }).then((moved) => movement(moved, sensor), failed);
  fill($("why"), h("div.bar", h("h3", "Why it moved"), h("div.controls", spans, close("why"))), body);
  $("why").hidden = false;
}

function movement({ movement: moved }, sensor) {
  if (!moved) return note(sensor.heats ? "This heat and the one before do not both have a forecast." : "There is no forecast from then and now to compare.");
  const shown = say.rounding(sensor);
  const parts = [...moved.inputs, { tag: moved.new_results ? "new lab results" : "earlier lab results", part: moved.labs }]
    .filter(({ part }) => Number(shown(part))).sort((one, other) => Math.abs(other.part) - Math.abs(one.part));
  const rows = parts.map(({ tag, part }) =>
    h("tr", h("td.name", tag), h("td.number", `${part > 0 ? "+" : ""}${shown(part)}`),
      h("td.parts", h(part > 0 ? "span.up" : "span.down", { style: `width: ${(50 * Math.abs(part / parts[0].part)).toFixed(1)}%` }))));
  return [
    h("p", h("b", moved.sentence)),
    rows.length > 0 && h("table.narrow", h("tbody", rows)),
    moved.heats ? note(`Heat ${moved.heats.until}, against heat ${moved.heats.since}.`) : note(`From ${say.period({ start: moved.since, end: moved.until }, sensor.now)}.`),
  ];
}

export function openWhatIf(sensor) {
  const askable = sensor.inputs.filter((each) => each.can_be_set);
  const present = (each) => (typeof each.value === "string" ? each.value : say.number(each.value, 5));
  const fields = askable.map((each, place) =>
    field(each.unit ? `${each.tag} (${each.unit})` : each.tag, `input-${place}`, { required: false, placeholder: present(each), maxlength: 40 }));
  const answer = h("div.answer", { role: "status" });
  const send = async (typed) => {
    answer.replaceChildren();
    const given = askable.map((each, place) => [each.tag, typed[`input-${place}`].trim()]).filter(([, text]) => text);
    const forecast = await post("what-if", { sensor: sensor.name, inputs: Object.fromEntries(given) });
    const shown = say.rounding({ forecasts: [forecast] });
    fill(answer,
      h("div.bar", say.reading(forecast.status, shown(forecast.value), sensor.unit), say.statusBeside(forecast, isLikelyOffSpec(forecast))),
      h("p.soft", forecast.lower !== null && `90% band ${say.bounds(forecast, shown)}`),
      h("p.soft", forecast.current !== null && `The forecast for now is ${say.withUnit(shown(forecast.current), sensor.unit)}.`),
      offSpec(forecast), forecast.reason && h("p", h("b", "Why: "), forecast.reason));
  };
  const text = `What would ${sensor.name} be in the steady state? Fill in only what differs from now. Nothing is changed or recorded.`;
  const grid = h("div.inputs", fields);
  grid.oninput = () => answer.replaceChildren();
  openDialog({ title: "What if", subtitle: sensor.name, text, fields: [grid, answer], verb: "Work it out", send, stays: true });
}

export function offerGains() {
  $("gains").replaceChildren(h("div.bar", h("h3", "What the sensor has learned"), button("Show gains and dead times", "gains")));
}

export async function showGains(sensor) {
  // The server fills the report's own template, which escapes every name.
  const parsed = ({ html }) => [...new DOMParser().parseFromString(html, "text/html").body.children];
  const body = await get("gains", { sensor: sensor.name }, 40).then(parsed, failed);
  const title = h("div.bar", h("h3", "What the sensor has learned"), h("div.controls", button("Update", "gains"), close("gains")));
  $("gains").replaceChildren(...h("div", title, body, body.length === 0 && note("Nothing yet.")).childNodes);
  for (const figure of $("gains").querySelectorAll("[data-figure=curve]")) {
    drawCurve(figure.querySelector(".chart"), JSON.parse(figure.querySelector("script").textContent));
  }
}

export function closePanel(id) {
  if (id === "gains") offerGains();
  else $(id).hidden = true;
}
