// One trial: at a glance when the pointer is on it, and in full when it is chosen.

const MOST_AT_A_GLANCE = 8;

/** Opens a trial or, with null, closes it. The address follows, so that it can be passed on. */
function openTrial(number) {
  document.getElementById("tooltip").hidden = true;
  if (location.protocol !== "about:") {
    history.replaceState(
      null,
      "",
      location.href.split("#")[0] + (number == null ? "" : `#trial-${number}`),
    );
  }
  objectives().forEach((_, k) => (plotState(`curve ${k}`).zoom = {}));
  choose(view, { trial: number })();
}

const paramName = ({ name, role }) => [name, role && h("span.badge", role)];
const settingsOf = (row, format) =>
  study.parts.layout.params
    .map((param, k) => row.params[k] != null && [paramName(param), format(row.params[k])])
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

function glance(row) {
  const settings = settingsOf(row, text),
    rest = settings.length - MOST_AT_A_GLANCE;
  return [
    h("header", h("b", nameOf(row)), marks(row)),
    facts(resultsOf(row).slice(0, 2 * MOST_AT_A_GLANCE)),
    facts(settings.slice(0, MOST_AT_A_GLANCE)),
    h("small", rest > 0 ? `Click for ${rest} more` : "Click to open"),
  ];
}

function trialDialog() {
  const row = study.rows[view.trial];
  const patched = (dialog) => (row ? dialog.open || dialog.showModal() : dialog.close());
  const step = (by) => study.rows[view.trial + by] && openTrial(view.trial + by);
  const onkeydown = ({ key, target }) =>
    target.tagName !== "PRE" && { ArrowLeft: () => step(-1), ArrowRight: () => step(1) }[key]?.();
  const button = (label, sign, onclick, isOff) =>
    h(
      "button.icon",
      {
        key: label,
        "aria-label": label,
        title: label,
        "aria-disabled": isOff ? "true" : null,
        onclick,
      },
      sign,
    );
  return h(
    "dialog",
    {
      id: "trial",
      "aria-labelledby": "trial-name",
      patched,
      onkeydown,
      onclose: () => openTrial(null),
      onclick: ({ target }) => target.tagName === "DIALOG" && openTrial(null),
    },
    row &&
      h(
        "article",
        h(
          "header",
          h("h2", { id: "trial-name", tabindex: -1, autofocus: "" }, nameOf(row)),
          marks(row),
          h("span.grow"),
          button("Previous", "‹", () => step(-1), view.trial === 0),
          button("Next", "›", () => step(1), view.trial === study.rows.length - 1),
          button("Close", "×", () => openTrial(null)),
        ),
        trialDetails(row),
      ),
  );
}

function trialDetails(row) {
  const part = (heading, pairs) =>
    pairs?.some((pair) => pair && pair[1] != null) &&
    h("section", { key: heading }, h("h3", heading), facts(pairs));
  const running =
    row.state === "running" &&
    row.started &&
    link.isLive &&
    Math.max(Date.now() / 1000 - row.started, 0);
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
    row.curve &&
      objectives().map(({ name }, k) =>
        h(
          "section",
          { key: `curve ${k}` },
          h("h3", objectives().length > 1 ? `Learning curve of ${name}` : "Learning curve"),
          plot(`curve ${k}`, "Learning curve", () => curvesFigure(k, [row], {})),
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
