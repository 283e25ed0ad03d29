// What goes to the bench on paper: a run sheet, or a map of a plate. A run is {name, cells}.

/** The rows and columns of the usual plates, by their number of wells. */
const PLATES = { 6: [2, 3], 12: [3, 4], 24: [4, 6], 48: [6, 8], 96: [8, 12], 384: [16, 24] };
const printing = Vue.reactive({ isPlate: false, wells: null, byColumn: false, coloured: null });

const wellOf = (cells) => Object.entries(cells).find(([name]) => /^well$/i.test(name))?.[1] ?? "";

/** Each run's plate, row and column. Wells that the table gives are kept, if all runs have their own. */
function wellsOf(runs) {
  const given = runs.map(({ cells }) => /^([A-P])0*([1-9]\d?)$/i.exec(wellOf(cells)));
  const places = given.map(
    (well) => well && [0, well[1].toUpperCase().charCodeAt(0) - 65, well[2] - 1],
  );
  const fits = ([rows, columns]) =>
    places.every((place) => place && place[1] < rows && place[2] < columns);
  const isGiven = fits(PLATES[384]) && new Set(places.map(String)).size === runs.length;
  const sizes = Object.keys(PLATES)
    .map(Number)
    .filter((size) => !isGiven || fits(PLATES[size]));
  const least = sizes.find((size) => size >= Math.min(runs.length, 96));
  const size = sizes.includes(printing.wells) ? printing.wells : least;
  const [rows, columns] = PLATES[size];
  const placed = (_, k) => {
    const j = k % size;
    return [
      Math.floor(k / size),
      ...(printing.byColumn
        ? [j % rows, Math.floor(j / rows)]
        : [Math.floor(j / columns), j % columns]),
    ];
  };
  return { size, sizes, isGiven, places: isGiven ? places : runs.map(placed) };
}

const letter = (row) => String.fromCharCode(65 + row);

function printouts(runs, noun) {
  const layout = wellsOf(runs);
  const settings = columnsOf("setting").map(({ name }) => name);
  const isVaried = (name) =>
    runs.length < 2 || runs.some(({ cells }) => cells[name] !== runs[0].cells[name]);
  const varied = settings.filter(isVaried);
  const same = settings
    .filter((name) => !isVaried(name))
    .map((name) => `${name} = ${runs[0].cells[name] ?? ""}`);
  const coloured = varied.includes(printing.coloured) ? printing.coloured : varied[0];
  const orders = [
    [false, "Along the rows"],
    [true, "Down the columns"],
  ];
  return section(
    "printouts",
    noun === "Row" ? `${plural(runs.length, "experiment")} to run` : "For the bench",
    [
      toggle("Run sheet", !printing.isPlate, choose(printing, { isPlate: false })),
      toggle("Plate map", printing.isPlate, choose(printing, { isPlate: true })),
      button("Print", () => print()),
    ],
    printing.isPlate &&
      h(
        ".fields",
        field(
          "Wells",
          menu(layout.size, plainOptions(layout.sizes), (wells) => (printing.wells = wells)),
        ),
        !layout.isGiven &&
          field(
            "Fill",
            menu(printing.byColumn, orders, (order) => (printing.byColumn = order)),
          ),
        field(
          "Colour by",
          menu(coloured, plainOptions(varied), (name) => (printing.coloured = name)),
        ),
      ),
    h(
      ".card.paper",
      { tabindex: 0 },
      h(
        "header",
        h("h3", study.parts.title),
        h("small", `${new Date().toLocaleDateString()} · Run by ____________`),
      ),
      printing.isPlate && same.length > 0 && h("p", `In every well: ${same.join(", ")}`),
      printing.isPlate ? plateMaps(runs, noun, layout, varied, coloured) : runSheet(runs, noun),
    ),
  );
}

function runSheet(runs, noun) {
  const isWanted = ({ name, kind }) =>
    kind !== "other" || (!isPrediction(name) && runs.some(({ cells }) => cells[name] != null));
  const columns = grid.table.columns.filter(isWanted);
  const line = ({ name, cells }) =>
    h(
      "tr",
      h("th", name),
      columns.map((column) => h("td", { class: column.kind }, `${cells[column.name] ?? ""}`)),
    );
  return h(
    "table.runs",
    h(
      "thead",
      h(
        "tr",
        h("th", noun),
        columns.map(({ name }) => h("th", name)),
      ),
    ),
    h("tbody", runs.map(line)),
  );
}

function plateMaps(runs, noun, { size, places }, varied, coloured) {
  const [rows, columns] = PLATES[size].map((length) => [...Array(length).keys()]);
  const byPlace = new Map(places.map((place, k) => [String(place), runs[k]]));
  const levels = [...new Set(runs.map(({ cells }) => cells[coloured]))].sort((a, b) => a - b);
  const tint = (value) =>
    levels.every(isNumber)
      ? `hsl(215 85% 55% / ${0.06 + (0.4 * levels.indexOf(value)) / levels.length})`
      : `hsl(${215 + 137 * levels.indexOf(value)} 75% 55% / 0.25)`;
  const shown = size > 96 ? [coloured] : varied;
  // A long choice, such as a SMILES, would not fit in a well, so it gets a number.
  const values = runs.flatMap(({ cells }) => shown.map((name) => `${cells[name] ?? "–"}`));
  const long = [...new Set(values.filter((value) => value.length > 14))];
  const short = (value) => (long.includes(value) ? `[${long.indexOf(value) + 1}]` : value);
  const hasNames = size < 48 && shown.every((name) => name.length <= 12);
  const well = (run) =>
    run
      ? h(
          "td",
          { style: { background: tint(run.cells[coloured]) } },
          h("b", `${noun === "Row" ? "Row " : "#"}${run.name}`),
          shown.map((name) =>
            h("", hasNames && h("small", `${name} `), short(`${run.cells[name] ?? "–"}`)),
          ),
        )
      : h("td");
  const plate = (number) =>
    h(
      "table.plate",
      { "data-wells": size },
      !hasNames && h("caption", `In each well: ${shown.join(", ")}`),
      h(
        "thead",
        h(
          "tr",
          h("th"),
          columns.map((column) => h("th", column + 1)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            h("th", letter(row)),
            columns.map((column) => well(byPlace.get(String([number, row, column])))),
          ),
        ),
      ),
    );
  const key = long.map((value) => h("span", `${short(value)} ${value}`));
  return [[...new Set(places.map(([number]) => number))].map(plate), h("p.note", key)];
}
