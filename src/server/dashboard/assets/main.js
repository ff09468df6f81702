// Keeps the page's state, refreshes it from the server, and answers the user.

import { chosenFeed, chosenTable, nameOf } from './address.js';
import * as api from './api.js';
import { show } from './dom.js';
import { feedList, feedPage } from './feed.js';
import * as notices from './notices.js';

/**
 * @import { Feed, Overview, Problem, Series, Tables } from './api.js'
 * @import { SPANS } from './charts.js'
 *
 * @typedef {object} View What belongs to the feed that is shown.
 * @property {string | null} name
 * @property {keyof typeof SPANS} span
 * @property {Series | null} series
 * @property {number | null} cursor How many points before the newest.
 * @property {string} search
 * @property {number} offset
 * @property {Tables | null} tables
 * @property {'pause' | 'resume' | null} order The one that the server has yet to answer.
 * @property {Problem | null} refusal
 */

const REFRESH = 2000;
/** The first reading of a small lake takes a moment. */
const REFRESH_WHILE_READING = 500;

/** @param {string | null} name @param {View['span']} span @returns {View} */
const newView = (name, span) => ({
  name, span, series: null, cursor: null, search: '', offset: 0, tables: null, order: null, refusal: null,
});

/** @type {Overview | null} */
let overview = null;
/** Why the last refresh failed. @type {string | null} */
let outage = null;
let needsToken = false;
let view = newView(null, '5m');
/** Counts refreshes, so that the late answer to an earlier one is dropped. */
let turn = 0;
let timer = 0;

const region = (/** @type {string} */ id) => /** @type {Element} */ (document.getElementById(id));
const shownFeed = () => overview?.feeds.find((feed) => nameOf(feed) === view.name);
const causeOf = (/** @type {unknown} */ error) =>
  error instanceof api.Refusal ? error.message : 'the server cannot be reached';

function content() {
  const feed = shownFeed();
  if (needsToken) return [notices.tokenForm(api.hasToken())];
  if (!overview) return [outage ? notices.unreachable(outage) : notices.loading()];
  if (feed) return feedPage(feed, view, overview.now);
  return [view.name === null ? notices.noFeeds() : notices.noSuchFeed(view.name)];
}

function render() {
  document.title = shownFeed() ? `${view.name} · lakefeed` : 'lakefeed';
  show(region('feeds'), ...(overview?.feeds.length ? feedList(overview.feeds, shownFeed()) : []));
  show(region('version'), overview && `Version ${overview.version}`);
  show(region('outage'), overview && outage && notices.outage(outage, overview.now));
  show(region('main'), ...content());
}

/** Without a choice in the address, the feed that is shown stays so for as long as it exists. */
function followAddress() {
  const feed = shownFeed() ?? overview?.feeds[0];
  const name = chosenFeed() ?? (feed ? nameOf(feed) : null);
  if (name !== view.name) view = newView(name, view.span);
}

/** @param {Feed} feed */
const detailsOf = (feed) => Promise.all([
  api.series(feed, view.span),
  feed.sink_kind === 'lake' ? api.tables(feed, { ...view, chosen: chosenTable() }) : null,
]);

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  try {
    const answer = await api.overview();
    if (mine !== turn) return;
    [overview, needsToken] = [answer, false];
    followAddress();
    const feed = shownFeed();
    const details = feed && (await detailsOf(feed));
    if (mine !== turn) return;
    if (details) [view.series, view.tables] = details;
    outage = null;
  } catch (error) {
    if (mine !== turn) return;
    needsToken = error instanceof api.Refusal && error.status === 401;
    if (needsToken) overview = null;
    outage = needsToken ? null : causeOf(error);
  }
  render();
  if (needsToken) return document.querySelector('input')?.select();
  const isReading = view.tables && !view.tables.is_whole && !view.tables.error && !outage;
  if (!document.hidden) timer = setTimeout(refresh, isReading ? REFRESH_WHILE_READING : REFRESH);
}

/** @param {'pause' | 'resume'} order */
async function give(order) {
  const [feed, ordered] = [shownFeed(), view];
  if (!feed) return;
  [ordered.order, ordered.refusal] = [order, null];
  render();
  await api.order(feed, order).catch((error) => {
    ordered.refusal = { message: causeOf(error), remedy: error.remedy ?? '' };
  });
  await refresh();
  ordered.order = null;
  render();
}

/** @param {number | null} cursor */
function moveCursor(cursor) {
  const last = (view.series?.points.length ?? 0) - 1;
  const within = cursor === null || last < 0 ? null : Math.min(Math.max(cursor, 0), last);
  if (within === view.cursor) return;
  view.cursor = within;
  render();
}

/** @param {Event} event @param {string} selector */
const targetOf = ({ target }, selector) => (target instanceof Element ? target.closest(selector) : null);

document.addEventListener('click', (event) => {
  const button = targetOf(event, '[data-action]:not([aria-disabled])');
  if (!(button instanceof HTMLButtonElement)) return;
  const { action } = button.dataset;
  if (action === 'pause' || action === 'resume') return give(action);
  if (action === 'span') view.span = /** @type {View['span']} */ (button.value);
  if (action === 'page') view.offset = Number(button.value);
  return refresh();
});

document.addEventListener('input', ({ target }) => {
  if (!(target instanceof HTMLInputElement) || target.name !== 'search') return;
  [view.search, view.offset] = [target.value, 0];
  refresh();
});

document.addEventListener('submit', (event) => {
  event.preventDefault();
  api.useToken(document.querySelector('input')?.value.trim() ?? '');
  refresh();
});

document.addEventListener('pointermove', (event) => {
  const box = targetOf(event, '.plot')?.getBoundingClientRect();
  const steps = (view.series?.length ?? 1) - 1;
  moveCursor(box ? Math.round((steps * (box.right - event.clientX)) / box.width) : null);
});

document.addEventListener('keydown', (event) => {
  const steps = { ArrowLeft: 1, ArrowRight: -1 }[event.key];
  if (!steps || event.altKey || !targetOf(event, '.charts')) return;
  event.preventDefault();
  moveCursor((view.cursor ?? -1) + steps);
});

document.addEventListener('focusout', () => moveCursor(null));
document.addEventListener('visibilitychange', () => document.hidden || needsToken || refresh());
window.addEventListener('hashchange', refresh);

render();
refresh();
