// What the server says, and how to ask it. Times are Unix milliseconds. A commit ts is a string,
// since it does not fit a JavaScript number.

/**
 * @typedef {{ts: string, time: number}} Moment
 * @typedef {{files: number, rows: number, bytes: number}} Totals
 * @typedef {{message: string, remedy: string}} Problem
 * @typedef {{time: number, lag: number | null, rows: number, bytes: number}} Point
 *   Lag is in seconds; rows and bytes are for each second.
 * @typedef {{length: number, points: Point[]}} Series
 * @typedef {{task: string, schedule: string, next: number | null}} Upkeep
 *
 * @typedef {object} Feed
 * @property {string} namespace
 * @property {string} id
 * @property {'normal' | 'warning' | 'stopped' | 'failed' | 'finished'} state
 * @property {string} source
 * @property {string} sink
 * @property {'lake' | 'mysql' | 'kafka' | null} sink_kind Null if the definition cannot be loaded.
 * @property {string | null} format
 * @property {Moment | null} checkpoint
 * @property {Totals} exported
 * @property {{tables_left: number, rows: number, rows_estimated: number} | null} snapshot
 * @property {Problem & {time: number} | null} error
 * @property {Upkeep[]} upkeep
 * @property {number | null} lag
 * @property {number} rows_per_second
 * @property {number} bytes_per_second
 *
 * @typedef {{version: string, now: number, feeds: Feed[]}} Overview
 *
 * @typedef {{database: string, table: string}} TableName
 * @typedef {TableName & Totals & {is_gone: boolean, last_change: number}} TableRow
 * @typedef {Moment & {cause: 'statement' | 'rows' | 'snapshot', ddl: string, rows: number}} Version
 * @typedef {{path: string, rows: number, bytes: number, time: number}} DataFile
 * @typedef {TableRow & {versions: Version[], earlier_versions: number, recent_files: DataFile[]}} Table
 *
 * @typedef {object} Tables
 * @property {boolean} is_whole False until all of the lake's records have been read.
 * @property {number} read_through
 * @property {Problem | null} error
 * @property {number} total
 * @property {boolean} has_more_than_total
 * @property {number} matching
 * @property {number} offset
 * @property {number} page_size
 * @property {TableRow[]} page
 * @property {Table | null} chosen
 */

const TOKEN_KEY = 'lakefeed-token';
const TIMEOUT = 10_000;
/** A pause is answered once the feed has published what it has read. */
const ORDER_TIMEOUT = 120_000;

/** The server answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {{error_msg?: string, remedy?: string}} body */
  constructor(status, body) {
    super(body.error_msg?.replace(/^\[CDC:\w+\]/, '') ?? `the server answered ${status}`);
    this.status = status;
    this.remedy = body.remedy ?? '';
  }
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/** It is kept until the tab is closed. @param {string} token */
export const useToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);

/**
 * @param {'GET' | 'POST'} method
 * @param {string} path Relative, so that a proxy can serve the page under a prefix.
 * @param {Record<string, string>} [parameters]
 */
async function ask(method, path, parameters) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const reply = await fetch(parameters ? `${path}?${new URLSearchParams(parameters)}` : path, {
    method,
    headers: token === null ? {} : { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(method === 'GET' ? TIMEOUT : ORDER_TIMEOUT),
  });
  if (reply.ok) return reply.json();
  throw new Refusal(reply.status, await reply.json().catch(() => ({})));
}

/** @returns {Promise<Overview>} */
export const overview = () => ask('GET', 'dashboard/feeds');

/** @param {Feed} feed @param {string} span @returns {Promise<Series>} */
export const series = ({ namespace, id }, span) =>
  ask('GET', `dashboard/feeds/${id}/series`, { namespace, span });

/**
 * @param {Feed} feed
 * @param {{search: string, offset: number, chosen: TableName | null}} wanted
 * @returns {Promise<Tables>}
 */
export const tables = ({ namespace, id }, { search, offset, chosen }) =>
  ask('GET', `dashboard/feeds/${id}/tables`, { namespace, search, offset: `${offset}`, ...chosen });

/** @param {Feed} feed @param {'pause' | 'resume'} order @returns {Promise<unknown>} */
export const order = ({ namespace, id }, order) =>
  ask('POST', `api/v2/changefeeds/${id}/${order}`, { namespace });
