// Recording results: the table as a grid, to type into or to paste into from a spreadsheet.

const FIRST_ROWS = 300;
const STATE_DOTS = { measured: "complete", pending: "pending", failed: "failed" };

/** `touched` are the rows that stay among those to do, though they have just been done. */
const record = Vue.reactive({ showsAll: null, most: FIRST_ROWS, touched: {}, added: {} });

const isToDo = ({ state, cells }) =>
  state !== "failed" &&
  (state !== "measured" || columnsOf("result").some(({ name }) => cells[name] == null));

function shownRows() {
  const { rows } = grid.table;
  const toDo = rows.filter((row) => isToDo(row) || record.touched[rowName(row)]);
  return (record.showsAll ?? !toDo.length) ? rows : toDo;
}

/** One cell. What is typed goes to the row that was there when the typing began. */
const Cell = {
  props: ["row", "column", "value", "refused", "isWrong"],
  setup(props) {
    const draft = Vue.shallowRef(null);
    const begin = ({ target }) => {
      const change = draft.value?.change ?? changeOf(props.row, { [props.column.name]: null });
      draft.value = { change, text: target.value };
      record.touched[rowName(props.row)] = true;
    };
    const commit = () => {
      if (!draft.value) return;
      const { change, text } = draft.value;
      const { name } = props.column;
      draft.value = null;
      if (text.trim() === String(change.was[name] ?? ""))
        delete saving.refused[cellKey(change.id, name)];
      else save(`${name} of row ${rowName(props.row)}`, [{ ...change, cells: { [name]: text } }]);
    };
    Vue.onBeforeUnmount(commit); // Its row may be deleted elsewhere.
    const onKeydown = (event) => {
      const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
      if (isUndo && draft.value) event.stopPropagation(); // The box takes back its own typing.
      if (event.key === "Escape") {
        draft.value = null;
        delete saving.refused[cellKey(props.row.id, props.column.name)];
      }
      if (event.key === "Enter") commit();
    };
    const onPaste = (event) => {
      const lines = pastedCells(event);
      if (!lines) return;
      draft.value = null;
      paste(lines, props.row, props.column);
    };
    return () =>
      h("input", {
        value: draft.value?.text ?? props.refused?.text ?? props.value ?? "",
        "aria-label": `${props.column.name}, row ${rowName(props.row)}`,
        "aria-invalid": Boolean(props.refused || props.isWrong) || null,
        title: props.refused?.cause ?? (String(props.value).length > 10 ? props.value : null),
        autocomplete: "off",
        spellcheck: false,
        enterkeyhint: "next",
        onFocus: ({ target }) => target.select(),
        onInput: begin,
        onBlur: commit,
        onKeydown,
        onPaste,
      });
  },
};

/** The rows of cells that a spreadsheet has put on the clipboard. One cell is left to the browser. */
function pastedCells(event) {
  const text = event.clipboardData.getData("text/plain").replace(/\r\n?/g, "\n").replace(/\n$/, "");
  if (!/[\t\n]/.test(text)) return null;
  event.preventDefault();
  const lines = [[]];
  for (const [, quoted, plain, end] of text.matchAll(/(?:"((?:[^"]|"")*)"|([^\t\n]*))(\t|\n|$)/g)) {
    lines.at(-1).push(quoted?.replaceAll('""', '"') ?? plain);
    if (end === "\n") lines.push([]);
    if (!end) break;
  }
  return lines;
}

/** Fills the rows from this cell on. Lines past the last row are new rows, if they have settings. */
function paste(lines, firstRow, firstColumn) {
  const all = grid.table.columns.map(({ name }) => name);
  const hasHeader = lines[0].every((cell) => all.includes(cell.trim()));
  const names = hasHeader
    ? lines.shift().map((cell) => cell.trim())
    : all.slice(all.indexOf(firstColumn.name));
  const rows = firstRow ? shownRows().slice(shownRows().indexOf(firstRow)) : [];
  const hasSettings = columnsOf("setting").some(({ name }) =>
    names.slice(0, lines[0]?.length).includes(name),
  );
  if (lines.some((line) => line.length > names.length)) {
    grid.refusal = `What was pasted has more columns than the table has from ${firstColumn.name} on.`;
  } else if (lines.length > rows.length && !hasSettings) {
    grid.refusal = `${plural(lines.length, "line")} were pasted, and from here on there are only ${plural(rows.length, "row")}.`;
  } else if (lines.length) {
    const cells = lines.map((line) => Object.fromEntries(line.map((cell, k) => [names[k], cell])));
    for (const row of rows.slice(0, lines.length)) record.touched[rowName(row)] = true;
    const changes = cells.map((each, k) => (rows[k] ? changeOf(rows[k], each) : { cells: each }));
    save(`the paste of ${plural(lines.length, "row")}`, changes);
  }
}

/** Enter and the arrows go down and up a column. */
function moveInGrid(event) {
  const by = { ArrowDown: 1, ArrowUp: -1, Enter: event.shiftKey ? -1 : 1 }[event.key];
  const cell = event.target.matches("input") && event.target.closest("tbody td");
  if (!by || !cell) return;
  event.preventDefault();
  const line = cell.closest("tbody").rows[cell.parentElement.sectionRowIndex + by];
  line?.cells[cell.cellIndex]?.querySelector("input")?.focus();
}

/** A failure goes into a result's cell that is empty, if there is one. What was measured still counts. */
function toggleFailure(row) {
  const names = columnsOf("result").map(({ name }) => name);
  const failed = names.filter((name) => /^fail/i.test(cellNow(row, name) ?? ""));
  const place = names.find((name) => cellNow(row, name) == null) ?? names[0];
  const cells = failed.length
    ? Object.fromEntries(failed.map((name) => [name, null]))
    : { [place]: "failed" };
  record.touched[rowName(row)] = true;
  save(`the failure of row ${rowName(row)}`, [changeOf(row, cells)]);
}

function GridLine({ row }) {
  const { columns, mistake } = grid.table;
  const remove = () =>
    save(`the removal of row ${rowName(row)}`, [{ id: row.id, remove: true, was: row.cells }]);
  const cell = (column) =>
    h(
      "td",
      { key: column.name, class: column.kind },
      Vue.h(Cell, {
        row,
        column,
        value: cellNow(row, column.name),
        refused: saving.refused[cellKey(row.id, column.name)],
        isWrong: mistake?.row === row.row && mistake.column === column.name,
      }),
    );
  return h(
    "tr",
    { "data-state": row.state },
    h(
      "th",
      { scope: "row", title: row.state },
      dot(STATE_DOTS[row.state]),
      rowName(row),
      h("span.unseen", ` ${row.state ?? ""}`),
    ),
    columns.map(cell),
    h(
      "td.tail",
      h(
        "button.toggle",
        {
          "aria-pressed": row.state === "failed",
          "aria-label": `Row ${rowName(row)} failed`,
          onClick: () => toggleFailure(row),
        },
        "Failed",
      ),
      removeButton(`Remove row ${rowName(row)}`, remove),
    ),
  );
}

/** The line for an experiment that was not planned here. */
function NewLine() {
  const add = async () => {
    if (await save("the new row", [{ cells: { ...record.added } }])) record.added = {};
    record.touched[rowName(grid.table.rows.at(-1) ?? {})] = true;
  };
  const cell = (column) =>
    h(
      "td",
      { key: column.name, class: column.kind },
      h("input", {
        value: record.added[column.name] ?? "",
        "aria-label": `${column.name}, new row`,
        onInput: ({ target }) => (record.added[column.name] = target.value),
        onKeydown: ({ key }) => key === "Enter" && add(),
        onPaste: (event) => {
          const lines = pastedCells(event);
          if (lines) paste(lines, null, column);
        },
      }),
    );
  const disabled = !Object.values(record.added).some(Boolean);
  return h(
    "tr",
    h("th", "New"),
    grid.table.columns.map(cell),
    h("td.tail", button("Add row", add, { disabled })),
  );
}

/** Scrolls a table that is too wide so that its results are in view. */
function showResults(frame) {
  const last = [...frame.querySelectorAll("th.result")].at(-1);
  if (last) frame.scrollLeft = last.offsetLeft + last.offsetWidth + 24 - frame.clientWidth;
}

function Record() {
  const { table } = grid;
  if (!table) return errorNotice(grid) ?? h("p.note", "Loading…");
  const rows = shownRows();
  const isAll = rows === table.rows;
  const show = (showsAll) => choose(record, { showsAll, touched: {} });
  const last = saving.undo.at(-1);
  const refused = Object.values(saving.refused);
  const isSaved = last && !refused.length && !grid.refusal;
  const standing = saving.queue.length ? "Saving…" : isSaved ? "All changes are saved" : "";
  const refusal = ({ row, column, cause }) =>
    h("p.notice.bad", { role: "alert" }, `Row ${row}, ${column} is not saved: ${cause}`);
  return section(
    "record",
    null,
    null,
    h(
      "header",
      toggle(`To do (${table.rows.filter(isToDo).length})`, !isAll, show(false)),
      toggle(`All (${table.rows.length})`, isAll, show(true)),
      h(
        ".tools",
        h("small", { role: "status" }, standing),
        button("Undo", undo, {
          disabled: !last || saving.queue.length > 0,
          title: last && `Take back ${last.label}`,
        }),
      ),
    ),
    rows.length > record.most &&
      h(
        "button.toggle.more",
        { onClick: () => (record.most *= 4) },
        `Show more of the ${count(rows.length - record.most)} earlier rows`,
      ),
    h(
      ".card.scroll",
      { onVnodeMounted: ({ el }) => showResults(el) },
      h(
        "table.sheet",
        { id: "grid", onKeydown: moveInGrid },
        h(
          "thead",
          h(
            "tr",
            h("th", "Row"),
            table.columns.map(({ name, kind }) => h("th", { class: kind }, name)),
            h("th"),
          ),
        ),
        h(
          "tbody",
          rows.slice(-record.most).map((row) => Vue.h(GridLine, { key: rowName(row), row })),
        ),
        h("tfoot", Vue.h(NewLine)),
      ),
    ),
    refused.map(refusal),
    study.parts.layout && remarks(),
    h(
      "p.note",
      "Type a result and press Enter, or paste cells from a spreadsheet. A result may be 83.1, 83.1 ± 0.5 or <0.1. If you did something other than what was planned, write down what you did.",
    ),
  );
}
