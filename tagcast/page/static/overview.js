// All sensors, always in the config's order, and what surrounds them.

import { $, badge, fill, h, note, table } from "./dom.js";
import * as say from "./words.js";

const TITLES = ["Sensor", ">Now", "Status", "Ahead", "Last lab", "Advice", "Against last lab"];
const VERDICTS = { better: "Better", same: "Unclear", unknown: "Too early to say" };

export function showOverview(view) {
  const count = (status) => view.sensors.filter((sensor) => sensor.forecasts[0].status === status).length;
  const words = { good: "good", uncertain: "uncertain", bad: "with no value" };
  const tally = Object.keys(words).map((status) => count(status) > 0 && badge(status, `${count(status)} ${words[status]}`));
  fill($("tally"), h("b", say.plural(view.sensors.length, "sensor")), tally);
  const sought = $("search").value.trim().toLowerCase();
  const shown = view.sensors
    .filter((sensor) => `${sensor.name} ${sensor.description}`.toLowerCase().includes(sought))
    .filter((sensor) => !$("abnormal").checked || say.needsALook(sensor));
  fill($("sensors"), shown.length ? table(TITLES, shown.map((sensor) => row(sensor, view))) : note("No sensor matches."));
}

function row(sensor, { now }) {
  const [forecast, ...ahead] = sensor.forecasts;
  const [shown, lab, [score]] = [say.rounding(sensor), sensor.last_lab, sensor.scores];
  const cells = [
    [h("a", { href: `#${new URLSearchParams({ sensor: sensor.name })}` }, sensor.name), note(sensor.description)],
    [say.reading(forecast.status, shown(forecast.value), sensor.unit), note(say.bounds(forecast, shown))],
    [
      say.status(forecast),
      sensor.held > 0 && badge("uncertain", `${say.plural(sensor.held, "lab result")} held`),
      sensor.paused && badge("uncertain", "Learning paused"),
      forecast.reason && h("div.small", forecast.reason),
    ],
    ahead.slice(0, 3).map((each) =>
      h("div.nowrap", h("span.live", shown(each.value)), h("span.soft.small", ` in ${say.duration(each.horizon)} `),
        each.status !== forecast.status && say.status(each))),
    lab && [h("div.nowrap", say.withUnit(say.number(lab.value), sensor.unit)), note({ title: "Since the sample was taken" }, say.ago(lab.sampled, now))],
    [
      sensor.advice.map((each) => [h("div.live", say.move(each), each.status === "uncertain" && [" ", say.status(each)]), note(each.tag)]),
      say.hasDropped(sensor) ? badge("uncertain", "Loop dropped") : sensor.loop && note(`Loop ${sensor.loop.split(":")[0]}`),
    ],
    [
      h("div", VERDICTS[score.verdict] ?? badge("uncertain", "Worse")),
      score.verdict !== "unknown" && note(`${say.percent(score.ratio)} of its error`),
    ],
  ];
  return h("tr", cells.map((cell, place) => h(place === 1 ? "td.number" : "td", { "data-title": place === 6 ? "Score" : TITLES[place] }, cell)));
}

export function showConnections({ connections }) {
  const down = connections.filter((each) => !each.up).length;
  const all = connections.length > 0 && badge("good", `${say.plural(connections.length, "connection")} up`);
  fill($("links"), down ? badge("bad", `${say.plural(down, "connection")} down`) : all);
  $("connections").hidden = !connections.length;
  const rows = connections.map((each) => {
    const problems = Object.entries(each.problems);
    return h("tr",
      h("td.nowrap", each.name, h("span.soft.small", ` ${{ opcua: "OPC UA", mqtt: "MQTT", sparkplug: "Sparkplug B" }[each.kind]}`)),
      h("td", each.up ? badge("good", "Connected") : [badge("bad", "Down"), " ", each.detail],
        problems.slice(0, 10).map(([where, what]) => h("div.small", badge("uncertain", "Problem"), ` ${where}: ${what}`)),
        problems.length > 10 && note(`and ${problems.length - 10} more`)),
      h("td.nowrap", each.skew === null ? "–" : Math.abs(each.skew) < 1 ? "In step" : `${say.duration(Math.abs(each.skew))} ${each.skew > 0 ? "ahead" : "behind"}`),
      h("td.soft.small", tallies(each.counts)));
  });
  fill($("connections"), h("h3", "Connections"), h("div.scroll", table(["Name", "State", "Its clock", "Since the start"], rows)));
}

export const tallies = (counts) => Object.entries(counts).map(([what, count]) => `${what.replaceAll("_", " ")}: ${count}`).join(" · ");
