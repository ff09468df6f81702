// What the page says when something is wrong, or when there is no feed to show.

import { h } from './dom.js';
import { capitalised, clock } from './format.js';

/**
 * @import { Problem } from './api.js'
 * @import { Child } from './dom.js'
 */

/** Messages set commands and names off with backticks, which they keep. @param {string} text */
const prose = (text) =>
  text.split(/(`[^`]+`)/).map((part, at) => (at % 2 === 1 ? h('code', {}, part) : part));

/**
 * @param {'failed' | 'warning' | 'past'} tone
 * @param {string} title
 * @param {Problem} problem
 * @param {string} [when]
 */
export const problem = (tone, title, { message, remedy }, when = '') =>
  h('div.problem', { 'data-tone': tone },
    h('p', {}, h('strong', {}, title), h('span.quiet', {}, when)),
    h('p.message', {}, ...prose(message)),
    remedy && h('p.remedy', {}, h('span.label', {}, 'Remedy'), h('span', {}, ...prose(capitalised(remedy)))));

/** @param {string} title @param {Child[]} children */
const blank = (title, ...children) => h('div.blank', {}, h('h1', {}, title), ...children);

export const loading = () => h('p.blank.quiet', {}, 'Loading…');

export function noFeeds() {
  const server = new URL('.', location.href).href.slice(0, -1);
  const command = ['lakefeed changefeed create', `--server ${server}`, '--changefeed-id shop',
    '--source-uri mysql://feed@db.example.com/', '--sink-uri s3://my-lake/shop'];
  return blank('No feeds yet',
    h('p', {}, 'Create one, and it appears here.'),
    h('pre', {}, command.join(' \\\n  ')));
}

/** @param {string} name */
export const noSuchFeed = (name) =>
  blank('No such feed', h('p', {}, `This server has no feed named “${name}”. It may have been removed.`));

/** @param {boolean} wasRefused */
export const tokenForm = (wasRefused) =>
  blank('This server needs its token',
    h('p', {}, 'It is the one that ', h('code', {}, 'lakefeed serve'), ' was given, and is kept until you close this tab.'),
    h('form', {},
      h('input', {
        type: 'password',
        name: 'token',
        required: true,
        // Nothing else can go into a header.
        pattern: '\\s*[ -~]+\\s*',
        autocomplete: 'current-password',
        placeholder: 'Token',
        'aria-label': 'Token',
      }),
      h('button.button.primary', {}, 'Open')),
    h('p.refused', { role: 'alert' }, wasRefused && 'The server refused that token.'));

/** @param {string} cause */
export const unreachable = (cause) =>
  blank('No answer from the server', h('p', {}, `${capitalised(cause)}. The page keeps trying.`));

/** @param {string} cause @param {number} lastAnswer */
export const outage = (cause, lastAnswer) =>
  h('p.outage', {},
    h('strong', {}, `${capitalised(cause)}. `),
    `This is how things stood at ${clock(lastAnswer)}. The page keeps trying.`);
