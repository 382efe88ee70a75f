// All sensors, those that need a look first, and the connections.

import { CONCERNS, byUrgency, isLikelyOffSpec, needsALook } from "./attention.js";
import { $, badge, fill, h, note, table } from "./dom.js";
import { sparkline } from "./sparkline.js";
import * as say from "./words.js";

const TITLES = ["Sensor", "Trend", ">Now", "Status", "Ahead", "Last lab", "Advice", "Score"];
const KINDS = { opcua: "OPC UA", mqtt: "MQTT", sparkplug: "Sparkplug B", sql: "SQL" };

export function showOverview(view) {
  const counted = ({ status, words, holds }) => view.sensors.some(holds) && badge(status, `${view.sensors.filter(holds).length} ${words}`);
  const well = { status: "good", words: "good", holds: (sensor) => !needsALook(sensor) };
  fill($("tally"), h("b", say.plural(view.sensors.length, "sensor")), [...CONCERNS, well].map(counted));
  const sought = $("search").value.trim().toLowerCase();
  const shown = byUrgency(view.sensors)
    .filter((sensor) => `${sensor.name} ${sensor.description}`.toLowerCase().includes(sought))
    .filter((sensor) => !$("abnormal").checked || needsALook(sensor));
  fill($("sensors"), shown.length ? table(TITLES, shown.map((sensor) => row(sensor, view))) : note("No sensor matches."));
}

// One line. Only a sensor with several things wrong takes more.
function row(sensor, { now }) {
  const [forecast, ...ahead] = sensor.forecasts;
  const [shown, lab, [score]] = [say.rounding(sensor), sensor.last_lab, sensor.scores];
  const offSpec = sensor.forecasts.find(isLikelyOffSpec);
  const aside = (text) => text && h("span.soft.small", ` ${text}`);
  const cells = [
    h("a", { href: `#${new URLSearchParams({ sensor: sensor.name })}`, title: sensor.description }, sensor.name),
    sparkline(sensor),
    say.reading(forecast.status, shown(forecast.value), sensor.unit),
    h("div.concerns",
      offSpec && badge("bad", `Off spec${offSpec.horizon ? ` in ${say.duration(offSpec.horizon)}` : ""}: ${say.chance(offSpec.off_spec)}`),
      say.statusBeside(forecast, offSpec),
      sensor.held > 0 && badge("uncertain", `${say.plural(sensor.held, "lab result")} held`),
      forecast.sample_due && badge("uncertain", "Sample due"),
      sensor.paused && badge("uncertain", "Learning paused"),
      score.verdict === "worse" && badge("uncertain", "Worse than labs"),
      ["holding", "dropped"].includes(sensor.loop_state?.mode) && say.loop(sensor.loop_state),
      forecast.reason ? h("span.small.reason", { title: forecast.reason }, forecast.reason) : forecast.heat && h("span.soft.small.reason", `heat ${forecast.heat}`)),
    ahead.slice(0, 1).map((each) => [h("span.live", shown(each.value)), aside(`in ${say.duration(each.horizon)} `), each.status !== forecast.status && say.status(each)]),
    lab && [say.withUnit(say.number(lab.value), sensor.unit), aside(say.ago(lab.sampled, now))],
    advice(sensor.advice),
    h("span.small", score.headline),
  ];
  return h("tr", cells.map((cell, place) => h(TITLES[place].startsWith(">") ? "td.number" : "td", cell)));
}

// A setpoint that is to move goes before those that stay.
function advice(moves) {
  const first = moves.find((each) => each.advised !== null && each.advised !== each.current) ?? moves[0];
  const others = moves.length > 1 ? ` +${moves.length - 1}` : "";
  return first && [h("span.soft.small", `${first.tag}: `), h("span.live", say.move(first)), first.status === "uncertain" && [" ", say.status(first)], h("span.soft.small", others)];
}

export function showConnections({ connections }) {
  const down = connections.filter((each) => !each.up).length;
  const all = connections.length > 0 && badge("good", `${say.plural(connections.length, "connection")} up`);
  fill($("links"), down ? badge("bad", `${say.plural(down, "connection")} down`) : all);
  $("connections").hidden = !connections.length;
  const rows = connections.map((each) => {
    const problems = Object.entries(each.problems);
    return h("tr",
      h("td.nowrap", each.name, h("span.soft.small", ` ${KINDS[each.kind] ?? each.kind}`)),
      h("td", each.up ? badge("good", "Connected") : [badge("bad", "Down"), " ", each.detail],
        problems.slice(0, 10).map(([where, what]) => h("div.small", badge("uncertain", "Problem"), ` ${where}: ${what}`)),
        problems.length > 10 && note(`and ${problems.length - 10} more`)),
      h("td.nowrap", each.skew === null ? "–" : Math.abs(each.skew) < 1 ? "In step" : `${say.duration(Math.abs(each.skew))} ${each.skew > 0 ? "ahead" : "behind"}`),
      h("td.soft.small", say.tallies(each.counts)));
  });
  fill($("connections"), h("h3", "Connections"), h("div.scroll", table(["Name", "State", "Its clock", "Since the start"], rows)));
}
