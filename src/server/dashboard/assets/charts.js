// Lag and throughput over time. The three charts share one cursor.

import { h } from './dom.js';
import { abridged, clock, duration, joined, size } from './format.js';

/**
 * @import { Feed, Series } from './api.js'
 * @import { Measure } from './format.js'
 *
 * @typedef {object} Chart
 * @property {string} title
 * @property {'lag' | 'rows' | 'bytes'} key
 * @property {number | null} current
 * @property {(value: number) => Measure} measure
 * @property {number[]} units The top of the scale is a round number of one of these.
 */

/** By their names on the server, with their lengths in words. */
export const SPANS = { '5m': '5 min', '1h': '1 hour', '24h': '24 hours' };

const [WIDTH, HEIGHT] = [300, 100];
const ROUND = [1, 2, 3, 4, 6, 8, 10];

/** @param {Feed} feed @returns {Chart[]} */
function chartsOf(feed) {
  /** @type {Chart[]} */
  const all = [
    { title: 'Lag', key: 'lag', current: feed.lag, measure: duration, units: [1, 60, 3600, 86_400] },
    {
      title: 'Rows read',
      key: 'rows',
      current: feed.rows_per_second,
      measure: (rows) => [abridged(rows), 'rows/s'],
      units: [10],
    },
    {
      title: 'Bytes written',
      key: 'bytes',
      current: feed.bytes_per_second,
      measure: (bytes) => [size(bytes)[0], `${size(bytes)[1]}/s`],
      units: [2 ** 10, 2 ** 20, 2 ** 30],
    },
  ];
  return all.filter(({ key }) => key !== 'bytes' || feed.sink_kind === 'lake');
}

/** @param {number} highest @param {number[]} units */
function topOfScale(highest, units) {
  const unit = units.findLast((unit) => unit <= highest) ?? units[0];
  const decade = unit * 10 ** Math.floor(Math.log10(Math.max(highest / unit, 1)));
  return decade * (ROUND.find((step) => step * decade >= highest) ?? 10);
}

/**
 * @param {Chart} chart
 * @param {Series} series
 * @param {number | null} cursor How many points before the newest.
 * @param {string} span
 */
function figure({ title, key, current, measure, units }, series, cursor, span) {
  const values = series.points.map((point) => point[key]);
  const highest = Math.max(0, ...values.map((value) => value ?? 0));
  const top = topOfScale(highest, units);
  const x = (/** @type {number} */ at) =>
    (WIDTH * (1 - (values.length - 1 - at) / (series.length - 1))).toFixed(1);
  const y = (/** @type {number} */ value) => (HEIGHT * (1 - value / top)).toFixed(1);

  // An unknown value breaks the line.
  let [line, area] = ['', ''];
  values.forEach((value, at) => {
    if (value === null) return;
    const [begins, ends] = [at - 1, at + 1].map((beside) => (values[beside] ?? null) === null);
    const point = `${x(at)} ${y(value)}`;
    line += `${begins ? 'M' : 'L'}${point}`;
    area += `${begins ? `M${x(at)} ${HEIGHT}` : ''}L${point}${ends ? `V${HEIGHT}Z` : ''}`;
  });

  const at = cursor === null ? -1 : values.length - 1 - cursor;
  const value = at < 0 ? current : values[at];
  const [amount, unit] = value === null ? ['–', ''] : measure(value);
  const peak = joined(measure(highest));
  const level = (/** @type {number} */ y) => h('line.level', { x1: 0, x2: WIDTH, y1: y, y2: y });
  return h('figure.card.chart', { 'data-chart': key },
    h('figcaption', {},
      h('span.label', {}, title),
      h('span.aside', {}, at < 0 ? highest > 0 && `peak ${peak}` : `at ${clock(series.points[at].time)}`),
      h('span.reading', {}, h('strong', {}, amount), ` ${unit}`)),
    h('div.plot', {},
      h('span.top', { 'aria-hidden': true }, joined(measure(top))),
      h('svg', {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: 'none',
        role: 'img',
        'aria-label': `${title} over ${span}, with a peak of ${peak}`,
      },
        level(0), level(HEIGHT / 2), level(HEIGHT),
        h('path.area', { d: area }),
        h('path.line', { d: line }),
        at >= 0 && h('line.cursor', { x1: x(at), x2: x(at), y1: 0, y2: HEIGHT }),
        at >= 0 && value !== null && h('path.spot', { d: `M${x(at)} ${y(value)}h0` }))),
    h('div.axis', { 'aria-hidden': true }, h('span', {}, `${span} ago`), h('span', {}, 'now')));
}

/**
 * @param {Feed} feed
 * @param {{series: Series | null, span: keyof typeof SPANS, cursor: number | null}} view
 */
export function charts(feed, { series, span, cursor }) {
  const shown = series ?? { length: 2, points: [] };
  const choices = Object.entries(SPANS).map(([name, words]) =>
    h('button', { 'data-action': 'span', value: name, 'aria-pressed': `${name === span}` }, words));
  return h('section', {},
    h('header.heading', {},
      h('h2', {}, 'Activity'),
      h('div.choices', { role: 'group', 'aria-label': 'Time span' }, ...choices)),
    h('div.charts', {
      tabindex: 0,
      role: 'group',
      'aria-label': 'Charts. The left and right arrow keys move through time.',
    }, ...chartsOf(feed).map((chart) => figure(chart, shown, cursor, SPANS[span]))));
}
