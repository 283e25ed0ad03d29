// A sortable table of trials. Only the rows near the screen are in the document.
//
// A column is {key, label, value(row), show(row), title(row), isText}. It sorts by `value`.

const ROW_HEIGHT = 36;
const SPARE_ROWS = 20;
const tables = new Map();
const collator = new Intl.Collator([], { numeric: true });

/** Numbers come first, also those held as text; then text. Empty cells are last either way. */
function sorted(rows, column, sign) {
  const keyed = rows.map((row) => {
    const value = column.value(row);
    const number = numeric(value);
    return { row, value, number, kind: value == null ? 2 : Number.isNaN(number) ? 1 : 0 };
  });
  const order = (a, b) =>
    a.kind ? collator.compare(a.value, b.value) : (a.number > b.number) - (a.number < b.number);
  return keyed.sort((a, b) => a.kind - b.kind || sign * order(a, b)).map(({ row }) => row);
}

function table(id, columns, rows, firstOrder) {
  if (!tables.has(id)) tables.set(id, Vue.shallowReactive({ ...firstOrder, top: 0, rows: [] }));
  const state = tables.get(id);
  const column = columns.find(({ key }) => key === state.key) ?? columns[0];
  const ordered = memo(id, [rows, column.key, state.sign, study.parts.model], () =>
    sorted(rows, column, state.sign),
  );
  const order = `${column.key} ${state.sign} ${view.state}`;
  const kept = Vue.toRaw(state); // Drawing the table must not call for drawing it again.
  let shift = ordered !== kept.rows && order === kept.order ? shiftOfTopRow(kept, ordered) : 0;
  Object.assign(kept, { rows: ordered, order, top: kept.top + shift });
  const keepPlace = (element) => {
    if (shift) element.scrollTop += shift;
    shift = 0;
  };

  const inView = Math.ceil(innerHeight / ROW_HEIGHT);
  const first = Math.max(
    Math.min(Math.floor(state.top / ROW_HEIGHT), ordered.length - inView) - SPARE_ROWS,
    0,
  );
  const last = Math.min(first + inView + 2 * SPARE_ROWS, ordered.length);
  const gap = (key, rows) =>
    rows > 0 && h("tr", { key, "aria-hidden": "true", style: `height: ${rows * ROW_HEIGHT}px` });
  const head = ({ key, label, isText }) => {
    const isSorted = key === column.key;
    return h(
      "th",
      {
        key,
        class: isText && "text",
        "aria-sort": isSorted ? (state.sign > 0 ? "ascending" : "descending") : null,
      },
      h("button", { onClick: choose(state, { key, sign: isSorted ? -state.sign : 1 }) }, label),
    );
  };
  const line = (row, k) =>
    h(
      "tr",
      {
        key: row.number,
        "aria-rowindex": first + k + 2,
        class: bestNumbers().has(row.number) && id === "trials" && "best",
        "data-state": row.state,
        onClick: () => getSelection().isCollapsed && openTrial(row.number),
      },
      columns.map(({ key, value, show, title, isText }) =>
        h(
          "td",
          { key, class: isText && "text", title: (title ?? value)(row) },
          show ? show(row) : text(value(row)),
        ),
      ),
    );
  const onScroll = ({ target }) => {
    // A column never narrows, or it would jump as other rows scroll in.
    const cells = [...target.querySelectorAll("th")].map((cell) => [cell, cell.offsetWidth]);
    for (const [cell, width] of cells) cell.style.minWidth = `${width}px`;
    state.top = target.scrollTop;
  };
  return h(
    ".card.scroll",
    { key: id, id, onScroll, ...whenShown(keepPlace) },
    h(
      "table",
      { "aria-rowcount": ordered.length + 1 },
      h("thead", h("tr", columns.map(head))),
      h(
        "tbody",
        gap("before", first),
        ordered.slice(first, last).map(line),
        gap("after", ordered.length - last),
      ),
    ),
  );
}

/** How far to scroll so that the rows in view stay there, as others arrive above them. */
function shiftOfTopRow({ top, rows }, ordered) {
  const before = Math.floor(top / ROW_HEIGHT);
  const places = new Map(ordered.map((row, k) => [row.number, k]));
  // One of them may itself have moved, so the middle of three decides.
  const shifts = rows
    .slice(before, before + 3)
    .map((row, k) => places.get(row.number) - before - k || 0);
  return top && ROW_HEIGHT * (shifts.sort((a, b) => a - b)[shifts.length >> 1] ?? 0);
}

function idLink(row) {
  const onClick = (event) => {
    event.stopPropagation(); // It may stand in another trial's line.
    openTrial(row.number);
  };
  return h("button.link", { onClick }, idOf(row));
}

const idColumn = () => ({
  key: "id",
  label: unit(),
  value: (row) => row.number,
  title: nameOf,
  show: idLink,
});

const resultColumns = () =>
  shownResults().map(({ name, k }) => ({
    key: `result ${k}`,
    label: name,
    value: (row) => row.values[k],
    show: (row) => measured(row, k),
    title: (row) => resultText(row, k, 15),
  }));

const paramColumns = () =>
  study.parts.layout.params.map((param, k) => ({
    key: `param ${param.name}`,
    label: param.name,
    value: (row) => row.params[k],
    show: (row) => paramText(row.params[k], param),
    isText: Boolean(param.choices),
  }));

const seconds = (row) => (row.started && row.ended > row.started ? row.ended - row.started : null);

function trialColumns() {
  const { rows, parts } = study;
  const attrs = new Set(rows.flatMap((row) => row.attrs?.map(([name]) => name) ?? []));
  const attr = (row, name) => row.attrs?.find(([key]) => key === name)?.[1];
  const optional = (column) => rows.some((row) => column.value(row) != null) && column;
  const formatted = (key, label, value, format) =>
    optional({ key, label, value, show: (row) => value(row) != null && format(value(row)) });
  const linking = (key, other) =>
    optional({
      key,
      label: key,
      value: (row) => other(row)?.number,
      title: (row) => other(row) && nameOf(other(row)),
      show: (row) => other(row) && idLink(other(row)),
    });
  return [
    idColumn(),
    ...resultColumns(),
    { key: "state", label: "State", value: (row) => row.state, show: marks, isText: true },
    linking("Continues", (row) => rows[row.continues]),
    linking("Continued by", continuation),
    formatted("step", "Last step", (row) => row.curve?.steps.at(-1), text),
    !parts.totals.cost?.isTime && formatted("cost", "Cost", (row) => row.cost, costText),
    ...paramColumns(),
    formatted("duration", "Duration", seconds, duration),
    ...[...attrs].slice(0, 30).map((name) => ({
      key: `attr ${name}`,
      label: name,
      value: (row) => attr(row, name),
      isText: rows.some((row) => typeof attr(row, name) === "string"),
    })),
    optional({ key: "reason", label: "Reason", value: (row) => row.reason, isText: true }),
  ].filter(Boolean);
}
