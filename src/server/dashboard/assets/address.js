// Which feed and table are shown. It is kept in the address, so links and the Back button work.

/** @import { Feed, TableName } from './api.js' */

const fragment = () => new URLSearchParams(location.hash.slice(1));

/** @param {Feed} feed */
export const nameOf = ({ namespace, id }) => (namespace === 'default' ? id : `${namespace}/${id}`);

export const chosenFeed = () => fragment().get('feed');

/** @returns {TableName | null} */
export function chosenTable() {
  const [database, table] = [fragment().get('database'), fragment().get('table')];
  return database === null || table === null ? null : { database, table };
}

/** @param {Feed} feed @param {TableName} [name] */
export function linkTo(feed, name) {
  const table = name && { database: name.database, table: name.table };
  return `#${new URLSearchParams({ feed: nameOf(feed), ...table })}`;
}
