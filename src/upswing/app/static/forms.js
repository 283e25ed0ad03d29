// The controls that the app's forms are made of.

/** A number as it is typed, with a point or a comma. Anything else stays text, for the server to name. */
function typedNumber(typed) {
  const plain = typed.trim().replace("−", "-");
  const isUnclear = /^[+-]?[1-9]\d{0,2},\d{3}$/.test(plain);
  const isNumeric = /^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(plain);
  return isNumeric && !isUnclear ? Number(plain.replace(",", ".")) : plain || undefined;
}

/** A choice as text. A list is written as in JSON. */
const choiceText = (value) => (Array.isArray(value) ? JSON.stringify(value) : String(value));

/** A choice as it is typed. It is a number only if that keeps every character of it. */
function typedChoice(typed) {
  try {
    const value = JSON.parse(typed);
    return Array.isArray(value) || (value !== null && String(value) === typed) ? value : typed;
  } catch {
    return typed;
  }
}

/** A text box that shows what is being typed, whatever is made of that meanwhile. */
const Box = {
  props: ["text", "take", "tag"],
  setup(props) {
    const typed = Vue.ref(null);
    return () =>
      Vue.h(props.tag ?? "input", {
        value: typed.value ?? props.text ?? "",
        autocomplete: "off",
        spellcheck: false,
        onInput: ({ target }) => props.take((typed.value = target.value)),
        onBlur: () => (typed.value = null),
      });
  },
};

const textBox = (value, take, props) =>
  Vue.h(Box, { text: value, take: (typed) => take(typed.trim() || undefined), ...props });

const numberBox = (value, take, props) =>
  Vue.h(Box, { text: value, take: (typed) => take(typedNumber(typed)), ...props });

/** One value to a line. A line that has not changed keeps its value, such as the text "1". */
function listBox(values = [], take, props) {
  const read = (line) => values.find((value) => choiceText(value) === line) ?? typedChoice(line);
  const lines = (typed) => typed.split("\n").map((line) => line.trim());
  return Vue.h(Box, {
    tag: "textarea",
    wrap: "off",
    rows: Math.min(Math.max(values.length, 2), 8),
    text: values.map(choiceText).join("\n"),
    take: (typed) => take(lines(typed).filter(Boolean).map(read)),
    ...props,
  });
}

/** A drop-down list of [value, label] pairs. Until one of them is the value, it asks. */
function menu(value, options, take, props) {
  const chosen = options.findIndex(([each]) => JSON.stringify(each) === JSON.stringify(value));
  const onChange = ({ target }) => take(options[target.selectedIndex - (chosen < 0)][0]);
  return h(
    "select",
    { ...props, onChange, ...whenShown((list) => (list.selectedIndex = Math.max(chosen, 0))) },
    chosen < 0 && h("option", { disabled: true, value: "" }, "Choose…"),
    options.map(([, label]) => h("option", choiceText(label))),
  );
}

const plainOptions = (values) => values.map((value) => [value, value]);

const tickBox = (isOn, take, props) =>
  h("input", {
    type: "checkbox",
    checked: Boolean(isOn),
    onChange: ({ target }) => take(target.checked),
    ...props,
  });

/** A control under its label. */
const field = (label, control, hint, props = {}) =>
  h(".field", props, h("label", h("span", label), control), hint && h("small", hint));

const button = (label, onClick, props) =>
  h("button.button", { type: "button", onClick, ...props }, label);

const mainButton = (label, onClick, props) => button(label, onClick, { class: "main", ...props });

const removeButton = (label, onClick) =>
  h("button.icon", { type: "button", "aria-label": label, title: label, onClick }, "×");

/** A form that Enter sends. */
const form = (selector, send, ...content) =>
  h(`form${selector}`, { onSubmit: (event) => (event.preventDefault(), send()) }, content);

/** A question that must be answered before anything else. */
const question = (heading, content, ...answers) =>
  h(
    "dialog.question",
    {
      "aria-label": heading,
      onCancel: (event) => event.preventDefault(),
      onClose: ({ target }) => target.isConnected && target.showModal(),
      ...whenShown((dialog) => dialog.open || dialog.showModal()),
    },
    // An Enter that was meant for a cell must not answer it.
    h("h2", { tabindex: -1, autofocus: "" }, heading),
    content,
    h(".actions", answers),
  );

/** Each thing that two people have changed, with both values. */
function conflictTable(lines) {
  const shown = (value) =>
    value == null
      ? h("small", "nothing")
      : value instanceof Object
        ? JSON.stringify(value)
        : `${value}`;
  return h(
    ".card.scroll",
    h(
      "table.plain",
      h(
        "thead",
        h(
          "tr",
          ["Where", "In the file now", "Yours"].map((each) => h("th.text", each)),
        ),
      ),
      h(
        "tbody",
        lines.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td.text", shown(cell))),
          ),
        ),
      ),
    ),
  );
}
