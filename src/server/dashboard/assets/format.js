// Numbers and times as people read them. Times are in the browser's zone.

/** @typedef {[figure: string, unit: string]} Measure */

const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
/** @type {[seconds: number, unit: string][]} */
const TIME_UNITS = [[86_400, 'd'], [3600, 'h'], [60, 'min']];

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 2,
  maximumFractionDigits: 0,
  roundingPriority: 'morePrecision',
});
const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const dateAndTime = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'medium' });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n @param {string} noun */
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} n */
export const abridged = (n) => (n < 100_000 ? rough.format(n) : compact.format(n));

/** @param {Measure} measure */
export const joined = ([figure, unit]) => `${figure}\u00a0${unit}`;

/** @param {number} bytes @returns {Measure} */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), BYTE_UNITS.length - 1);
  return [(power === 0 ? whole : rough).format(bytes / 1024 ** power), BYTE_UNITS[power]];
}

/** @param {number} seconds @returns {Measure} */
export function duration(seconds) {
  if (seconds > 0 && seconds < 1) return [count(seconds * 1000), 'ms'];
  const [length, unit] = TIME_UNITS.find(([length]) => seconds >= length) ?? [1, 's'];
  return [rough.format(seconds / length), unit];
}

/** @param {number} time @param {number} now */
export function relative(time, now) {
  const seconds = Math.abs(now - time) / 1000;
  if (seconds < 1) return 'just now';
  const [length, unit] = TIME_UNITS.find(([length]) => seconds >= 1.5 * length) ?? [1, 's'];
  const distance = joined([count(seconds / length), unit]);
  return time < now ? `${distance} ago` : `in ${distance}`;
}

/** @param {number} time */
export const clock = (time) => timeOfDay.format(time);

/** @param {number} time */
export const calendar = (time) => dateAndTime.format(time);

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
