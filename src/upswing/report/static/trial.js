// One trial: at a glance when the pointer is on it, and in full when it is chosen.

const MOST_AT_A_GLANCE = 8;

/** Opens a trial or, with null, closes it. The address follows, so that it can be passed on. */
function openTrial(number) {
  pointer.trial = null;
  if (location.protocol !== "about:") {
    // The first trial to be opened gets an entry in the history, so that Back only closes it.
    const isFirst = number != null && !history.state?.isForTrials;
    history[isFirst ? "pushState" : "replaceState"](
      isFirst ? { isForTrials: true } : history.state,
      "",
      location.href.split("#")[0] + (number == null ? "" : `#trial-${number}`),
    );
  }
  objectives().forEach((_, k) => (plotState(`curve ${k}`).zoom = {}));
  view.trial = number;
}

const paramName = ({ name, role }) => [name, role && h("span.badge", role)];
const settingsOf = (row, format) =>
  study.parts.layout.params
    .map((param, k) => row.params[k] != null && [paramName(param), format(row.params[k], param)])
    .filter(Boolean);

function resultsOf(row, digits) {
  const end = predictedEnd(row),
    isCutShort = row.state === "pruned" && row.curve;
  return shownResults().flatMap((result) => [
    [
      [result.name, h("small", ` ${limitText(result)}`)],
      isCutShort && result.goal ? null : measured(row, result.k, digits),
    ],
    row.state !== "complete" &&
      row.curve &&
      result.goal && [
        `${result.name} at step ${row.curve.steps.at(-1)}`,
        text(lastReport(row, result.k)),
      ],
    end && result.goal && [`${result.name}, predicted end`, interval(end.values[result.k])],
  ]);
}

/** The trial that this one continues, and the one that continues it. */
const chainOf = (row, format) => [
  study.rows[row.continues] && ["continues", format(study.rows[row.continues])],
  continuation(row) && ["continued by", format(continuation(row))],
];

/** The trial before or after the open one: in the table's order, if the table lists it. */
function neighbour(by) {
  const listed = tables.get("trials")?.rows ?? [];
  const place = listed.findIndex((row) => row.number === view.trial);
  return place < 0 ? study.rows[view.trial + by] : listed[place + by];
}

function Tooltip() {
  const row = view.trial == null && study.rows[pointer.trial];
  const side = (at, room, near, far) =>
    at < room / 2 ? `${near}: ${at + 14}px` : `${far}: ${room - at + 14}px`;
  const style = [
    side(pointer.x, innerWidth, "left", "right"),
    side(pointer.y, innerHeight, "top", "bottom"),
  ].join(";");
  return row && h("", { id: "tooltip", role: "tooltip", style }, glance(row));
}

function glance(row) {
  const settings = settingsOf(row, paramText),
    rest = settings.length - MOST_AT_A_GLANCE;
  return [
    h("header", h("b", nameOf(row)), marks(row)),
    facts(resultsOf(row).slice(0, 2 * MOST_AT_A_GLANCE)),
    facts(settings.slice(0, MOST_AT_A_GLANCE)),
    chainOf(row, nameOf).some(Boolean) && facts(chainOf(row, nameOf)),
    h("small", rest > 0 ? `Click for ${rest} more` : "Click to open"),
  ];
}

function trialDialog() {
  const row = study.rows[view.trial];
  const open = (dialog) => (row ? dialog.open || dialog.showModal() : dialog.close());
  const step = (by) => neighbour(by) && openTrial(neighbour(by).number);
  const onKeydown = ({ key, target }) =>
    target.tagName !== "PRE" && { ArrowLeft: () => step(-1), ArrowRight: () => step(1) }[key]?.();
  const button = (label, sign, onClick, isOff) =>
    h(
      "button.icon",
      {
        key: label,
        "aria-label": label,
        title: label,
        "aria-disabled": isOff ? "true" : null,
        onClick,
      },
      sign,
    );
  return h(
    "dialog",
    {
      id: "trial",
      "aria-labelledby": "trial-name",
      ...whenShown(open),
      onKeydown,
      onClose: () => openTrial(null),
      onClick: ({ target }) => target.tagName === "DIALOG" && openTrial(null),
    },
    row &&
      h(
        "article",
        h(
          "header",
          h("h2", { id: "trial-name", tabindex: -1, autofocus: "" }, nameOf(row)),
          marks(row),
          h("span.grow"),
          button("Previous", "‹", () => step(-1), !neighbour(-1)),
          button("Next", "›", () => step(1), !neighbour(1)),
          button("Close", "×", () => openTrial(null)),
        ),
        trialDetails(row),
      ),
  );
}

/** One trial's learning curve by itself, and its way to its predicted end. */
function ownCurve(row, k) {
  const end = predictedEnd(row);
  return memo(`own curve ${k}`, [row, study.parts.model], () => {
    const { steps, values } = row.curve;
    const color = colour(row.state === "failed" ? "failed" : "complete");
    const traces = { own: { x: steps, y: values[k], mode: "lines+markers", line: { color } } };
    if (steps.length > 30) traces.own.mode = "lines";
    if (end?.step > steps.at(-1) && study.parts.model.ends.inSameUnits[k]) {
      const [x, y] = [
        [steps.at(-1), end.step],
        [values[k].at(-1), end.values[k][0]],
      ];
      traces.lead = { x, y, mode: "lines", line: { color, dash: "dot" } };
    }
    const axis = (name) => {
      const all = Object.values(traces).flatMap((trace) => trace[name].filter(isNumber));
      return { range: all.length ? [Math.min(...all), Math.max(...all)] : [0, 1], margin: 0.05 };
    };
    return { x: { ...axis("x"), whole: true, title: "Step" }, y: axis("y"), traces };
  });
}

function trialDetails(row) {
  const part = (heading, pairs) =>
    pairs?.some((pair) => pair && pair[1] != null) &&
    h("section", { key: heading }, h("h3", heading), facts(pairs));
  const running =
    row.state === "running" &&
    row.started &&
    link.isLive &&
    Math.max(contact.time / 1000 - row.started, 0);
  return [
    row.reason && h("p.notice", { class: row.state === "failed" && "bad" }, row.reason),
    row.traceback &&
      h(
        "section",
        { key: "traceback" },
        h("h3", "Traceback"),
        h("pre", { tabindex: 0 }, row.traceback),
      ),
    part("Results", resultsOf(row, 10)),
    part("Second chances", chainOf(row, trialLink)),
    row.curve &&
      objectives().map(({ name }, k) =>
        h(
          "section",
          { key: `curve ${k}` },
          h("h3", objectives().length > 1 ? `Learning curve of ${name}` : "Learning curve"),
          plot(`curve ${k}`, "Learning curve", ownCurve(row, k)),
          row.curve.count > row.curve.steps.length &&
            h(
              "p.note",
              `${row.curve.steps.length} of ${count(row.curve.count)} reports are drawn.`,
            ),
        ),
      ),
    part("Settings", settingsOf(row, String)),
    part(
      "Attributes",
      row.attrs?.map(([name, value]) => [name, String(value)]),
    ),
    part("Record", [
      ["started", row.started && moment(row.started)],
      [
        "duration",
        running
          ? `${duration(Math.round(running))} so far`
          : seconds(row) && duration(seconds(row)),
      ],
      ["cost", row.cost == null ? null : costText(row.cost)],
      ...(row.notes ?? []),
    ]),
  ];
}
