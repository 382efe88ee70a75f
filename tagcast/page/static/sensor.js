// One sensor's page, and its panels about the present: the value, the advice, the score and the inputs.

import { isLikelyOffSpec } from "./attention.js";
import { $, badge, button, fill, h, note, table } from "./dom.js";
import { audit, heats, learning, results } from "./labs.js";
import * as say from "./words.js";

export function showSensor(sensor) {
  $("value").className = `panel ${sensor.forecasts[0].status}`;
  $("advice").hidden = !sensor.has_advice;
  $("heats").hidden = !sensor.heats;
  for (const [id, panel] of Object.entries({ value, advice, score, heats, results, inputs, learning, audit })) fill($(id), panel(sensor));
}

function value(sensor) {
  const [forecast, ...ahead] = sensor.forecasts;
  const shown = say.rounding(sensor);
  const rows = ahead.map((each) =>
    h("div.ahead", h("span", `In ${say.duration(each.horizon)}`), h("b.live", say.withUnit(shown(each.value), sensor.unit)),
      h("span.soft", say.bounds(each, shown)), offSpec(each),
      each.status !== forecast.status && h("span", say.status(each), " ", h("span.soft.small", each.reason))));
  const facts = [
    forecast.lower !== null && `90% band ${say.bounds(forecast, shown)}`,
    forecast.heat && `heat ${forecast.heat}`,
    forecast.time && `${forecast.expired ? "last issued" : "at"} ${say.when(forecast.time, sensor.now)}`,
  ];
  return [
    h("div", h("h1", sensor.name), note(sensor.description)),
    h("div.bar", say.reading(`large.${forecast.status}`, shown(forecast.value), sensor.unit), say.statusBeside(forecast, sensor.forecasts.some(isLikelyOffSpec))),
    h("p.soft", facts.filter(Boolean).join(" · ")),
    sensor.spec && h("div.bar", h("span.soft", `Spec ${say.spec(sensor)}`), offSpec(forecast)),
    forecast.reason && h("p", h("b", "Why: "), forecast.reason),
    forecast.sample_due && h("p", badge("uncertain", "Sample due"), " A lab sample taken now could end this doubt sooner."),
    rows,
    h("div.controls", button("Why it moved", "why"), button("What if", "what-if")),
  ];
}

export function offSpec(forecast) {
  if (!Number.isFinite(forecast.off_spec)) return "";
  const words = `Off spec: ${say.chance(forecast.off_spec)}`;
  return isLikelyOffSpec(forecast) ? badge("bad", words) : h("span.soft.small.live.nowrap", words);
}

function advice(sensor) {
  const moves = sensor.advice.map((each) =>
    h("div.spaced",
      h("div", h("div.name", each.tag, each.current !== null && h("span.soft", `, now ${say.withUnit(say.number(each.current, 6), each.unit)}`)),
        h("div.bar", say.reading(each.status, say.move(each)), each.status === "uncertain" && say.status(each))),
      say.pace(each) && note(say.pace(each)),
      each.reason && note(h("b", "Why: "), each.reason),
      each.learned && note(learned(each, sensor))));
  // The moves act together, so their effect is told once. A loop that holds makes none of them.
  const given = sensor.advice.filter((each) => each.advised !== null && each.writing?.mode !== "holding");
  const leading = given.find((each) => each.advised !== each.current) ?? given[0];
  return [
    h("div.bar", h("h3", sensor.advice.some((each) => each.writing) ? "Closed loop" : "Advice"), h("span.soft.name", say.aim(sensor))),
    moves.length ? moves : note("None yet."),
    leading && h("p", say.expectation(leading, sensor), " ", say.saving(sensor)),
    sensor.solved_with.length > 0 && note(`Solved together with ${sensor.solved_with.join(", ")}.`),
    sensor.loop_state && h("p", say.loop(sensor.loop_state), " ", sensor.loop_state.reason),
  ];
}

function learned({ learned: { gain, gain_low, gain_high, dead_time }, unit }, { heats }) {
  const range = gain_low === null ? "" : ` (${say.signed(gain_low, 2)} to ${say.signed(gain_high, 2)})`;
  const deadTime = heats ? "" : `, dead time ${dead_time === null ? "unknown" : say.deadTime(dead_time)}`;
  return `Learned gain ${gain === null ? "unknown" : `${say.signed(gain, 2)} per ${unit || "unit"}${range}`}${deadTime}.`;
}

function score({ scores: [now, ...ahead], unit }) {
  const figure = (title, text) => h("div", h("dt", title), h("dd", text));
  const error = (size) => say.withUnit(say.number(size, 3), unit);
  return [
    h("h3", "Running score"),
    h("p", now.verdict === "worse" ? badge("uncertain", now.headline) : h("b", now.headline)),
    h("p.small", now.sentence),
    now.samples > 0 && h("dl.figures",
      figure("Error", error(now.error)), figure("Labs alone", error(now.labs_only_error)),
      figure("Last lab's", error(now.last_lab_error)), figure("Inside the band", say.percent(now.coverage))),
    ahead.filter((each) => each.verdict !== "too-few").map((each) =>
      note(`${say.duration(each.horizon)} ahead: ${each.headline.toLowerCase()}; error ${error(each.error)}.`)),
  ];
}

function inputs(sensor) {
  const faulty = sensor.inputs.filter((each) => each.code);
  const rows = [...faulty, ...sensor.inputs.filter((each) => !each.code)].map((each) =>
    h("tr",
      h("td.name", each.tag, " ", h("span.soft.small", each.description)),
      h("td.number", h("span.live", say.withUnit(typeof each.value === "string" ? each.value : say.number(each.value, 5), each.unit))),
      h("td.number.soft", each.age === null ? "–" : say.duration(Math.round(each.age))),
      h("td", each.code ? [badge("uncertain", say.sentence(each.state)), each.harmless && note("too small an effect to lower the status")] : badge("good", "OK"))));
  return [
    h("div.bar", h("h3", "Inputs"), h("span.soft.small", `${rows.length - faulty.length} of ${rows.length} OK`)),
    h("div.scroll", table(["Tag", ">Value", ">Age", "State"], rows)),
  ];
}
