// Every change goes through a dialog that says what it will do, and asks who is doing it.

import { Refusal, act } from "./api.js";
import { $, fill, h } from "./dom.js";
import { period, periodKey } from "./sensor.js";
import * as say from "./words.js";

const HOUR = 3_600_000;

const field = (title, name, more = {}) => h("label", title, h("input", { name, required: true, autocomplete: "off", ...more }));
const resultField = (sensor) => field(sensor.unit ? `Result (${sensor.unit})` : "Result", "value", { inputmode: "decimal", maxlength: 40 });

// The time of day is never filled in: a default that is nearly right would pair the result with the wrong inputs.
function timeField(title, name, around) {
  const date = h("input", { name: `${name}-date`, type: "date", required: true, value: say.dateOf(around), "aria-label": `${title}, date` });
  const time = h("input", { name: `${name}-time`, type: "time", required: true, "aria-label": `${title}, time` });
  const which = h("select", { required: true, hidden: true, disabled: true, "aria-label": `${title}, before or after the clock change` });
  // None in the hour that the clocks skip, and two in the hour that they repeat.
  const meanings = () => {
    const typed = `${date.value}T${time.value}`;
    const near = [0, HOUR / 2, HOUR].map((later) => new Date(new Date(typed).getTime() + later));
    return near.filter((at) => `${say.dateOf(at)}T${say.minuteOf(at)}` === typed);
  };
  date.oninput = time.oninput = () => {
    which.hidden = which.disabled = meanings().length < 2;
    const options = meanings().map((at, place) => h("option", { value: place }, `${place ? "After" : "Before"} the clocks went back (${say.zoneOf(at)})`));
    which.replaceChildren(h("option", { value: "" }, "This time came twice: which one?"), ...options);
  };
  const read = () => {
    const at = meanings()[which.hidden ? 0 : Number(which.value)];
    if (!at) throw new Refusal(400, `${date.value} ${time.value} does not exist in local time: the clocks went forward`);
    return at.toISOString();
  };
  return { node: h("fieldset", h("legend", `${title} (local time)`), date, time, which), read };
}

const sample = (result) => (result.heat ? `heat ${result.heat}` : `the sample of ${say.when(result.sampled)}`);
const described = (result, sensor) => `${say.withUnit(say.number(result.value), sensor.unit)} for ${sample(result)}`;

// Each gives a dialog: its title, its text, the word on its button, its fields, and the action that they make.
export const FORMS = {
  enter(sensor) {
    const when = timeField("Sample taken", "start", new Date(Date.parse(sensor.now) - 1000 * sensor.lab_delay));
    const heat = [field("Heat", "key", { list: "heats" }), h("datalist", { id: "heats" }, sensor.heats?.map((each) => h("option", { value: each })))];
    const action = ({ value, key }) => ({ value, ...(sensor.heats ? { key } : { start: when.read() }) });
    const warning = ({ key, start }) => {
      const known = sensor.results.find((each) => (sensor.heats ? each.heat === key.trim() : Date.parse(each.sampled) === Date.parse(start)));
      return known && `There is already ${described(known, sensor)}. Save again to replace it.`;
    };
    const text = "Give the time when the sample was taken, not when the result came.";
    return { title: "Enter a lab result", text: sensor.heats ? "" : text, verb: "Save", fields: [resultField(sensor), sensor.heats ? heat : when.node], action, warning };
  },
  correct: (sensor, result) => ({
    title: "Correct a lab result", verb: "Save", fields: resultField(sensor),
    text: `This replaces ${described(result, sensor)}, also in the models.`,
    action: ({ value }) => ({ kind: "enter", value, ...(sensor.heats ? { key: result.key } : { start: result.sampled }) }),
  }),
  accept: (sensor, result) => ({
    title: "Accept a lab result", verb: "Accept", action: () => ({ key: result.key }),
    text: `The sensor will take ${described(result, sensor)} as true, and learn from it.`,
  }),
  reject: (sensor, result) => ({
    title: "Reject a lab result", verb: "Reject", action: () => ({ key: result.key }),
    text: `The sensor will not use ${described(result, sensor)}. It stays on record, and can be accepted later.`,
  }),
  pause: () => ({ title: "Pause learning", verb: "Pause", text: "Forecasts go on. Lab results that arrive during the pause are kept, and not learned." }),
  resume: () => ({ title: "Resume learning", verb: "Resume", text: "The sensor will learn from lab results that arrive from now on." }),
  "reset-bias": () => ({ title: "Reset the bias", verb: "Reset", text: "For use after a recalibration: the sensor finds its offset to the lab afresh from the next results. This cannot be undone." }),
  exclude(sensor) {
    const [start, end] = [["From", "start"], ["To", "end"]].map((names) => timeField(...names, new Date(sensor.now)));
    const text = "Lab results sampled in this period are unlearned. The period can be included again.";
    return { title: "Exclude a period", verb: "Exclude", text, fields: [start.node, end.node], action: () => ({ start: start.read(), end: end.read() }) };
  },
  include: (sensor, excluded) => ({
    title: "Include a period again", verb: "Include", action: () => excluded,
    text: `Lab results sampled from ${period(excluded)} will be learned again.`,
  }),
};

// `done` is told, in words, what was recorded.
export function openForm(kind, key, sensor, done) {
  const subject = sensor.results.find((each) => each.key === key) ?? sensor.exclusions.find((each) => periodKey(each) === key);
  const { title, text, verb, fields, action = () => ({}), warning } = FORMS[kind](sensor, subject);
  const [error, cancel, save] = [h("p.error", { role: "alert" }), h("button", { type: "button" }, "Cancel"), h("button.primary", verb)];
  const form = h("form.fields",
    h("div", h("h2", { id: "dialog-title" }, title), h("p.soft", sensor.name)), h("p", text), fields,
    field("Your name", "who", { value: sessionStorage.getItem("who"), maxlength: 100 }),
    field("Comment (optional)", "comment", { required: false, maxlength: 500 }),
    error, h("div.controls", cancel, save));
  let warned;
  cancel.onclick = () => $("dialog").close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    save.disabled = true;
    try {
      const typed = Object.fromEntries(new FormData(form));
      const asked = { sensor: sensor.name, kind, who: typed.who, comment: typed.comment, ...action(typed) };
      const caution = warning?.(asked);
      if (caution && caution !== warned) return fill(error, (warned = caution));
      const { value } = await act(asked);
      sessionStorage.setItem("who", typed.who);
      $("dialog").close();
      done(value === null ? `Recorded: ${title.toLowerCase()}.` : `Recorded ${say.withUnit(say.number(value, 15), sensor.unit)} for ${sensor.name}.`);
    } catch (failure) {
      const unsure = "No answer from tagcast. See in the audit trail whether this was recorded before you try again.";
      fill(error, failure instanceof Refusal ? say.sentence(failure.message) : unsure);
    } finally {
      save.disabled = false;
    }
  };
  $("dialog").replaceChildren(form);
  $("dialog").showModal();
}
