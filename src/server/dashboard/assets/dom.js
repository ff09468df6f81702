// Builds elements, and brings the page in line with them. Strings only ever become text nodes and
// attribute values, so nothing that the server sends is parsed as markup.

/**
 * @typedef {Record<string, string | number | boolean | null>} Attributes
 * @typedef {Node | string | null | false} Child
 */

const SVG_TAGS = ['svg', 'path', 'line'];

/**
 * @param {string} selector A tag and its classes, as in `p.note.quiet`.
 * @param {Attributes} [attributes] Those that are false or null are left out.
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null) element.setAttribute(name, `${value}`);
  }
  element.append(...children.map(nodeOf));
  return element;
}

/** An absent child keeps its place, so that its siblings keep theirs. @param {Child} child */
const nodeOf = (child) => (child instanceof Node ? child : new Text(child || ''));

/**
 * Changes only what differs, so focus, selected text and scrolling survive each refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  children.map(nodeOf).forEach((wanted, at) => {
    const shown = parent.childNodes[at];
    if (!shown) {
      parent.append(wanted);
    } else if (shown.nodeName !== wanted.nodeName) {
      shown.replaceWith(wanted);
    } else if (shown instanceof Element && wanted instanceof Element) {
      copyAttributes(wanted, shown);
      show(shown, ...wanted.childNodes);
    } else if (shown.nodeValue !== wanted.nodeValue) {
      shown.nodeValue = wanted.nodeValue;
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/** @param {Element} from @param {Element} to */
function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) {
    if (!from.hasAttribute(name)) to.removeAttribute(name);
  }
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
  if (from instanceof HTMLInputElement && to instanceof HTMLInputElement) {
    if (from.hasAttribute('value') && to.value !== from.value) to.value = from.value;
  }
}
