// The page is a function of its data. `patch` changes only what differs, so scroll and focus stay.
// Text reaches the document only as text nodes, and never as markup.

/** What the feed has sent, and what the reader has chosen. */
const study = { feed: null, version: 0, parts: {}, rows: [] };
const view = { trial: null, result: null, state: null, byCost: false, allParams: false };

/** An element, as in h("p.note", {title: "More"}, "Text"). Children that are false are left out. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = rest[0]?.constructor === Object && !rest[0].tag;
  const props = hasProps ? rest.shift() : {};
  const children = rest.flat(Infinity).filter((child) => child || child === 0);
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag: tag || "div", props: { ...props, class: names || null }, children };
}

const described = new WeakMap();

/** Makes an element's children match. One with a `key` keeps its element wherever it moves. */
function patch(parent, children) {
  const identity = (child) =>
    child?.tag ? `${child.tag} ${child.props.key ?? child.props.class}` : "";
  const spare = new Map();
  for (const node of parent.childNodes) {
    const key = identity(described.get(node));
    spare.set(key, [...(spare.get(key) ?? []), node]);
  }
  const nodes = children.map(
    (child) =>
      spare.get(identity(child))?.shift() ??
      (child.tag ? document.createElement(child.tag) : document.createTextNode("")),
  );
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving an element would take its focus away, so the others move around that one.
  const anchor = nodes.findIndex((node) => node.contains(document.activeElement));
  let next = parent.firstChild;
  nodes.forEach((node, k) => {
    if (node === next || k === anchor) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, children[k]);
  });
}

function update(node, child) {
  if (!child.tag) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const before = described.get(node)?.props ?? {};
  const { key, patched, unmanaged, ...props } = child.props;
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    // A handler that returned false would cancel its event.
    if (name.startsWith("on")) node[name] = value && ((event) => void value(event));
    else if (value === before[name] || ["key", "patched", "unmanaged"].includes(name)) continue;
    else if (value == null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  described.set(node, child);
  if (!unmanaged) patch(node, child.children);
  patched?.(node);
}

const memos = new Map();

/** The last result under this key, unless one of the inputs has changed. */
function memo(key, inputs, compute) {
  const last = memos.get(key);
  if (last && inputs.every((input, k) => input === last.inputs[k])) return last.value;
  memos.set(key, { inputs, value: compute() });
  return memos.get(key).value;
}

/** A handler that changes an object of choices, and shows the effect. */
const choose = (choices, changes) => () => {
  Object.assign(choices, changes);
  show();
};

const toggle = (label, isOn, onclick) =>
  h("button.toggle", { key: label, "aria-pressed": String(Boolean(isOn)), onclick }, label);

/** Names beside their values. Pairs with no value are left out. */
const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter((pair) => pair && pair[1] != null)
      .map(([name, value]) => h("", h("dt", name), h("dd", value))),
  );
