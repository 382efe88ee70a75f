// The panels about lab results: the results themselves, heats, learning and the audit trail.

import { badge, button, h, note, table } from "./dom.js";
import * as say from "./words.js";

export const STATES = {
  received: "Received", learned: "Learned", rejected: "Rejected", excluded: "Excluded",
  paused: "Not learned: paused", stopped: "Not learned: line down", "without-inputs": "Not learned: no inputs",
};

export function results(sensor) {
  const shown = say.rounding(sensor);
  // Pads 2 to 2.000 below 1.941, and rounds no result.
  const decimals = (each) => say.number(each.value).match(/\.(\d+)$/)?.[1].length ?? 0;
  const usual = sensor.results.map(decimals).sort()[sensor.results.length >> 1];
  const lab = (each) => (decimals(each) < usual && Math.abs(each.value) > 1e-6 ? each.value.toFixed(usual) : say.number(each.value));
  const rows = sensor.results.map((each) =>
    h(each.state === "held" ? "tr.held" : "tr",
      h("td", say.when(each.sampled, sensor.now), each.heat && note(`heat ${each.heat}`)),
      h("td.number", h("b", lab(each)), each.earlier.length > 0 && note(`was ${say.number(each.earlier.at(-1))}`)),
      h("td.number.soft", shown(each.forecast)),
      h("td", state(each)),
      h("td.number", decisions(each))));
  return [
    h("div.bar", h("h3", "Lab results"), button("Enter a result", "enter", null, true)),
    rows.length ? h("div.scroll", table(["Sampled", ">Lab", ">Forecast", "State", ""], rows)) : note("None yet."),
  ];
}

function state(result) {
  if (result.state === "held") return [badge("uncertain", "Held"), note(result.note)];
  if (result.state === "rejected") return [h("span.soft", STATES.rejected), note(result.note)];
  if (result.state === "without-inputs") return [h("span.soft", STATES[result.state]), note("import the inputs of that time")];
  return h("span.soft", STATES[result.state] ?? say.sentence(result.state));
}

export function decisions({ state, code, sample: key }) {
  if (code === "moved") return []; // an older version's record of where a sample was before
  return [
    ["held", "rejected", "paused"].includes(state) && button("Accept", "accept", key),
    ["held", "learned", "paused", "without-inputs"].includes(state) && button("Reject", "reject", key),
    button("Correct", "correct", key),
  ];
}

// Heat ids wrap, so a heat's result is also known by its start.
export const resultOf = (heat, sensor) =>
  heat && sensor.results.find((each) => each.heat === heat.heat && Date.parse(each.sampled) === Date.parse(heat.started));

function heatResult(heat, sensor) {
  const result = resultOf(heat, sensor);
  if (!result) return [h("span.soft", "Awaited"), button("Enter", "enter", heat.heat)];
  if (!["held", "rejected"].includes(result.state)) return h("b", say.number(result.value));
  return [h("s.soft", say.number(result.value)), " ", state(result), button("Enter again", "correct", result.sample)];
}

export function heats(sensor) {
  const shown = say.rounding(sensor);
  const rows = (sensor.heats ?? []).map((each) => {
    const { heat, started, forecast } = each;
    return h("tr",
      h("td.name", h("b", heat), note(say.when(started, sensor.now))),
      h("td.number", shown(forecast?.value ?? null), forecast && note(say.bounds(forecast, shown))),
      h("td", forecast && [say.status(forecast), note(forecast.reason)]),
      h("td.number", heatResult(each, sensor)));
  });
  return [h("h3", "Recent heats"), rows.length ? h("div.scroll", table(["Heat", ">Forecast", "Status", ">Result"], rows)) : note("None yet.")];
}

export function learning(sensor) {
  return [
    h("h3", "Learning"),
    h("p", sensor.paused ? "Paused: new lab results are kept, and not learned." : `On. The model is “${sensor.model}”.`),
    h("div.controls", sensor.paused ? button("Resume learning", "resume") : button("Pause learning", "pause"),
      button("Exclude a period", "exclude"), button("Reset the bias", "reset-bias")),
    sensor.exclusions.map((each) => h("div.bar", `Excluded: ${say.period(each, sensor.now)}`, button("Include again", "include", say.periodKey(each)))),
    note(say.sentence(say.tallies(sensor.counts))),
  ];
}

export function audit(sensor) {
  const sample = (time) => (sensor.heats ? `heat ${time}` : `the sample of ${say.when(time, sensor.now)}`);
  const deeds = {
    enter: (each) => `Entered ${say.number(each.value)} for ${sample(each.key ?? each.start)}`,
    "enter-another": (each) => `Entered ${say.number(each.value)} for ${sample(each.start)}, as a sample of its own`,
    correct: (each) => `Corrected ${sample(each.key)} to ${[each.value !== null && say.number(each.value), each.start && say.when(each.start, sensor.now)].filter(Boolean).join(", ")}`,
    move: (each) => `Moved ${sample(each.key)} to ${say.when(each.start, sensor.now)}`,
    accept: (each) => `Accepted ${sample(each.key)}`,
    reject: (each) => `Rejected ${sample(each.key)}`,
    pause: () => "Paused learning",
    resume: () => "Resumed learning",
    exclude: (each) => `Excluded ${say.period(each, sensor.now)}`,
    include: (each) => `Included ${say.period(each, sensor.now)} again`,
    "reset-bias": () => "Reset the bias",
    config: () => "Changed the settings",
  };
  // What tagcast itself records, such as a change of the config, has its particulars in the comment.
  const deed = (each) => deeds[each.kind]?.(each) ?? say.sentence(each.kind.replaceAll("-", " "));
  // A loop's comment is its new state in full.
  const what = (each) => (each.kind.startsWith("loop-") ? [`Loop ${each.comment}`] : [deed(each), note(each.comment)]);
  const rows = sensor.audit.map((each) => h("tr", h("td.nowrap", say.when(each.time, sensor.now)), h("td", each.who), h("td", ...what(each))));
  return [h("h3", "Audit trail"), rows.length ? h("div.scroll", table(["When", "Who", "What"], rows)) : note("Nothing has been changed by hand.")];
}
