// Names the times on a chart. They are drawn as true instants, so a line never doubles back when the clocks do.

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const MONTH = 30 * DAY;
const STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 4, 7, 14].map((count) => count * DAY),
  ...[1, 2, 3, 6, 12, 24, 60, 120].map((count) => count * MONTH),
].sort((one, other) => one - other);

const written = (reading) => new Date(reading).toISOString().slice(0, reading % MINUTE ? 19 : 16).replace("T", " ");

// How many of the sorted `times` are at or before `time`.
function countUpTo(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Timeline {
  // `offsetAt(time)` is the clock's lead on UTC. `starts` and `ids` are the heats'. Unless `dated`, only heats are named.
  constructor(offsetAt, { starts = [], ids = [], dated = true } = {}) {
    Object.assign(this, { offsetAt, starts, ids, dated });
  }

  // `offsets` are pairs of a time and the offset from then on.
  static of({ offsets, ...heats }) {
    return new Timeline((time) => (offsets.findLast(([from]) => from <= time) ?? offsets[0])[1], heats);
  }

  text(time) {
    return [this.#heat(time), this.dated && this.#clock(time)].filter(Boolean).join(", ");
  }

  // The end is when it was over, so a heat that starts then is not in it.
  period(start, end) {
    const edges = this.ids.length ? [this.#heat(start), this.#heat(Math.max(end - 1, start))] : [this.#clock(start), this.#clock(end)];
    return [...new Set(edges)].filter(Boolean).join(" to ");
  }

  // At most about `most` times for an axis, each with the lines of its label.
  ticks([from, to], most) {
    if (!this.dated) return this.#heatTicks(from, to, most);
    const step = STEPS.find((each) => (to - from) / each <= most) ?? STEPS.at(-1);
    // A reading means no instant where the clocks skip it, and for two where they repeat it.
    const instants = (reading) => [...new Set([-DAY, DAY].map((near) => this.offsetAt(reading + near)))]
      .map((offset) => reading - offset).filter((time) => time + this.offsetAt(time) === reading);
    const times = roundReadings(from + this.offsetAt(from) - HOUR, to + this.offsetAt(to) + HOUR, step)
      .flatMap((reading) => instants(reading).slice(0, step > HOUR ? 1 : 2))
      .filter((time) => time >= from && time <= to).sort((one, other) => one - other);
    const parts = times.map((time) => this.#clock(time).split(" "));
    const label = ([date, time], place) => (step >= DAY ? [date] : [time, date !== parts[place - 1]?.[0] && date]);
    return { times, labels: parts.map(label) };
  }

  #clock(time) {
    return written(time + this.offsetAt(time));
  }

  #heat(time) {
    const started = countUpTo(this.starts, time);
    return started > 0 && `heat ${this.ids[started - 1]}`;
  }

  #heatTicks(from, to, most) {
    const [first, end] = [countUpTo(this.starts, from - 1), countUpTo(this.starts, to)];
    const stride = Math.ceil((end - first) / most);
    const shown = (cells) => cells.slice(first, end).filter((_, place) => place % stride === 0);
    return { times: shown(this.starts), labels: shown(this.ids).map((id) => [id]) };
  }
}

// The clock readings on whole steps. Months begin on their first day.
function roundReadings(from, to, step) {
  const months = step / MONTH;
  const nth = (count) => (months >= 1 ? Date.UTC(1970, count * months) : count * step);
  const first = Math.floor(months >= 1 ? ((new Date(from).getUTCFullYear() - 1970) * 12) / months : from / step);
  const readings = [];
  for (let count = first; nth(count) <= to; count += 1) readings.push(nth(count));
  return readings;
}
