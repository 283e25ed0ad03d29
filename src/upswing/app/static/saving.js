// The campaign's table as the server last sent it, and the edits that are on their way there.
//
// An edit is {label, changes, isUndo, columns}. Edits are saved in turn. One that cannot be saved yet, as while
// Excel has the table open, waits with all those behind it, so nothing that was typed is lost.

const grid = Vue.shallowReactive({ table: null, error: null, refusal: null });
const saving = Vue.reactive({
  queue: [],
  undo: [],
  /** Typed text that the server could not read, with the cause, by `cellKey`. */
  refused: {},
  error: null,
  closed: false,
});
/** The id that a row has had since its settings were changed, by the one that it had before. */
const renamed = new Map();
let saveCount = 0;

const cellKey = (id, column) => `${id} ${column}`;
const columnsOf = (kind) => grid.table.columns.filter((column) => column.kind === kind);
const rowName = ({ row, sheet }) => (sheet ? `${row} of ${sheet}` : String(row));
const mustWait = ({ status }) => [0, 401, 423, 500].includes(status);

async function readTable() {
  const before = saveCount;
  await attempt(grid, async () => {
    const table = await api("GET", campaignPath(`/rows?known=${grid.table?.version}`));
    if (table.rows && before === saveCount) grid.table = table;
  });
  if (saving.error && mustWait(saving.error)) saveInTurn();
}

/** A cell as the user last left it, though that may not be saved yet. */
function cellNow(row, column) {
  const changes = saving.queue.flatMap((edit) => edit.changes);
  const last = changes.findLast(
    ({ id, cells }) => currentId(id) === row.id && cells?.[column] !== undefined,
  );
  return last ? last.cells[column] : (row.cells[column] ?? null);
}

function currentId(id) {
  const ids = memo("ids", [grid.table], () => new Set(grid.table?.rows.map((row) => row.id)));
  for (let k = 0; !ids.has(id) && renamed.has(id) && k < renamed.size; k++) id = renamed.get(id);
  return id;
}

/** The change that gives some cells of a row these values. */
const changeOf = (row, cells) => ({
  id: row.id,
  cells,
  was: Object.fromEntries(Object.keys(cells).map((column) => [column, cellNow(row, column)])),
});

/** Promises whether the changes were saved. */
function save(label, changes, { isUndo, columns } = {}) {
  for (const { id, cells = {} } of changes)
    for (const column of Object.keys(cells)) delete saving.refused[cellKey(id, column)];
  grid.refusal = null;
  return new Promise((done) => {
    saving.queue.push({ label, changes, isUndo, columns, done });
    saveInTurn();
  });
}

function undo() {
  const last = !saving.queue.length && saving.undo.pop();
  if (last) save(last.label, last.changes, { isUndo: true });
}

const saveInTurn = latestOnly(async () => {
  while (saving.queue.length && !saving.error?.conflicts) {
    const [edit] = saving.queue;
    const changes = edit.changes.map((change) => ({ ...change, id: currentId(change.id) }));
    await attempt(saving, async () => {
      if (changes.length) takeSaved(edit, changes, await postChanges(changes, edit.columns));
      saving.queue.shift().done(true);
    });
    if (!saving.error) continue;
    if (mustWait(saving.error) || saving.error.conflicts) return;
    if (setAside(edit, saving.error)) continue;
    saving.queue.shift().done(false);
    grid.refusal = saving.error.message;
  }
});

async function postChanges(changes, columns) {
  saveCount++;
  try {
    return await api("POST", campaignPath("/rows"), { changes, columns, closed: saving.closed });
  } finally {
    saveCount++;
  }
}

function takeSaved(edit, changes, { ids, undo, table }) {
  changes.forEach(({ id }, k) => id && ids[k] && id !== ids[k] && renamed.set(id, ids[k]));
  if (!edit.isUndo) saving.undo.push({ label: edit.label, changes: undo });
  grid.table = table;
}

/** Takes a cell that cannot be read out of an edit, and marks it. The rest can then be saved. */
function setAside(edit, { row, column, cause }) {
  const change = edit.changes.find(
    ({ id, cells }) => parseInt(currentId(id)) === row && cells?.[column] !== undefined,
  );
  if (!change) return false;
  saving.refused[cellKey(currentId(change.id), column)] = {
    text: change.cells[column],
    row,
    column,
    cause,
  };
  delete change.cells[column];
  edit.changes = edit.changes.filter(({ cells, remove }) => remove || Object.keys(cells).length);
  return true;
}

/** Settles the conflicts of the edit that waits. Its other cells are saved either way. */
function settle(isMineKept) {
  const [edit] = saving.queue;
  const dropped = new Set();
  for (const { change: k, column, theirs, gone } of saving.error.conflicts) {
    const change = edit.changes[k];
    if (gone && isMineKept && change.cells) {
      edit.changes[k] = { cells: { ...seenRows.get(change.id)?.cells, ...change.cells } };
    } else if (gone || (change.remove && !isMineKept)) dropped.add(change);
    else if (isMineKept) change.was = { ...change.was, [column]: theirs };
    else delete change.cells[column];
  }
  edit.changes = edit.changes.filter((change) => !dropped.has(change));
  saving.error = null;
  saveInTurn();
}

/** Every row that has been on the page, so that one which is deleted elsewhere can be put back. */
const seenRows = new Map();
Vue.watchSyncEffect(() => grid.table?.rows.forEach((row) => seenRows.set(row.id, row)));

function SavingNotices() {
  const { error, queue } = saving;
  const line = ({ change, row, column, theirs, mine, gone }) => {
    const { id, cells = {} } = queue[0].changes[change];
    const typed = Object.entries(cells).map(([name, value]) => `${name} = ${value}`);
    return gone
      ? [`Row ${parseInt(id)}`, "It has gone, or has other settings", typed.join(", ")]
      : [`Row ${row}, ${column}`, theirs, mine];
  };
  const goOn = () => {
    saving.closed = true;
    saveInTurn();
  };
  return [
    grid.refusal && h("p.notice.bad", { role: "alert" }, `Not saved. ${grid.refusal}`),
    error &&
      mustWait(error) &&
      h(
        ".notice.actions",
        { role: "alert" },
        h(
          "span",
          `${error.message} Your changes are kept on this page, and saved as soon as they can be.`,
        ),
        error.mayBeOpen && button("Nobody has it open", goOn),
      ),
    error?.conflicts &&
      question(
        "The table was changed meanwhile",
        conflictTable(error.conflicts.map(line)),
        button("Keep the file's", () => settle(false)),
        mainButton("Use mine", () => settle(true)),
      ),
  ];
}
