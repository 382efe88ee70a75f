// Every change goes through a dialog that says what it will do, and asks who is doing it.

import { Refusal, post } from "./api.js";
import { Question, openDialog } from "./dialog.js";
import { h } from "./dom.js";
import { field, timeField } from "./fields.js";
import { STATES, resultOf } from "./labs.js";
import * as say from "./words.js";

const SHIFT = 6 * 3_600_000; // a result may be typed this long after it is due without a question

const resultField = (sensor, more) =>
  field(sensor.unit ? `Result (${sensor.unit})` : "Result", "value", { inputmode: "decimal", maxlength: 40, ...more });
const sample = (result) => (result.heat ? `heat ${result.heat}` : `the sample of ${say.when(result.sampled)}`);
const described = (result, sensor) => `${say.withUnit(say.number(result.value), sensor.unit)} for ${sample(result)}`;
const usualAge = (sensor) => 1000 * sensor.lab_delay + SHIFT;

function confirmAge(start, sensor, typed) {
  if (Date.parse(sensor.now) - Date.parse(start) <= usualAge(sensor) || typed.isOld) return;
  const question = `${say.when(start)} was ${say.ago(start, sensor.now)}. Is that date right?`;
  throw new Question(question, ["Yes, that date is right", { isOld: true }]);
}

// Names a result as it was when the dialog opened, so that tagcast can tell if someone has changed it since.
const asSeen = (result) => ({ key: result.sample, based_on: result.revision });

// Each gives a dialog: its title, its text, the word on its button, its fields, and the one action that they make.
export const FORMS = {
  enter(sensor, _, heat) {
    const when = timeField("Sample taken", "start", new Date(sensor.now), { reach: usualAge(sensor) });
    const heats = h("datalist", { id: "heat-ids" }, sensor.heats?.map((each) => h("option", { value: each.heat })));
    const sampledAt = (time) => sensor.results.find((each) => Date.parse(each.sampled) === Date.parse(time));
    const action = (typed) => {
      if (typed.sameAs) return { value: typed.value, start: typed.sameAs, based_on: sampledAt(typed.sameAs)?.revision };
      const which = sensor.heats ? { key: typed.key.trim() } : { start: when.read() };
      if (which.start) confirmAge(which.start, sensor, typed);
      const known = sensor.heats ? resultOf(sensor.heats.find((each) => each.heat === which.key), sensor) : sampledAt(which.start);
      if (known && !typed.replaces) throw new Question(`There is already ${described(known, sensor)}.`, ["Replace it", { replaces: true }]);
      return { value: typed.value, ...which, based_on: known?.revision ?? 0, separate: typed.separate };
    };
    return {
      title: "Enter a lab result", verb: "Save", action,
      text: sensor.heats ? "" : "Give the time when the sample was taken, not when the result came.",
      fields: [resultField(sensor), sensor.heats ? [field("Heat", "key", { list: "heat-ids", value: heat }), heats] : when.node],
    };
  },
  correct(sensor, result) {
    const when = timeField("Sample taken", "start", new Date(result.sampled), { filled: true });
    const action = (typed) => {
      const start = sensor.heats ? result.sampled : when.read();
      if (Date.parse(start) === Date.parse(result.sampled)) {
        if (result.state !== "received") return { ...asSeen(result), value: typed.value };
        return { kind: "enter", value: typed.value, based_on: result.revision, ...(sensor.heats ? { key: result.heat } : { start }) };
      }
      if (say.dateOf(new Date(start)) !== say.dateOf(new Date(result.sampled))) confirmAge(start, sensor, typed);
      return { ...asSeen(result), start, ...(typed.value === String(result.value) ? { kind: "move" } : { value: typed.value }) };
    };
    return {
      title: "Correct a lab result", verb: "Save", action,
      text: `This replaces ${described(result, sensor)}, also in the models.`,
      fields: [resultField(sensor, { value: result.value }), !sensor.heats && when.node],
    };
  },
  accept: (sensor, result) => ({
    title: "Accept a lab result", verb: "Accept", action: () => asSeen(result),
    text: `The sensor will take ${described(result, sensor)} as true, and learn from it.`,
  }),
  reject: (sensor, result) => ({
    title: "Reject a lab result", verb: "Reject", action: () => asSeen(result),
    text: `The sensor will not use ${described(result, sensor)}. It stays on record, and can be accepted later.`,
  }),
  pause: () => ({
    title: "Pause learning", verb: "Pause",
    text: "Forecasts go on. Lab results that arrive during the pause are kept, and learned only if you accept them.",
  }),
  resume: () => ({ title: "Resume learning", verb: "Resume", text: "The sensor will learn from lab results that arrive from now on." }),
  "reset-bias": () => ({
    title: "Reset the bias", verb: "Reset",
    text: "For use after a recalibration: the next sample sets the sensor's level afresh. This cannot be undone.",
  }),
  exclude(sensor) {
    const [start, end] = [["From", "start"], ["To", "end"]].map((names) => timeField(...names, new Date(sensor.now)));
    const text = "Lab results sampled in this period are unlearned. The period can be included again.";
    return { title: "Exclude a period", verb: "Exclude", text, fields: [start.node, end.node], action: () => ({ start: start.read(), end: end.read() }) };
  },
  include: (sensor, excluded) => ({
    title: "Include a period again", verb: "Include", action: () => excluded,
    text: `Lab results sampled from ${say.period(excluded)} will be learned again.`,
  }),
};

// The refusals that name a time, by their codes, so that the time is local.
const REFUSALS = {
  "sample-in-future": ([sampled, now]) => new Refusal(400, `the sample time ${say.when(sampled)} is in the future; it is now ${say.when(now)}`),
  "sample-too-old": ([sampled]) => new Refusal(400, `the sample time ${say.when(sampled)} is older than the results that the sensor uses`),
  "sample-taken": ([sampled, value], sensor) => new Refusal(400, `there is already ${described({ sampled, value }, sensor)}`),
  "changed-meanwhile"([sampled, value, revision], sensor, action) {
    const heat = sensor.heats && (sensor.results.find((each) => each.sample === action.key)?.heat ?? action.key);
    const text = `Meanwhile a colleague or the lab has saved or changed this result. It is now ${described({ sampled, value, heat }, sensor)}.`;
    return new Question(text, [action.value === undefined ? "Go on all the same" : "Replace it", { confirmed: { based_on: revision } }]);
  },
  "near-sample"([sampled, value], sensor, action) {
    const text = `There is already ${described({ sampled, value }, sensor)}.`;
    if (action.kind !== "enter") return new Refusal(400, text);
    return new Question(`${text} Is this the same sample?`,
      ["The same sample", { sameAs: new Date(sampled).toISOString() }], ["Another sample", { separate: true }]);
  },
};

// What to tell the operator of an action that is done: the words, and whether they are a warning.
function outcome({ value, result }, title, sensor) {
  const recorded = value === null ? `Recorded: ${title.toLowerCase()}` : `Recorded ${say.withUnit(say.number(value, 15), sensor.unit)} for ${sensor.name}`;
  if (result?.state === "held") return [`${recorded}, but it is held, and not learned: ${result.note}. Correct it, or accept it.`, true];
  if (value === null || result?.state === "learned") return [`${recorded}.`, false];
  if (!result) return [`${recorded}. It will be checked with the next inputs, and may then be held.`, false];
  return [`${recorded}. ${STATES[result.state]}.`, true];
}

// `done` is told the outcome.
export function openForm(kind, key, sensor, done) {
  const subject = sensor.results.find((each) => each.sample === key) ?? sensor.exclusions.find((each) => say.periodKey(each) === key);
  const { fields, action = () => ({}), ...words } = FORMS[kind](sensor, subject, key);
  const send = async (typed) => {
    const body = { sensor: sensor.name, kind, who: typed.who, comment: typed.comment, ...action(typed), ...typed.confirmed };
    const answer = await post("actions", body).catch((failure) => {
      throw REFUSALS[failure.reason?.code]?.(failure.reason.numbers, sensor, body) ?? failure;
    });
    sessionStorage.setItem("who", typed.who);
    done(...outcome(answer, words.title, sensor));
  };
  const signature = [
    field("Your name", "who", { value: sensor.user ?? sessionStorage.getItem("who"), maxlength: 100, readonly: Boolean(sensor.user) }),
    field("Comment (optional)", "comment", { required: false, maxlength: 500 }),
  ];
  const unanswered = "No answer from tagcast. See in the audit trail whether this was recorded before you try again.";
  openDialog({ ...words, subtitle: sensor.name, fields: [fields, signature], send, unanswered });
}
