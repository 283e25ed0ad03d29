// The page's figures, from the rows and from what the models have found.

const LATEST_CURVES = 100;

const inState = (...states) => study.rows.filter((row) => states.includes(row.state));
/** Whether a complete trial could be best. */
const isEligible = (row) => !row.infeasible && !row.below;
const extent = (values) =>
  values
    .filter(isNumber)
    .reduce(
      ([low, high], value) => [Math.min(low, value), Math.max(high, value)],
      [Infinity, -Infinity],
    );
const shortened = (name) => (name.length > 32 ? `${name.slice(0, 31)}…` : name);
const spanning = (values) => (extent(values)[0] < Infinity ? extent(values) : [0, 1]);

/** The results, each with its place among them. */
const shownResults = () => study.parts.layout.results.map((result, k) => ({ ...result, k }));

/** An axis for some values, with a plot's choices of scale. It also takes in the other values. */
function valueAxis(scale, choices, others = []) {
  const log = mayBeLog(scale) && (choices.log ?? scale.log);
  const values = [
    ...(scale?.[choices.all ? "all" : "range"] ?? []),
    ...others.filter((value) => !log || value > 0),
  ];
  return { range: spanning(values), log, ticks: choices.all ? null : scale?.ticks, margin: 0.08 };
}

/** The values that an axis can take in without flattening what it shows already. */
function nearby(values, [low, high]) {
  const reach = 2 * (high - low) || Infinity;
  return values.filter((value) => isNumber(value) && value > low - reach && value < high + reach);
}

/** A result's scale, whose whole range also takes in the pruned trials. */
function wholeScale(k) {
  const scale = study.parts.scales[k];
  if (!scale) return null;
  const all = extent([...scale.all, ...inState("pruned").map((row) => standsAt(row, k))]);
  return { ...scale, all, mayBeLog: all[0] > 0 && all[1] >= 10 * all[0] };
}

const mayBeLog = (scale) => Boolean(scale?.ticks || scale?.mayBeLog);

const levelsOf = ({ min, max, target }) => [min, max, target].filter(isNumber);
const resultAxis = (k, choices = {}, others = []) => ({
  ...valueAxis(wholeScale(k), choices, [...levelsOf(study.parts.layout.results[k]), ...others]),
  result: k,
});

/** A result's limits and target, as lines along the other axis: across, or else upright. */
function levels(result, { range: [low, high], log }, isUpright = false) {
  const ends = log ? [low / 1e3, high * 1e3] : [2 * low - high - 1, 2 * high - low + 1];
  const line = (level, colour) =>
    isNumber(level) && {
      line: ends.map((end) => (isUpright ? [level, end] : [end, level])),
      colour,
      dash: "dash",
      width: 1.25,
    };
  return [line(result.min, "failed"), line(result.max, "failed"), line(result.target, "best")];
}

/** Complete trials as dots: pale squares below the top fidelity, hollow if infeasible, bold if best. */
function trialDots(rows, place, style = { colour: "complete", opacity: 0.8 }) {
  const points = (test) => rows.filter(test).map((row) => [...place(row), row.number]);
  const isBest = (row) => bestNumbers().has(row.number) && !hasOnlyLimits();
  return [
    { ...style, dots: points((row) => row.below), symbol: "square", opacity: 0.45 },
    { ...style, dots: points((row) => row.infeasible), hollow: true },
    { ...style, dots: points((row) => isEligible(row) && !isBest(row)) },
    { dots: points(isBest), colour: "best", size: (style.size ?? 8) + 3 },
  ];
}

const lastReport = (row, k) => row.curve?.values[k]?.at(-1);
const endOf = (row, k) => predictedEnd(row)?.values[k]?.[0];
/** Where a trial that is not complete stands in a result, if anything tells. */
const standsAt = (row, k) => endOf(row, k) ?? row.values[k] ?? lastReport(row, k);

/** A trial with no value stands at the poor edge, where it cannot be taken for a good one. */
function poorEdge(result, axis) {
  const isHighPoor = result.goal ? result.goal === "minimize" : result.max != null;
  return scaled(axis).at(isHighPoor ? 0.97 : 0.03);
}

const crosses = (dots) => ({ dots, colour: "failed", symbol: "x-thin", hollow: true, size: 7 });

function progressFigure(k, choices) {
  const result = study.parts.layout.results[k],
    complete = inState("complete");
  let spent = 0;
  const places = study.rows.map((row) =>
    view.byCost
      ? (spent += isNumber(row.cost) ? row.cost : 0)
      : isNumber(row.id) && !row.sheet
        ? row.id
        : row.number,
  );
  const costTitle = study.parts.totals.cost?.isTime ? "Seconds spent" : "Cost so far";
  const x = {
    range: spanning(places),
    whole: !view.byCost,
    title: view.byCost ? costTitle : unit(),
    margin: 0.025,
  };
  const reached = (row) => standsAt(row, k);
  // The scale is that of the complete trials, widened to show the pruned ones' nearby ends.
  const ends = inState("pruned").map((row) => endOf(row, k));
  // With no complete trial, the others give the scale.
  const y = study.parts.scales[k]
    ? resultAxis(k, choices, nearby(ends, study.parts.scales[k].range))
    : resultAxis(k, choices, study.rows.map(reached));
  const point = (value) => (row) => [places[row.number], value(row), row.number];
  const records = [];
  const counted = complete.filter((row) => isEligible(row) && !mayBeWorse(row, k));
  for (const row of result.goal ? counted : []) {
    if (!records.length || score(result, row.values[k]) > score(result, records.at(-1)[1]))
      records.push([places[row.number], row.values[k]]);
  }
  const poorEnd = poorEdge(result, y);
  return {
    x,
    y,
    layers: [
      levels(result, x),
      records.length && {
        line: [...records, [x.range[1], records.at(-1)[1]]],
        colour: "best",
        shape: "hv",
      },
      {
        dots: inState("pruned", "partly measured").map(point(reached)),
        colour: "pruned",
        symbol: "diamond",
        size: 7,
        opacity: 0.7,
      },
      crosses(inState("failed").map(point((row) => row.values[k] ?? poorEnd))),
      trialDots(complete, (row) => [places[row.number], row.values[k]]),
      {
        dots: inState("running", "pending").map(point((row) => reached(row) ?? poorEnd)),
        colour: "running",
        symbol: "diamond",
        hollow: true,
      },
    ],
  };
}

function frontFigure(first, second, choices) {
  const place = (row) => [row.values[first], row.values[second]];
  const front = study.parts.standing.best
    .map((number) => place(study.rows[number]))
    .sort((a, b) => a[0] - b[0]);
  const { results } = study.parts.layout,
    [x, y] = [first, second].map((k) => ({
      ...resultAxis(k, choices),
      title: escaped(shortened(results[k].name)),
    }));
  // With a target, the front lies on both sides of it, and a line would jump between them.
  const isTradeOff = objectives().length === 2 && objectives().every(({ target }) => target == null);
  return {
    x,
    y,
    layers: [
      levels(results[first], y, true),
      levels(results[second], x),
      isTradeOff && { line: front, colour: "best", width: 1, opacity: 0.5 },
      trialDots(inState("complete"), place),
    ],
  };
}

/** The latest curves, with those of the running trials and of the best one. */
function curveRows() {
  const rows = study.rows.filter((row) => row.curve);
  return rows.filter(
    (row, k) =>
      k >= rows.length - LATEST_CURVES ||
      row.state === "running" ||
      row.number === study.parts.standing.best[0],
  );
}

/** Learning curves. A dotted line leads from where a trial is to where it is predicted to end. */
function curvesFigure(k, rows, choices) {
  const isAlone = rows.length === 1,
    isBest = (row) => bestNumbers().has(row.number);
  const joined = (rows, points) => rows.flatMap((row) => [...points(row), [null, null]]);
  const curve = (row) =>
    row.curve.steps.map((step, j) => [step, row.curve.values[k][j], row.number]);
  const tip = (row) => curve(row).at(-1);
  const end = (row) => {
    const { step, values } = predictedEnd(row) ?? {};
    const fits = step > row.curve.steps.at(-1) && study.parts.model.ends.inSameUnits[k];
    return fits ? [step, values[k][0], row.number, ...values[k].slice(1)] : null;
  };
  const group = (rows, colour, width, opacity) => {
    const ending = rows.filter(end),
      isBold = isAlone || colour === "running";
    return [
      {
        line: joined(ending, (row) => [tip(row), end(row)].map((point) => point.slice(0, 2))),
        colour,
        width: isBold ? 1.5 : 1,
        dash: "dot",
        opacity: isBold ? 1 : 0.3,
      },
      {
        dots: ending.map(end),
        colour,
        symbol: "diamond",
        hollow: true,
        size: isBold ? 9 : 6,
        bars: isBold && colour,
        opacity: isBold ? 1 : 0.6,
      },
      {
        line: joined(rows, curve),
        colour,
        width: isAlone ? 2 : width,
        opacity: isAlone ? 1 : opacity,
      },
      { dots: rows.map(tip), colour, size: isBold ? 7 : 5, opacity: isAlone ? 1 : opacity },
    ];
  };
  const having = (...states) => rows.filter((row) => states.includes(row.state) && !isBest(row));
  const steps = rows.flatMap((row) => [row.curve.steps[0], row.curve.steps.at(-1), end(row)?.[0]]);
  const own = isAlone
    ? [...rows[0].curve.values[k], ...(end(rows[0])?.filter((_, j) => j === 1 || j > 2) ?? [])]
    : [];
  const scale = isAlone ? null : study.parts.curveScales[k];
  return {
    x: { range: spanning(steps), whole: true, title: "Step", margin: 0.025 },
    y: valueAxis(
      scale,
      choices,
      scale || isAlone ? own : rows.flatMap((row) => row.curve.values[k]),
    ),
    layers: [
      group(having("pruned", "partly measured", "discarded"), "pruned", 1, 0.6),
      group(having("failed"), "failed", 1, 0.6),
      group(having("complete"), "complete", 1.25, 0.55),
      group(rows.filter(isBest), "best", 2.5, 1),
      group(having("running"), "running", 2.5, 1),
    ],
  };
}

/** Many or long choices are listed down the side. */
const isTurned = ({ choices }) => choices?.join("  ").length > 36;

/** The model along one parameter, over all the trials. */
function sliceFigure(k, { name, segments }) {
  const { params, results } = study.parts.layout;
  const j = params.findIndex((param) => param.name === name),
    param = params[j];
  const indices = new Map(param.choices?.map((label, index) => [label, index]));
  const place = (value) => (param.choices ? indices.get(value) : Number(value));
  const rows = inState("complete").filter((row) => row.params[j] != null);
  const x = param.choices
    ? { ...param, range: [-0.5, indices.size - 0.5], margin: 0.001 }
    : {
        ...param,
        range: spanning([...param.range, ...rows.map((row) => row.params[j])]),
        margin: 0.03,
      };
  // Trials with the same choice are spread out a little.
  const jitter = (row) => (param.choices ? (((row.number * 0.618) % 1) - 0.5) * 0.4 : 0);
  const fits = segments.map((segment) =>
    segment.x.map((value, i) => {
      const [estimate, low, high] = segment.y[i];
      return [
        place(value),
        estimate,
        `At ${paramText(value, param)}: ${text(estimate, 4)} (${text(low, 4)} to ${text(high, 4)})`,
        low,
        high,
      ];
    }),
  );
  // The model learns from where pruned trials would have ended, so those are drawn too.
  const ends = inState("pruned").filter((row) => row.params[j] != null && isNumber(endOf(row, k)));
  const others = nearby(ends.map((row) => endOf(row, k)), resultAxis(k).range);
  const y = { ...resultAxis(k, {}, others), margin: 0.14 };
  const failed = inState("failed").filter((row) => row.params[j] != null);
  const at = (row) => place(row.params[j]) + jitter(row);
  const isLine = (points) => !param.choices && points.length > 1;
  return {
    x,
    y,
    isTurned: isTurned(param),
    layers: [
      fits.filter(isLine).map((band) => ({ band, colour: "band" })),
      levels(results[k], x),
      {
        dots: ends.map((row) => [at(row), endOf(row, k), row.number]),
        colour: "pruned",
        symbol: "diamond",
        hollow: true,
        size: 5,
        opacity: 0.6,
      },
      crosses(failed.map((row) => [at(row), row.values[k] ?? poorEdge(results[k], y), row.number])),
      trialDots(rows, (row) => [at(row), row.values[k]], {
        colour: "pruned",
        size: 5.5,
        opacity: 0.65,
      }),
      fits.map((points) =>
        isLine(points)
          ? { line: points, colour: "complete" }
          : { dots: points, colour: "complete", size: 10, bars: "complete", thickness: 2 },
      ),
    ],
  };
}

/** Each value against what the other trials predict for it. */
function checkFigure(k, { numbers, predicted }) {
  const axis = resultAxis(k);
  const dots = numbers.map((number, j) => [
    study.rows[number]?.values[k],
    predicted[j][0],
    number,
    ...predicted[j].slice(1),
  ]);
  return {
    x: { ...axis, title: "Measured" },
    y: { ...axis, result: null, title: "Predicted from the others" },
    layers: [
      {
        line: [0, 1].map((share) => Array(2).fill(scaled(axis).at(share))),
        colour: "pruned",
        dash: "dot",
        width: 1,
      },
      { dots, colour: "complete", size: 7, opacity: 0.85, bars: dots.length <= 200 && "band" },
    ],
  };
}
