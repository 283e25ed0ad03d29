// The page is a function of its data, which Vue keeps on the screen.
// Text reaches the document only as text nodes, and never as markup.

/** What the feed has sent, and what the reader has chosen. */
const study = Vue.shallowReactive({ feed: null, version: 0, parts: {}, rows: [] });
const view = Vue.reactive({ trial: null, result: null, state: null, byCost: false });

/** An element, as in h("p.note", {title: "More"}, "Text"). Children that are false are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = children[0]?.constructor === Object && !Vue.isVNode(children[0]);
  const props = hasProps ? children.shift() : {};
  const names = [...classes, props.class].filter(Boolean);
  return Vue.h(tag || "div", { ...props, class: names.length ? names : null }, children);
}

/** Props that hand an element to a function, whenever it has been brought up to date. */
const whenShown = (use) => ({
  onVnodeMounted: ({ el }) => use(el),
  onVnodeUpdated: ({ el }) => use(el),
});

const memos = new Map();

/** The last result under this key, unless one of the inputs has changed. */
function memo(key, inputs, compute) {
  const last = memos.get(key);
  if (last && inputs.every((input, k) => input === last.inputs[k])) return last.value;
  memos.set(key, { inputs, value: compute() });
  return memos.get(key).value;
}

/** A handler that changes an object of choices. */
const choose = (choices, changes) => () => void Object.assign(choices, changes);

const toggle = (label, isOn, onClick) =>
  h("button.toggle", { key: label, "aria-pressed": Boolean(isOn), onClick }, label);

/** Names beside their values. Pairs with no value are left out. */
const facts = (pairs) =>
  h(
    "dl.facts",
    pairs
      .filter((pair) => pair && pair[1] != null)
      .map(([name, value]) => h("", h("dt", name), h("dd", value))),
  );

const card = (key, heading, tools, ...content) =>
  h(".card", { key, "data-card": key }, h("header", h("h3", heading), h(".tools", tools)), content);

const section = (id, heading, tools, ...content) =>
  h(
    "section",
    { key: id, id },
    heading && h("header", h("h2", heading), h(".tools", tools)),
    content,
  );
