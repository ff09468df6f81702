// A lake's tables, and the schema history and recent files of one of them.

import { linkTo } from './address.js';
import { h } from './dom.js';
import { abridged, calendar, count, counted, joined, relative, size } from './format.js';
import { problem } from './notices.js';

/** @import { Feed, Table, TableName, Tables, Version } from './api.js' */

const CAUSES = { snapshot: 'Snapshot', statement: 'DDL', rows: 'Definition' };

/** @param {TableName} name */
const qualified = ({ database, table }) => [h('span.quiet', {}, `${database}.`), table];

/** @param {string[]} titles @param {Element[]} rows */
const grid = (titles, rows) =>
  h('table', {},
    h('thead', {}, h('tr', {}, ...titles.map((title) => h('th', { scope: 'col' }, title)))),
    h('tbody', {}, ...rows));

/** @param {number} time @param {number} now */
const when = (time, now) => h('td.quiet', { title: calendar(time) }, relative(time, now));

/** @param {Feed} feed @param {Tables} tables @param {number} now */
function list(feed, tables, now) {
  const { page, chosen } = tables;
  const rows = page.map((row) => {
    const isChosen = row.database === chosen?.database && row.table === chosen.table;
    const title = `${row.database}.${row.table}`;
    return h('tr', {},
      h('td', {},
        h('a', { href: linkTo(feed, row), title, 'aria-current': isChosen }, ...qualified(row))),
      h('td', { title: count(row.rows) }, abridged(row.rows)),
      h('td', {}, joined(size(row.bytes))),
      row.is_gone ? h('td.quiet', {}, 'gone') : when(row.last_change, now));
  });
  return h('div.table-list', {}, grid(['Table', 'Rows', 'Size', 'Changed'], rows), pager(tables));
}

/** @param {Tables} tables */
function pager({ offset, page, page_size, matching }) {
  const end = offset + page.length;
  /** @param {string} label @param {number} to @param {boolean} isOff */
  const turn = (label, to, isOff) =>
    h('button.button', { 'data-action': 'page', value: to, 'aria-disabled': isOff }, label);
  return matching > page_size && h('footer.pager', {},
    h('span.quiet', {}, `${count(offset + 1)}–${count(end)} of ${count(matching)}`),
    turn('Previous', offset - page_size, offset === 0),
    turn('Next', end, end === matching));
}

/** @param {Version} version */
const step = ({ ts, time, cause, ddl, rows }) =>
  h('li', {},
    h('p', {},
      h('strong', {}, CAUSES[cause]),
      h('span.quiet', {}, `${calendar(time)} · ${counted(rows, 'row')}`),
      h('code.quiet', { title: 'The version, which names its directory' }, ts)),
    h('pre', { tabindex: 0 }, ddl));

/** @param {Table} table @param {number} now */
function detail(table, now) {
  const files = table.recent_files.map(({ path, rows, bytes, time }) =>
    h('tr', {},
      h('td.path', { title: path }, h('bdi', { dir: 'ltr' }, path)),
      h('td', {}, count(rows)),
      h('td', {}, joined(size(bytes))),
      when(time, now)));
  const facts = [counted(table.rows, 'row'), counted(table.files, 'file'), joined(size(table.bytes))];
  if (table.is_gone) facts.unshift('Dropped or renamed');
  return h('div.table-detail', {},
    h('header', {}, h('h3', {}, ...qualified(table)), h('p.quiet', {}, facts.join(' · '))),
    h('h4.label', {}, 'Schema history'),
    h('ol.history', {}, ...table.versions.map(step)),
    table.earlier_versions > 0 && h('p.quiet', {},
      `And ${counted(table.earlier_versions, 'earlier version')}: see `, h('code', {}, 'lakefeed inspect'), '.'),
    h('h4.label', {}, 'Recent files'),
    files.length > 0
      ? h('div.files', {}, grid(['Path', 'Rows', 'Size', 'Last row'], files))
      : h('p.quiet', {}, 'None.'));
}

/** @param {Tables | null} tables */
function status(tables) {
  if (tables?.is_whole) return `${tables.has_more_than_total ? 'the first ' : ''}${count(tables.total)}`;
  if (tables?.error) return '';
  return tables?.read_through ? `read up to ${calendar(tables.read_through)}…` : '';
}

/** @param {Tables | null} tables @param {string} search */
function whyEmpty(tables, search) {
  if (!tables?.is_whole) return 'Reading the lake’s records…';
  return tables.total > 0 ? `No table’s name contains “${search}”.` : 'The lake has no tables yet.';
}

/**
 * @param {Feed} feed
 * @param {{tables: Tables | null, search: string}} view
 * @param {number} now
 */
export function lakeTables(feed, { tables, search }, now) {
  const field = { type: 'search', placeholder: 'Find a table', 'aria-label': 'Find a table' };
  return h('section', {},
    h('header.heading', {},
      h('h2', {}, 'Tables ', h('span.quiet', {}, status(tables))),
      h('input', { ...field, name: 'search', value: search, maxlength: 200, autocomplete: 'off' })),
    tables?.error ? problem('warning', 'The lake cannot be read', tables.error) : null,
    tables?.chosen
      ? h('div.card.tables', {}, list(feed, tables, now), detail(tables.chosen, now))
      : !tables?.error && h('p.card.none', {}, whyEmpty(tables, search)));
}
