// The sections of a study's page, and the card that stands for a study in a list.

const FIRST_PARAMS = 6;

const trialLink = (row) => h("button.link", { onClick: () => openTrial(row.number) }, nameOf(row));

function tally(counts) {
  return STATES.filter((state) => counts[state]).map((state) =>
    h("span.state", dot(state), h("b", count(counts[state])), ` ${state}`),
  );
}

/** The id, the label and the content of each section that has anything to show. */
const studySections = () =>
  [
    ["overview", "Overview", overview()],
    ["curves", "Curves", curves()],
    ["model", "Model", model()],
    ["list", `${unit()}s`, trials()],
  ].filter(([, , content]) => content);

function introduction() {
  const {
    layout,
    totals: { counts, cost },
  } = study.parts;
  const spent =
    cost &&
    h(
      "span.state",
      "Cost ",
      h("b", costText(cost.spent)),
      isNumber(cost.limit) && cost.limit > 0 && ` of ${costText(cost.limit)}`,
    );
  const head = h(
    ".introduction",
    h(
      "ul.goals",
      shownResults().map((result) => h("li", goalText(result))),
      layout.rules.map((rule) => h("li.rule", rule)),
    ),
    h("p.tally", study.rows.length ? [tally(counts), spent] : "No trials yet"),
    layout.attrs.length > 0 &&
      h(
        "details",
        h("summary", "Attributes"),
        facts(layout.attrs.map(([name, value]) => [name, String(value)])),
      ),
  );
  return [head, notices(), remarks()];
}

/** What `upswing best` would remark on the table. */
function remarks() {
  const said = study.parts.layout.remarks;
  const items = said.map((remark) => h("li", remark));
  return said.length > 0 && h("ul.notice.remarks", { "aria-label": "Remarks", tabindex: 0 }, items);
}

function notices() {
  const { figures, standing, totals } = study.parts;
  const isMeasured = ({ k }) => figures[`progress ${k}`].traces["dots 0"].x.length > 0;
  const unmeasured = totals.counts.complete
    ? shownResults().filter((each) => limitText(each) && !each.optional && !isMeasured(each))
    : [];
  return [
    unmeasured.map(({ name }) =>
      h("p.notice", `No complete ${noun()} has a value for ${name}, so its limit may not be met.`),
    ),
    standing.ruledOut != null &&
      h(
        "p.notice",
        trialLink(study.rows[standing.ruledOut]),
        " did best of all, but the present ranges and choices rule it out.",
      ),
  ];
}

function overview() {
  if (!study.rows.length) return null;
  const progress = shownResults().map(progressCard);
  if (objectives().length > 1)
    return section("overview", null, null, verdict(), front(), h(".grid.wide", progress));
  return section(
    "overview",
    null,
    null,
    verdict(),
    h(".grid.lead", bestCard(), progress[0]),
    progress.length > 1 && h(".grid.wide", progress.slice(1)),
  );
}

/** What to make of the study so far, in plain sentences. */
function verdict() {
  const { sentences = [], remarks = [] } = study.parts.model ?? {};
  const picks = recommendations();
  if (!picks.length && !sentences.length) return null;
  return h(
    ".card.verdict",
    { id: "verdict" },
    picks.length > 0 && h("p", recommendation(picks)),
    sentences.map((sentence) => h("p", sentence)),
    remarks.length > 0 && h("p.note", remarks.join(" ")),
  );
}

function recommendation([pick, ...others]) {
  const row = study.rows[pick.number];
  const chosen = study.parts.layout.params.flatMap((param, k) =>
    param.role === "measured" || row.params[k] == null
      ? []
      : [`${param.name} = ${paramText(row.params[k], param)}`],
  );
  const expected = shownResults().flatMap(({ name, k }) =>
    pick.values[k] ? [[name, " ", h("b", interval(pick.values[k]))]] : [],
  );
  return [
    others.length ? `Of the ${others.length + 1} best trade-offs, the first is ` : "Use ",
    trialLink(row),
    chosen.length <= MOST_AT_A_GLANCE && `: ${chosen.join(", ")}`,
    `. Expect${conditions() && `${conditions()},`} `,
    expected.map((each, j) => [j === 0 ? "" : j < expected.length - 1 ? ", " : " and ", each]),
    pick.chance != null && `. The chance of meeting every limit is ${percent(pick.chance)}`,
    ".",
  ];
}

function noBest() {
  const complete = inState("complete"),
    { top } = study.parts.layout;
  if (!complete.length) return h("p.note", `No ${noun()} is complete yet.`);
  const where = top ? ` at the top fidelity, ${top[0]} = ${text(top[1])},` : "";
  return h(
    "p.note",
    complete.every((row) => row.below)
      ? `No ${noun()}${where} is complete yet. Only such a ${noun()} can be best.`
      : `No complete ${noun()}${where} lies within the ranges and meets every constraint yet.`,
  );
}

const recommendations = () =>
  [...predictions().values()].filter(
    ({ number, isRecommended }) => isRecommended && study.rows[number],
  );
const conditions = () =>
  study.parts.model.given.length
    ? `, at ${study.parts.model.given.map(([name, value]) => `${name} = ${text(value)}`).join(", ")}`
    : "";

/** Goes with a recommendation, if the model predicts any of its results poorly. */
function caution() {
  const poor = shownResults().filter(({ k }) => study.parts.model.results?.[k]?.check.isPoor);
  const names = poor.map(({ name }) => name).join(" and ");
  return names && h("p.caution", `So far it predicts ${names} poorly, so do not rely on this.`);
}

function bestCard() {
  const { layout, standing } = study.parts,
    [pick] = recommendations();
  const best = study.rows[hasOnlyLimits() && pick ? pick.number : standing.best[0]];
  if (!best) return card("best", "Best so far", null, noBest());
  const other = pick && study.rows[pick.number];
  const differs =
    pick &&
    layout.params.some(({ role }, k) => role !== "measured" && other.params[k] !== best.params[k]);
  const feasible =
    hasOnlyLimits() && inState("complete").filter((row) => !row.infeasible && !row.below).length;
  const outcomes = shownResults().filter(({ goal }) => !goal);
  return card(
    "best",
    hasOnlyLimits() ? "Within every limit" : "Best so far",
    trialLink(best),
    hasOnlyLimits()
      ? h(
          "p.hero",
          h("b", count(feasible)),
          h("span", `of ${plural(study.parts.totals.counts.complete, `complete ${noun()}`)}`),
        )
      : h("p.hero", h("b", measured(best, 0)), h("span", layout.results[0].name)),
    h(
      ".settings",
      { tabindex: layout.params.length > 8 ? 0 : null },
      facts([
        ...outcomes.map((each) => [
          [each.name, h("small", ` ${limitText(each)}`)],
          measured(best, each.k),
        ]),
        ...settingsOf(best, paramText),
      ]),
    ),
    pick &&
      h(
        ".advice",
        { id: "recommended" },
        h(
          "p",
          differs
            ? ["The model recommends ", trialLink(other), " instead"]
            : hasOnlyLimits()
              ? "The model finds it the safest"
              : "The model recommends it too",
          `. It expects${conditions()}:`,
        ),
        facts([
          ...shownResults().map(
            ({ name, k }) => pick.values[k] && [name, interval(pick.values[k])],
          ),
          pick.chance != null && ["chance feasible", percent(pick.chance)],
        ]),
        caution(),
      ),
  );
}

function progressCard({ k, name }) {
  const { figures } = study.parts;
  const key = `progress ${k}`;
  const byCost = figures[`cost ${k}`];
  const switchAxis = () => {
    for (const each of shownResults()) plotState(`progress ${each.k}`).zoom = {};
    view.byCost = !view.byCost;
  };
  const chart = (view.byCost && byCost) || figures[key];
  const tools = byCost && toggle("By cost", view.byCost, switchAxis);
  return chartCard(key, name, `${name} by ${noun()}`, chart, tools);
}

function front() {
  const names = objectives().map(({ name }) => name),
    { best } = study.parts.standing;
  const picks = new Map(recommendations().map((pick) => [pick.number, pick]));
  const ranks = new Map([...picks.keys()].map((number, k) => [number, k + 1]));
  const rows = memo("front rows", [study.version, study.feed], () =>
    [...new Set([...best, ...picks.keys()])].map((number) => study.rows[number]),
  );
  const predicted = ({ name, k }) => {
    const estimate = (row) => predictions().get(row.number)?.values[k];
    return {
      key: `predicted ${k}`,
      label: `${name} predicted`,
      value: (row) => estimate(row)?.[0],
      show: (row) => estimate(row) && interval(estimate(row)),
    };
  };
  const chance = (row) => predictions().get(row.number)?.chance;
  const columns = [
    idColumn(),
    ...resultColumns(),
    { key: "rank", label: "Rank", value: (row) => ranks.get(row.number) },
    {
      key: "why",
      label: "Standing",
      value: (row) => (picks.has(row.number) ? "recommended" : "front"),
      show: (row) => marks(row).slice(1),
      isText: true,
    },
    ...paramColumns(),
    ...(picks.size ? shownResults().map(predicted) : []),
    rows.some((row) => chance(row) != null) && {
      key: "chance",
      label: "Chance feasible",
      value: chance,
      show: (row) => chance(row) != null && percent(chance(row)),
    },
  ];
  const pair = ([key, chart]) =>
    key.startsWith("front") &&
    chartCard(key, [chart.y.title, h("small", " against "), chart.x.title], "Pareto front", chart);
  return [
    h(".grid.wide.fronts", Object.entries(study.parts.figures).map(pair)),
    names.length > 4 && h("p.note", "Only the first four objectives are drawn against each other."),
    rows.length
      ? table("front", columns.filter(Boolean), rows, { key: "rank", sign: 1 })
      : noBest(),
    picks.size > 0 && [
      h(
        "p.note",
        `The front is as measured. The model recommends the settings that it expects to be on the front${conditions()}.`,
      ),
      caution(),
    ],
  ];
}

function curves() {
  const { figures } = study.parts;
  if (!figures["curves 0"]) return null;
  const all = memo("all curves", [study.rows], () => study.rows.filter((row) => row.curve).length);
  const drawn = Object.values(figures["curves 0"].traces).filter(({ meta }) => meta).length;
  const cards = objectives().map(({ name }, k) =>
    chartCard(`curves ${k}`, name, `Learning curves of ${name}`, figures[`curves ${k}`]),
  );
  return section(
    "curves",
    "Learning curves",
    all > drawn && h("small", `${drawn} of ${count(all)}: the latest, and the best`),
    h(".grid.wide", cards),
  );
}

function model() {
  const { model: found, totals } = study.parts;
  if (!totals.counts.complete) return null;
  const modelled = shownResults().filter(({ k }) => found?.results?.[k]);
  if (!modelled.length) {
    const why = !found
      ? "Fitting the model…"
      : found.error
        ? `The model could not be fitted. ${found.error}`
        : `A model needs three complete ${noun()}s whose results differ.`;
    return section("model", "Model", null, h("p.note", why));
  }
  const { k, name } = modelled.find(({ k }) => k === view.result) ?? modelled[0];
  const { params, check } = found.results[k];
  const byName = new Map(study.parts.layout.params.map((param) => [param.name, param]));
  const order = [...byName.keys()];
  const showsAll = view.allParams || params.length <= FIRST_PARAMS + 3;
  const isZoomed = (param) => Object.keys(plotState(`slice ${k} ${param.name}`).zoom).length > 0;
  // The plots keep the study's order, and a zoomed one stays, whatever matters most at each fit.
  const shown = params
    .filter((param, rank) => showsAll || rank < FIRST_PARAMS || isZoomed(param))
    .sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  const label = (param) => paramName(byName.get(param.name) ?? param);
  const keyOf = (param) => `slice ${k} ${param.name}`;
  const slice = (param) => {
    const choices = byName.get(param.name)?.choices;
    // Many or long choices are listed down the side.
    const isTurned = choices?.join("  ").length > 36;
    const height = isTurned && 40 + 17 * Math.min(choices.length, 32);
    const chart = memo(keyOf(param), [param], () => ({
      ...param.chart,
      x: { ...param.chart.x, title: null }, // The card has it.
    }));
    const shown = plot(keyOf(param), `${name} along ${param.name}`, chart, { isTurned, height });
    return card(param.name, label(param), null, shown);
  };
  const stat = (value, words) => h("span", h("b", value), ` ${words}`);
  return section(
    "model",
    "Model",
    [
      found.complete !== totals.counts.complete &&
        h("small", `As of ${plural(found.complete, `complete ${noun()}`)}`),
      modelled.length > 1 &&
        modelled.map((each) => toggle(each.name, each.k === k, choose(view, { result: each.k }))),
    ],
    check.isPoor &&
      h(
        "p.notice",
        `The model predicts ${name} little better than its mean would. Do not rely on what follows until there are more results.`,
      ),
    h(
      ".grid.wide",
      card(
        "importances",
        "What matters",
        h("small", "Share of the variance"),
        bars(params.map((param) => [label(param), param.share])),
      ),
      card(
        "check",
        "How well it predicts",
        null,
        plot(`check ${k}`, `Predictions of ${name} against its values`, check.chart),
        h(
          ".legend",
          stat(isNumber(check.explained) ? check.explained.toFixed(2) : check.explained, "R²"),
          stat(text(check.error, 3), "typical error"),
          stat(percent(check.covered), "inside their 95% intervals"),
          check.diverged > 0 && stat(check.diverged, "wildly poor, and not counted"),
        ),
      ),
    ),
    found.trust?.length > 0 &&
      card("trust", "Related studies", h("small", "Share in the model"), bars(found.trust, 1)),
    h("h3.between", `${name} along each parameter`),
    h(
      "p.note",
      `The estimate and its 95% interval, with the other parameters as in the ${noun()} that the model finds best${study.parts.layout.rules.length ? ", as far as the constraints allow" : ""}. The dots are all ${noun()}s, whatever their other settings.`,
    ),
    legend(
      shown.map(keyOf),
      shown.map(({ chart }) => chart),
    ),
    h(".grid.narrow", shown.map(slice)),
    shown.length < params.length &&
      h(
        "button.toggle.more",
        { onClick: choose(view, { allParams: true }) },
        `Show the other ${params.length - shown.length} parameters`,
      ),
  );
}

function bars(shares, largest = Math.max(...shares.map(([, share]) => share)) || 1) {
  const bar = ([label, share]) =>
    h(
      "",
      h("dt", label),
      h(
        "dd",
        h("span.track", h("i", { style: `width: ${(100 * share) / largest}%` })),
        percent(share),
      ),
    );
  return h("dl.bars", { tabindex: shares.length > 9 ? 0 : null }, shares.map(bar));
}

function trials() {
  if (!study.rows.length) return null;
  const { counts } = study.parts.totals,
    states = STATES.filter((state) => counts[state]);
  const only = states.length > 1 && counts[view.state] ? view.state : null;
  const rows = memo("listed", [study.rows, only], () => (only ? inState(only) : study.rows));
  const columns = memo("columns", [study.version, study.feed], trialColumns);
  const filters =
    states.length > 1 &&
    [null, ...states].map((state) =>
      toggle(state ?? "all", state === only, choose(view, { state })),
    );
  return section(
    "list",
    `${unit()}s`,
    filters,
    table("trials", columns, rows, { key: "id", sign: link.isLive ? -1 : 1 }),
  );
}

function studyCard({ name, results, counts, headline, active, problem }, href, title = name) {
  return h(
    "a.card.study",
    { key: name, href },
    h("header", h("h2", title), active && h("small", moment(active))),
    results && h("p.note", results.map(goalText).join(" · ")),
    problem && h("p.caution", problem),
    headline && h("p.hero", h("b", text(headline[0])), h("span", headline[1])),
    !headline && !problem && h("p.hero", counts ? "No best yet" : "Loading…"),
    counts && h("p.tally", tally(counts)),
  );
}
