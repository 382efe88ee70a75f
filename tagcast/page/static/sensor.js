// One sensor's panels.

import { $, badge, button, fill, h, note, table } from "./dom.js";
import { tallies } from "./overview.js";
import * as say from "./words.js";

const STATES = {
  received: "Received", learned: "Learned", rejected: "Rejected", excluded: "Excluded",
  paused: "Not learned: paused", stopped: "Not learned: line down",
};

export function showSensor(sensor) {
  $("value").className = `panel ${sensor.forecasts[0].status}`;
  $("advice").hidden = sensor.target === null;
  for (const [id, panel] of Object.entries({ value, advice, score, results, inputs, learning, audit })) fill($(id), panel(sensor));
}

function value(sensor) {
  const [forecast, ...ahead] = sensor.forecasts;
  const shown = say.rounding(sensor);
  const rows = ahead.map((each) =>
    h("tr", h("td.nowrap", `In ${say.duration(each.horizon)}`), h("td.number", h("b.live", say.withUnit(shown(each.value), sensor.unit))),
      h("td.soft.number", say.bounds(each, shown)), each.status !== forecast.status && h("td", say.status(each), note(each.reason))));
  const facts = [
    forecast.lower !== null && `90% band ${say.bounds(forecast, shown)}`,
    forecast.heat && `heat ${forecast.heat}`,
    forecast.time && `${forecast.expired ? "last issued" : "at"} ${say.when(forecast.time, sensor.now)}`,
  ];
  return [
    h("div", h("h1", sensor.name), note(sensor.description)),
    h("div.bar", say.reading(`large.${forecast.status}`, shown(forecast.value), sensor.unit), say.status(forecast)),
    h("p.soft", facts.filter(Boolean).join(" · ")),
    forecast.reason && h("p", h("b", "Why: "), forecast.reason),
    rows.length > 0 && h("div.scroll", h("table", h("tbody", rows))),
  ];
}

function advice(sensor) {
  const moves = sensor.advice.map((each) =>
    h("div.spaced",
      h("div", h("div", each.tag, each.current !== null && h("span.soft", `, now ${say.withUnit(say.number(each.current, 6), each.unit)}`)),
        h("div.bar", say.reading(each.status, say.move(each)), each.status === "uncertain" && say.status(each))),
      each.expects && h("p", say.expectation(each, sensor.now)),
      each.reason && note(h("b", "Why: "), each.reason)));
  return [
    h("div.bar", h("h3", "Advice"), h("span.soft", `Target ${say.withUnit(say.number(sensor.target), sensor.unit)}`)),
    moves.length ? moves : note("None yet."),
    sensor.loop && h("p", h("b", "Loop "), sensor.loop),
  ];
}

function score({ scores: [now, ...ahead], unit }) {
  const figure = (title, text) => h("div", h("dt", title), h("dd", text));
  return [
    h("h3", "Running score"),
    h("p", now.verdict === "worse" ? badge("uncertain", now.headline) : h("b", now.headline)),
    h("p.small", now.sentence),
    now.samples > 0 && h("dl.figures",
      figure("Error", say.withUnit(say.number(now.error, 3), unit)),
      figure("Last lab's", say.withUnit(say.number(now.last_lab_error, 3), unit)),
      figure("Inside the band", say.percent(now.coverage))),
    ahead.filter((each) => each.verdict !== "unknown").map((each) =>
      note(`${say.duration(each.horizon)} ahead: ${each.headline.toLowerCase()}, ${say.percent(each.ratio)} of its error.`)),
  ];
}

function results(sensor) {
  const shown = say.rounding(sensor);
  // 2.000 stands under 1.941, and no result is rounded for it.
  const decimals = (each) => say.number(each.value).match(/\.(\d+)$/)?.[1].length ?? 0;
  const usual = sensor.results.map(decimals).sort()[sensor.results.length >> 1];
  const rows = sensor.results.map((each) =>
    h(each.state === "held" ? "tr.held" : "tr",
      h("td.nowrap", say.when(each.sampled, sensor.now), each.heat && note(`heat ${each.heat}`)),
      h("td.number", h("b", decimals(each) < usual && Math.abs(each.value) > 1e-6 ? each.value.toFixed(usual) : say.number(each.value)), each.earlier.length > 0 && note(`was ${say.number(each.earlier.at(-1))}`)),
      h("td.number.soft", shown(each.forecast)),
      h("td", STATES[each.state] ? h("span.soft", STATES[each.state]) : badge("uncertain", "Held")),
      h("td.number", decisions(each))));
  return [
    h("div.bar", h("h3", "Lab results"), button("Enter a result", "enter", null, true)),
    rows.length ? h("div.scroll", table(["Sampled", ">Lab", ">Forecast", "State", ""], rows)) : note("None yet."),
  ];
}

export function decisions({ state, key }) {
  return [
    ["held", "rejected"].includes(state) && button("Accept", "accept", key),
    ["held", "learned"].includes(state) && button("Reject", "reject", key),
    button("Correct", "correct", key),
  ];
}

function inputs(sensor) {
  const faulty = sensor.inputs.filter((each) => each.state !== "ok");
  const rows = [...faulty, ...sensor.inputs.filter((each) => each.state === "ok")].map((each) =>
    h("tr",
      h("td", each.tag, " ", h("span.soft.small", each.description)),
      h("td.number", h("span.live", say.withUnit(typeof each.value === "string" ? each.value : say.number(each.value, 5), each.unit))),
      h("td.number.soft", each.age === null ? "–" : say.duration(Math.round(each.age))),
      h("td", each.state === "ok" ? badge("good", "OK") : badge("uncertain", say.sentence(each.state)))));
  return [
    h("div.bar", h("h3", "Inputs"), h("span.soft.small", `${rows.length - faulty.length} of ${rows.length} OK`)),
    h("div.scroll", table(["Tag", ">Value", ">Age", "State"], rows)),
  ];
}

export const period = ({ start, end }, now) => `${say.when(start, now)} to ${say.when(end, now)}`;
export const periodKey = ({ start, end }) => `${start}/${end}`;

function learning(sensor) {
  return [
    h("h3", "Learning"),
    h("p", sensor.paused ? "Paused: new lab results are kept, and not learned." : `On. The model is “${sensor.model}”.`),
    h("div.controls", sensor.paused ? button("Resume learning", "resume") : button("Pause learning", "pause"),
      button("Exclude a period", "exclude"), button("Reset the bias", "reset-bias")),
    sensor.exclusions.map((each) => h("div.bar", `Excluded: ${period(each, sensor.now)}`, button("Include again", "include", periodKey(each)))),
    note(say.sentence(tallies(sensor.counts))),
    h("h3.further", "Download as CSV"),
    h("div.controls", button("Forecasts", "download", "forecasts"), button("Lab results", "download", "results"),
      sensor.target !== null && button("Advice", "download", "advice"), button("Audit trail", "download", "audit")),
  ];
}

function audit(sensor) {
  const sample = (each) => (sensor.heats ? `heat ${each.key}` : `the sample of ${say.when(each.start ?? each.key, sensor.now)}`);
  const deeds = {
    enter: (each) => `Entered ${say.number(each.value)} for ${sample(each)}`,
    accept: (each) => `Accepted ${sample(each)}`,
    reject: (each) => `Rejected ${sample(each)}`,
    pause: () => "Paused learning",
    resume: () => "Resumed learning",
    exclude: (each) => `Excluded ${period(each, sensor.now)}`,
    include: (each) => `Included ${period(each, sensor.now)} again`,
    "reset-bias": () => "Reset the bias",
  };
  const rows = sensor.audit.map((each) =>
    h("tr", h("td.nowrap", say.when(each.time, sensor.now)), h("td", each.who), h("td", deeds[each.kind](each), note(each.comment))));
  return [h("h3", "Audit trail"), rows.length ? h("div.scroll", table(["When", "Who", "What"], rows)) : note("Nothing has been changed by hand.")];
}
