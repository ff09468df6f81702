// The list of feeds, and the page of one.

import { linkTo, nameOf } from './address.js';
import { charts } from './charts.js';
import { h } from './dom.js';
import {
  abridged, calendar, capitalised, count, counted, duration, joined, relative, size,
} from './format.js';
import { problem } from './notices.js';
import { lakeTables } from './tables.js';

/**
 * @import { Feed, Upkeep } from './api.js'
 * @import { Child } from './dom.js'
 * @import { View } from './main.js'
 */

const STATES = {
  normal: 'Running',
  warning: 'Retrying',
  stopped: 'Paused',
  failed: 'Failed',
  finished: 'Finished',
};
const SINKS = { lake: 'Lake', mysql: 'MySQL', kafka: 'Kafka' };

/** @param {Feed} feed */
const isLive = ({ state }) => state === 'normal' || state === 'warning';

/** @param {Feed} feed */
function summary(feed) {
  if (feed.state !== 'normal') return STATES[feed.state];
  const rate = `${abridged(feed.rows_per_second)} rows/s`;
  if (feed.snapshot) return `Snapshot · ${rate}`;
  return feed.lag === null ? STATES.normal : `${joined(duration(feed.lag))} lag · ${rate}`;
}

/** @param {Feed[]} feeds @param {Feed | undefined} shown */
export const feedList = (feeds, shown) => [
  h('h2.label', {}, 'Feeds'),
  h('ul', {}, ...feeds.map((feed) =>
    h('li', {},
      h('a', { href: linkTo(feed), 'data-state': feed.state, 'aria-current': feed === shown && 'page' },
        h('span.name', { title: nameOf(feed) }, nameOf(feed)),
        h('span.summary', {}, summary(feed)))))),
];

/** @param {Feed} feed @param {View['order']} underWay */
function control(feed, underWay) {
  const order = underWay ?? (isLive(feed) ? 'pause' : 'resume');
  const label = { pause: ['Pause', 'Pausing…'], resume: ['Resume', 'Resuming…'] }[order];
  const attributes = { 'data-action': order, 'aria-disabled': underWay !== null };
  const button = order === 'resume' ? 'button.button.primary' : 'button.button';
  return feed.state !== 'finished' && h(button, attributes, label[underWay ? 1 : 0]);
}

/** @param {Feed} feed @param {number} now */
function lastError({ state, error }, now) {
  if (!error) return null;
  const when = `${calendar(error.time)} · ${relative(error.time, now)}`;
  if (state === 'failed') return problem(state, 'The feed has stopped on an error', error, when);
  if (state === 'warning') return problem(state, 'The feed is trying again', error, when);
  return problem('past', 'Last error', error, when);
}

/** @param {NonNullable<Feed['snapshot']>} snapshot @param {number} rate */
function snapshotProgress({ tables_left, rows, rows_estimated }, rate) {
  // The server's row counts are rough, and once past them there is nothing to go by.
  const done = rows < rows_estimated ? Math.min(rows / rows_estimated, 0.99) : null;
  const facts = [`${counted(tables_left, 'table')} left`];
  facts.push(done === null ? counted(rows, 'row') : `${count(rows)} of about ${count(rows_estimated)} rows`);
  if (done !== null && rate > 0) {
    facts.push(`about ${joined(duration(Math.ceil((rows_estimated - rows) / rate)))} to go`);
  }
  return h('section.card.snapshot', {},
    h('p', {},
      h('strong', {}, done === null ? 'Snapshot' : `Snapshot ${Math.floor(done * 100)}%`),
      h('span.quiet', {}, facts.join(' · '))),
    h('progress', { value: done, 'aria-label': 'Snapshot' }));
}

/** @param {string} label @param {Child} value @param {Child} note */
const fact = (label, value, note) =>
  h('div', {}, h('dt.label', {}, label), h('dd', {}, value), h('dd.note', {}, note));

/** @param {Feed} feed @param {Upkeep} upkeep @param {number} now */
function nextRun(feed, { task, schedule, next }, now) {
  const label = task === 'compaction' ? 'Next compaction' : 'Next clean-up';
  if (!isLive(feed)) return fact(label, 'On hold', 'Until the feed runs');
  if (next === null) return fact(label, schedule, capitalised(task));
  return fact(label, relative(next, now), task === 'compaction' ? calendar(next) : `${calendar(next)} · ${task}`);
}

/** @param {Feed} feed @param {number} now */
function facts(feed, now) {
  const { checkpoint, exported, upkeep } = feed;
  const isLake = feed.sink_kind === 'lake';
  const files = isLake ? `${counted(exported.files, 'file')} · ${joined(size(exported.bytes))}` : '';
  const cleans = upkeep.some(({ task }) => task !== 'compaction');
  return h('dl.card.facts', {},
    checkpoint
      ? fact('Checkpoint', calendar(checkpoint.time), h('code', {}, checkpoint.ts))
      : fact('Checkpoint', 'None yet', ''),
    fact('Exported by this server', counted(exported.rows, 'row'), files),
    isLake && !cleans && fact('Next clean-up', 'None', 'No expiry or merging is set'),
    ...upkeep.map((run) => nextRun(feed, run, now)));
}

/** @param {Feed} feed @param {View} view @param {number} now */
export const feedPage = (feed, view, now) => [
  h('header.feed', {},
    h('h1', {}, nameOf(feed)),
    h('span.state', { 'data-state': feed.state, role: 'status' }, STATES[feed.state]),
    control(feed, view.order),
    h('p.route', {},
      h('code', {}, feed.source),
      h('span.quiet', { role: 'img', 'aria-label': 'to' }, '→'),
      h('code', {}, feed.sink),
      feed.sink_kind && h('span.tag', {}, feed.format ?? SINKS[feed.sink_kind]))),
  h('div.problems', { role: 'alert' }, view.refusal && problem('failed', 'The server did not do that', view.refusal)),
  lastError(feed, now),
  feed.snapshot && snapshotProgress(feed.snapshot, feed.rows_per_second),
  facts(feed, now),
  charts(feed, view),
  feed.sink_kind === 'lake' && lakeTables(feed, view, now),
];
