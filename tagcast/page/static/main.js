// Asks for the state every two seconds, and says so loudly when no answer comes.

import { Refusal, download, get, token } from "./api.js";
import { hasDroppedLoop } from "./attention.js";
import { $, badge, button, fill, h } from "./dom.js";
import { FORMS, openForm } from "./forms.js";
import { closePanel, openWhatIf, showGains, showWhy } from "./insight.js";
import { decisions } from "./labs.js";
import { showConnections, showOverview } from "./overview.js";
import { showSensor } from "./sensor.js";
import { choosePeriod, chooseSpan, periodFile, showTrend } from "./trend.js";
import * as say from "./words.js";

const POLL = 2000;
const LOST_AFTER = 8000;

let view, timer, lastContact;
let [asked, trustedUntil] = [0, Date.now() + LOST_AFTER];

async function poll() {
  clearTimeout(timer);
  const [ticket, sensor, sent] = [++asked, new URLSearchParams(location.hash.slice(1)).get("sensor"), Date.now()];
  try {
    const answer = await (sensor === null ? get("overview") : get("sensor", { sensor }));
    if (ticket !== asked) return;
    if (answer.name !== view?.name) ["why", "gains"].forEach(closePanel);
    view = answer;
    show();
    // From the asking, not the answer, which may have lain unread while the machine slept.
    [lastContact, trustedUntil] = [new Date(), sent + LOST_AFTER];
    showLost(Date.now() > trustedUntil && "tagcast is slow to answer");
  } catch (failure) {
    if (ticket !== asked) return;
    if (failure.status === 401) return askForToken();
    if (failure.status === 404 && sensor !== null) location.hash = "";
    else showLost(failure instanceof Refusal ? failure.message : "tagcast does not answer");
    if (!(failure instanceof Refusal)) console.warn(failure);
  }
  timer = setTimeout(poll, POLL);
}

function show() {
  const one = !view.sensors;
  only(one ? "sensor" : "overview");
  if (one) [showSensor, showTrend].forEach((part) => part(view));
  else showOverview(view);
  showConnections(view);
  document.body.classList.toggle("view-only", !view.may_act);
  fill($("notices"), notices());
  const now = view.now && new Date(view.now);
  fill($("clock"), !view.may_act && h("span.soft", "View only · "), view.clock === "data" && h("span.soft", "Data time "),
    now ? [`${say.dateOf(now)} `, h("b", say.secondOf(now)), h("span.soft", ` ${say.zoneOf(now)}`)] : "not started");
}

function only(shown) {
  for (const id of ["overview", "sensor", "sign-in", "connections"]) if (id !== "connections" || shown === "sign-in") $(id).hidden = id !== shown;
  $("back").hidden = shown !== "sensor";
  $("sign-out").hidden = shown === "sign-in" || !token.get();
}

function notices() {
  const notice = (status, title, ...rest) => h(`div.notice.${status}`, badge(status, title), ...rest);
  const held = (view.results ?? []).filter((each) => each.state === "held");
  const waiting = Object.keys(view.standby.sensors);
  const hosts = [...new Set(Object.values(view.standby.sensors).filter(Boolean))];
  return [
    view.standby.trouble && notice("bad", "No database", `No sensor runs here. ${say.sentence(view.standby.trouble)}`),
    !view.standby.trouble && view.sensors && waiting.length > 0 && notice("uncertain", "Standby",
      `This tagcast stands by for ${say.plural(waiting.length, "sensor")}${hosts.length ? `, now run on ${hosts.join(", ")}` : ""}.`),
    view.clock_stopped &&
      notice("bad", "Data clock stopped", `No newer input has come for ${say.duration(view.clock_still)}. No value is current until one does.`),
    view.behind > 5 && notice("uncertain", "Running late", `The last forecasts were issued ${say.duration(view.behind)} late.`),
    hasDroppedLoop(view) && notice("uncertain", "Loop dropped",
      `Why: ${view.loop_state.reason}. Advice goes on. Turn ${view.loop_state.enables.join(", ")} off and on to close the loop.`),
    view.loop_state?.mode === "holding" && notice("uncertain", "Loop holding", `The setpoint stays where it is: ${view.loop_state.reason}.`),
    view.bias_reset && notice("uncertain", "Bias reset", `The next sample, taken after ${say.when(view.bias_reset, view.now)}, sets the level.`),
    view.paused && notice("uncertain", "Learning paused", "New lab results are not learned.", button("Resume", "resume")),
    held.slice(0, 3).map((each) => notice("uncertain", "Lab result held",
      `${say.withUnit(say.number(each.value), view.unit)}, sampled `, h("span.nowrap", say.when(each.sampled, view.now)),
      `, is held: ${each.note}.`, h("span.nowrap", decisions(each)))),
    held.length > 3 && notice("uncertain", "Lab results held", `${held.length - 3} more are in the list below.`),
  ];
}

function showLost(why) {
  document.body.classList.toggle("lost", Boolean(why));
  document.querySelector("main").inert = Boolean(why);
  document.title = [why && "NO CONTACT", view?.name, "tagcast"].filter(Boolean).join(" · ");
  $("lost").hidden = !why;
  const since = lastContact ? ` The last answer came at ${say.secondOf(lastContact)}.` : "";
  fill($("lost"), why && [h("b", "✖ No contact: do not use these values"), `${why}.${since} The page keeps trying.`]);
}

function askForToken() {
  const wrong = token.get();
  token.forget();
  [view, trustedUntil] = [undefined, Infinity];
  only("sign-in");
  showLost(false);
  for (const id of ["notices", "links", "clock"]) fill($(id));
  fill($("sign-in").querySelector(".error"), wrong && "That token is not right.");
  $("sign-in").token.focus();
}

function tell(text, isWarning = false) {
  fill($("done"), isWarning && "▲ ", text);
  $("done").hidden = false;
  clearTimeout(tell.timer);
  tell.timer = setTimeout(() => ($("done").hidden = true), isWarning ? 20_000 : 8000);
  poll();
}

const save = (what) => download(...periodFile(what)).catch((failure) => tell(`The download failed: ${failure.message}.`));

// What a click does, by the element's `data-action`. Each is given its `data-key`.
const CLICKS = {
  span: (millis) => chooseSpan(Number(millis)),
  period: choosePeriod,
  download: save,
  report(_, event) {
    if (!token.get()) return; // the link does it
    event.preventDefault();
    save("report");
  },
  why: (span) => showWhy(view, span && Number(span)),
  "what-if": () => openWhatIf(view),
  gains: () => showGains(view),
  close: closePanel,
};

addEventListener("click", (event) => {
  const { action, key } = event.target.closest?.("[data-action]")?.dataset ?? {};
  if (action in CLICKS) CLICKS[action](key, event);
  else if (action in FORMS) view.now ? openForm(action, key, view, tell) : tell("Nothing can be changed until the data clock has started.");
});
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  // A header holds nothing but ASCII, and neither does a right token.
  token.set(event.target.token.value.trim().replace(/[^ -~]/g, "?"));
  event.target.reset();
  poll();
};
$("sign-out").onclick = () => {
  token.forget();
  location.reload();
};
$("search").oninput = $("abnormal").oninput = () => view?.sensors && showOverview(view);
addEventListener("hashchange", () => poll().then(() => scrollTo(0, 0)));
document.addEventListener("visibilitychange", () => document.hidden || poll());
setInterval(() => Date.now() > trustedUntil && $("lost").hidden && showLost("tagcast does not answer"), 500);
poll();
