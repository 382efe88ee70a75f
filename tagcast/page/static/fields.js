// The fields of the dialogs.

import { Refusal } from "./api.js";
import { h } from "./dom.js";
import * as say from "./words.js";

const HOUR = 3_600_000;

export const field = (title, name, more = {}) => h("label", title, h("input", { name, required: true, autocomplete: "off", ...more }));

// A date and a time of day, in local time. `read` gives the instant.
// The date starts as that of `today`. The time of day starts empty unless `filled`: a default that is nearly right would
// pair a result with the wrong inputs. Until the user sets the date, a time of day that is still to come today is taken
// as yesterday's, if that is at most `reach` ago.
export function timeField(title, name, today, { filled = false, reach = 0 } = {}) {
  const date = h("input", { name: `${name}-date`, type: "date", required: true, value: say.dateOf(today), "aria-label": `${title}, date` });
  const time = h("input", { name: `${name}-time`, type: "time", required: true, value: filled && say.minuteOf(today), "aria-label": `${title}, time` });
  const which = h("select", { required: true, hidden: true, disabled: true, "aria-label": `${title}, before or after the clock change` });
  // None in the hour that the clocks skip, and two in the hour that they repeat.
  const meanings = () => {
    const typed = `${date.value}T${time.value}`;
    const near = [0, HOUR / 2, HOUR].map((later) => new Date(new Date(typed).getTime() + later));
    return near.filter((at) => `${say.dateOf(at)}T${say.minuteOf(at)}` === typed);
  };
  const offerMeanings = () => {
    which.hidden = which.disabled = meanings().length < 2;
    const options = meanings().map((at, place) => h("option", { value: place }, `${place ? "After" : "Before"} the clocks went back (${say.zoneOf(at)})`));
    which.replaceChildren(h("option", { value: "" }, "This time came twice: which one?"), ...options);
  };
  let dateIsSet = !reach;
  date.oninput = () => {
    dateIsSet = true;
    offerMeanings();
  };
  time.oninput = () => {
    if (!dateIsSet) {
      const yesterday = say.dateOf(new Date(today.getFullYear(), today.getMonth(), today.getDate() - 1));
      const wasYesterday = time.value > say.minuteOf(today) && today - new Date(`${yesterday}T${time.value}`) <= reach;
      date.value = wasYesterday ? yesterday : say.dateOf(today);
    }
    offerMeanings();
  };
  const read = () => {
    // As it was filled in, it keeps its seconds.
    if (filled && which.hidden && date.value === date.defaultValue && time.value === time.defaultValue) return today.toISOString();
    const at = meanings()[which.hidden ? 0 : Number(which.value)];
    if (!at) throw new Refusal(400, `${date.value} ${time.value} does not exist in local time: the clocks went forward`);
    return at.toISOString();
  };
  return { node: h("fieldset", h("legend", `${title} (local time)`), date, time, which), read };
}
