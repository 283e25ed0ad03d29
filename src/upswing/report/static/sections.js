// The sections of a study's page, and the list of a database's studies.

const FIRST_PARAMS = 6;

const card = (key, heading, tools, ...content) =>
  h(".card", { key, "data-card": key }, h("header", h("h3", heading), h(".tools", tools)), content);
const section = (id, heading, tools, ...content) =>
  h(
    "section",
    { key: id, id },
    heading && h("header", h("h2", heading), h(".tools", tools)),
    content,
  );
const trialLink = (row) => h("button.link", { onclick: () => openTrial(row.number) }, nameOf(row));
const legend = (entries) =>
  h(
    ".legend",
    entries
      .filter(Boolean)
      .map(([sign, colour, label]) =>
        h("span", h("i", { class: sign, style: `color: var(--${colour})` }), label),
      ),
  );

const offScaleKey = (key) => plotState(key).hasOffScale && ["triangle", "pruned", "off the scale"];
const infeasibleKey = (colour = "complete") =>
  memo("infeasible", [study.rows], () => study.rows.some((row) => row.infeasible)) && [
    "ring",
    colour,
    "infeasible",
  ];
const belowKey = (colour = "complete") =>
  memo("below", [study.rows], () => study.rows.some((row) => row.below)) && [
    "square",
    colour,
    "below the top fidelity",
  ];
const levelKeys = (...results) => [
  results.some(({ target }) => isNumber(target)) && ["stroke dashed", "best", "target"],
  results.some(limitText) && ["stroke dashed", "failed", "limit"],
];
const flagKeys = (...places) => {
  const occurs = (name, test) =>
    memo(`${name} ${places}`, [study.rows], () =>
      study.rows.some((row) => places.some((k) => test(row, k))),
    );
  return [
    occurs("bounds", (row, k) => row.bounds?.[k]) && ["arrow", "ink", "only a bound"],
    occurs("impossible", isImpossible) && ["alert", "ink", "impossible"],
  ];
};

function tally(counts) {
  return STATES.filter((state) => counts[state]).map((state) =>
    h("span.state", dot(state), h("b", count(counts[state])), ` ${state}`),
  );
}

function studyPage() {
  const sections = [
    ["overview", "Overview", overview()],
    ["curves", "Curves", curves()],
    ["model", "Model", model()],
    ["list", `${unit()}s`, trials()],
  ];
  const present = sections.filter(([, , content]) => content);
  const jump = ([id, label]) =>
    h("button", { key: id, onclick: () => document.getElementById(id).scrollIntoView() }, label);
  return {
    nav: present.length > 1 && present.map(jump),
    content: [introduction(), notices(), present.map(([, , content]) => content), trialDialog()],
  };
}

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
  return h(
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
}

function notices() {
  const { scales, standing, totals } = study.parts;
  const unmeasured = totals.counts.complete
    ? shownResults().filter((each) => limitText(each) && !each.optional && !scales[each.k])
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
    return section("overview", null, null, front(), h(".grid.wide", progress));
  return section(
    "overview",
    null,
    null,
    h(".grid.lead", bestCard(), progress[0]),
    progress.length > 1 && h(".grid.wide", progress.slice(1)),
  );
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
  const feasible = hasOnlyLimits() && inState("complete").filter(isEligible).length;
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

/** The buttons that change a plot's scale, where that would make a difference. */
function scaleTools(key, ...scales) {
  const state = plotState(key),
    isLog = state.log ?? scales.some((scale) => scale?.log);
  const hasWild = scales.some((scale) => scale?.all.some((end, j) => end !== scale.range[j]));
  return [
    hasWild && toggle("Outliers", state.all, choose(state, { all: !state.all, zoom: {} })),
    scales.some(mayBeLog) && toggle("Log", isLog, choose(state, { log: !isLog, zoom: {} })),
  ];
}

function progressCard(result) {
  const { k, name } = result,
    key = `progress ${k}`,
    { counts, cost } = study.parts.totals,
    scale = wholeScale(k);
  const switchAxis = () => {
    for (const each of shownResults()) plotState(`progress ${each.k}`).zoom = {};
    choose(view, { byCost: !view.byCost })();
  };
  const hasPruned = memo(key, [study.version, study.feed], () =>
    inState("pruned").some((row) => standsAt(row, k) != null),
  );
  return card(
    key,
    name,
    [scaleTools(key, scale), cost && toggle("By cost", view.byCost, switchAxis)],
    plot(key, `${name} by ${noun()}`, () => progressFigure(k, plotState(key))),
    legend([
      counts.complete && ["disc", "complete", "complete"],
      objectives().length > 1 && counts.complete && ["disc", "best", "Pareto front"],
      belowKey(),
      infeasibleKey(),
      hasPruned && ["diamond", "pruned", "pruned, at its predicted end or last report"],
      counts["partly measured"] && ["diamond", "pruned", "partly measured"],
      ...["running", "pending"].map((state) => counts[state] && ["diamond ring", "running", state]),
      counts.failed && ["cross", "failed", "failed"],
      result.goal && counts.complete && ["stroke", "best", "best so far"],
      ...levelKeys(result),
      ...flagKeys(k),
      offScaleKey(key),
    ]),
  );
}

function front() {
  const names = objectives().map(({ name }) => name),
    { best } = study.parts.standing;
  const pairs = names
    .flatMap((_, second) => names.slice(0, second).map((_, first) => [first, second]))
    .slice(0, 6);
  const picks = new Map(recommendations().map((pick) => [pick.number, pick]));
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
  const pair = ([first, second]) => {
    const key = `front ${first} ${second}`;
    return card(
      key,
      [names[second], h("small", " against "), names[first]],
      scaleTools(key, wholeScale(first), wholeScale(second)),
      plot(key, "Pareto front", () => frontFigure(first, second, plotState(key))),
      legend([
        ["disc", "best", "Pareto front"],
        ["disc", "complete", "dominated"],
        belowKey(),
        infeasibleKey(),
        ...levelKeys(objectives()[first], objectives()[second]),
        ...flagKeys(first, second),
        offScaleKey(key),
      ]),
    );
  };
  return [
    h(".grid.wide.fronts", pairs.map(pair)),
    names.length > 4 && h("p.note", "Only the first four objectives are drawn against each other."),
    rows.length
      ? table("front", columns.filter(Boolean), rows, { key: "result 0", sign: 1 })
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
  const rows = memo("curves", [study.rows, study.parts.standing], curveRows);
  if (!rows.length) return null;
  const all = memo("all curves", [study.rows], () => study.rows.filter((row) => row.curve).length);
  const has = (state) => rows.some((row) => row.state === state) && ["stroke", state, state];
  const cards = objectives().map(({ name }, k) => {
    const key = `curves ${k}`;
    return card(
      key,
      name,
      scaleTools(key, study.parts.curveScales[k]),
      plot(key, `Learning curves of ${name}`, () => curvesFigure(k, rows, plotState(key))),
      legend([
        ...["complete", "pruned", "running", "failed"].map(has),
        rows.some((row) => bestNumbers().has(row.number)) && ["stroke", "best", "best"],
        study.parts.model?.ends?.inSameUnits[k] && ["diamond ring", "pruned", "predicted end"],
        offScaleKey(key),
      ]),
    );
  });
  return section(
    "curves",
    "Learning curves",
    all > rows.length && h("small", `The latest ${LATEST_CURVES} of ${count(all)}, and the best`),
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
  const heightFor = (param) => isTurned(param) && 40 + 17 * Math.min(param.choices.length, 32);
  const slice = (param) =>
    byName.has(param.name) &&
    card(
      param.name,
      label(param),
      null,
      plot(
        `slice ${k} ${param.name}`,
        `${name} along ${param.name}`,
        () => sliceFigure(k, param),
        heightFor(byName.get(param.name)),
      ),
    );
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
        plot(`check ${k}`, `Predictions of ${name} against its values`, () =>
          checkFigure(k, check),
        ),
        h(
          ".legend",
          stat(isNumber(check.explained) ? check.explained.toFixed(2) : check.explained, "R²"),
          stat(text(check.error, 3), "typical error"),
          stat(percent(check.covered), "inside their 95% intervals"),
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
    legend([
      ["stroke", "complete", "estimate"],
      ["disc", "pruned", "complete"],
      !hasOnlyLimits() && bestNumbers().size > 0 && ["disc", "best", "best"],
      belowKey("pruned"),
      infeasibleKey("pruned"),
      totals.counts.pruned && ["diamond ring", "pruned", "pruned, at its predicted end"],
      totals.counts.failed && ["cross", "failed", "failed"],
      ...levelKeys(shownResults()[k]),
    ]),
    h(".grid.narrow", shown.map(slice)),
    shown.length < params.length &&
      h(
        "button.toggle.more",
        { onclick: choose(view, { allParams: true }) },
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

function listPage() {
  const entry = ({ name, results, counts, headline, active, problem }) =>
    h(
      "a.card.study",
      { key: name, href: `page?${new URLSearchParams({ study: name })}` },
      h("header", h("h2", name), active && h("small", moment(active))),
      results && h("p.note", results.map(goalText).join(" · ")),
      problem && h("p.caution", problem),
      headline && h("p.hero", h("b", text(headline[0])), h("span", headline[1])),
      !headline && !problem && h("p.hero", counts ? "No best trial yet" : "Loading…"),
      counts && h("p.tally", tally(counts)),
    );
  const { studies } = study.parts;
  return {
    content: studies.length
      ? h(".grid.narrow.studies", studies.toReversed().map(entry))
      : h("p.note", "There is no study yet. It will appear here."),
  };
}
