// What about a sensor needs a look. The overview counts, sorts and filters by this one list.

const LIKELY = 0.5; // the probability from which off spec is likelier than not

export const isLikelyOffSpec = (forecast) => forecast.off_spec >= LIKELY;

export const hasDroppedLoop = (sensor) => sensor.loop_state?.mode === "dropped";

// The most urgent first. `words` follow a count of sensors.
export const CONCERNS = [
  { status: "bad", words: "likely off spec", holds: (sensor) => sensor.forecasts.some(isLikelyOffSpec) },
  { status: "bad", words: "with no value", holds: (sensor) => sensor.forecasts[0].status === "bad" },
  { status: "uncertain", words: "with a dropped loop", holds: hasDroppedLoop },
  { status: "uncertain", words: "with a held result", holds: (sensor) => sensor.held > 0 },
  { status: "uncertain", words: "paused", holds: (sensor) => sensor.paused },
  { status: "uncertain", words: "with a loop holding", holds: (sensor) => sensor.loop_state?.mode === "holding" },
  { status: "uncertain", words: "uncertain", holds: ({ forecasts }) => forecasts[0].status !== "bad" && forecasts.some((each) => each.status !== "good") },
  { status: "uncertain", words: "worse than the labs alone", holds: (sensor) => sensor.scores[0].verdict === "worse" },
];

export const needsALook = (sensor) => CONCERNS.some((each) => each.holds(sensor));

// Sensors with equal concerns keep the config's order, so that rows do not trade places under a finger.
export function byUrgency(sensors) {
  const rank = (sensor) => [...CONCERNS.map((each) => each.holds(sensor)), true].indexOf(true);
  return sensors.toSorted((one, other) => rank(one) - rank(other));
}
