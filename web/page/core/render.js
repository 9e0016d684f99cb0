// Makes the document match a description of it, and touches only what differs. An element that
// stays keeps its focus, its selected text and its scroll position. Strings only ever become text
// nodes and attribute values, so an agent's text is never markup.

/**
 * @typedef {string | number | boolean | null | undefined} Plain
 * @typedef {Record<string, Plain | Record<string, string> | ((event: any) => unknown)>} Props
 * @typedef {{tag: string, props: Props, children: Map<string, Described | string>}} Described
 * @typedef {Described | Plain | Children} Child
 * @typedef {Child[]} Children
 */

const SVG_TAGS = ["svg", "path"];

/** @type {WeakMap<Element, {props: Props, nodes: Map<string, Element | Text>}>} */
const lastDrawn = new WeakMap();

/**
 * Describes an element. A child is known by its `key`, or else by its place in the arguments.
 * @param {string} tag
 * @param {Props} props Attributes, handlers such as `onclick`, and `style` as an object.
 * @param {Children} children
 * @returns {Described}
 */
export function h(tag, props = {}, ...children) {
  const described = { tag, props, children: new Map() };
  collect(children, "", described.children);
  return described;
}

/**
 * @param {Children} children
 * @param {string} path
 * @param {Described["children"]} keyed
 */
function collect(children, path, keyed) {
  children.forEach((child, index) => {
    const place = `${path}.${index}`;
    if (Array.isArray(child)) {
      collect(child, place, keyed);
    } else if (child && typeof child === "object") {
      const key = `${child.tag} ${child.props.key === undefined ? place : `${path} ${child.props.key}`}`;
      keyed.set(keyed.has(key) ? `${key} ${place}` : key, child);
    } else if (child || child === 0) {
      keyed.set(place, String(child));
    }
  });
}

/** @param {Described | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  if (SVG_TAGS.includes(child.tag)) return document.createElementNS("http://www.w3.org/2000/svg", child.tag);
  return document.createElement(child.tag);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Props[string]} value
 */
function setProp(element, name, value) {
  if (name.startsWith("on")) {
    Reflect.set(element, name, value || null);
  } else if (name === "style") {
    Object.assign(/** @type {HTMLElement} */ (element).style, value);
  } else if (name === "value") {
    // Setting it, even to the same text, would move the caret.
    if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? "");
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else if (name !== "key") {
    element.setAttribute(name, String(value));
  }
}

/**
 * Whether a node holds the focus or selected text, both of which moving it would lose.
 * @param {Node} node
 */
export function isInUse(node) {
  const selection = getSelection();
  const isSelected = selection?.type === "Range" && selection.containsNode(node, true);
  return isSelected || node.contains(document.activeElement);
}

/**
 * @param {Element} parent
 * @param {Iterable<Node>} nodes
 */
function putInOrder(parent, nodes) {
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of nodes) {
    const canStay = node === next || (next !== null && liesAhead(node, next) && isInUse(node));
    if (canStay) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Node} node
 * @param {Node} sibling
 */
function liesAhead(node, sibling) {
  const follows = sibling.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
  return node.parentNode === sibling.parentNode && follows > 0;
}

/**
 * @param {Element} element
 * @param {Described} described
 */
export function render(element, { props, children }) {
  const before = lastDrawn.get(element) ?? { props: /** @type {Props} */ ({}), nodes: new Map() };
  for (const name of Object.keys({ ...before.props, ...props })) {
    if (props[name] !== before.props[name]) setProp(element, name, props[name]);
  }
  for (const [key, node] of before.nodes) {
    if (!children.has(key)) node.remove();
  }
  const nodes = new Map();
  for (const [key, child] of children) {
    const node = before.nodes.get(key) ?? create(child);
    if (typeof child !== "string") render(node, child);
    else if (node.data !== child) node.data = child;
    nodes.set(key, node);
  }
  putInOrder(element, nodes.values());
  lastDrawn.set(element, { props, nodes });
}
