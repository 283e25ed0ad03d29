// Numbers, times and the study's terms, as words.

const STATES = [
  "complete",
  "running",
  "pending",
  "pruned",
  "partly measured",
  "failed",
  "discarded",
  "queued",
];
const isNumber = (value) => typeof value === "number";
/** A cell as a number, or NaN. JSON has no infinity, so that comes as text. */
const numeric = (value) =>
  isNumber(value) ? value : value?.trim() ? Number(value.replace(/^(-?)inf$/, "$1Infinity")) : NaN;

/** So many significant digits, with an exponent only for the very large and the very small. */
function text(value, digits = 5) {
  if (!isNumber(value)) return value ?? "";
  const size = Math.abs(value);
  if (Number.isSafeInteger(value) && size < 1e12) return String(value);
  if (size >= 1e9 || size < 1e-4) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  return size >= 10 ** (digits - 1) ? value.toFixed(0) : String(Number(value.toPrecision(digits)));
}

/** How many digits the values of a range share, and so must be shown before any tells them apart. */
function sharedDigits([low, high] = []) {
  const digits = Math.floor(Math.log10(Math.max(-low, high) / (high - low)));
  return Number.isFinite(digits) ? Math.min(Math.max(digits - 1, 0), 10) : 0;
}

const paramText = (value, { range }) => text(value, 5 + sharedDigits(range));

const count = (number) => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => (share > 0.995 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`);

/** An estimate and its interval, with the digits that the interval's width calls for. */
function interval([estimate, low, high]) {
  if (!isNumber(low) || !isNumber(high) || low === high) return [text(estimate, 4)];
  const decimals = 1 - Math.floor(Math.log10((high - low) / 3));
  const isPlain =
    decimals <= 5 && Math.max(-low, high) < 1e9 && high - low < 10 * Math.abs(estimate);
  const short = (value) =>
    isPlain ? value.toFixed(Math.max(decimals, 0)) : text(value, 4 + sharedDigits([low, high]));
  return [short(estimate), h("small", ` (${short(low)} to ${short(high)})`)];
}

function duration(seconds) {
  if (seconds < 59.5) return `${text(seconds, seconds < 10 ? 2 : 3)} s`;
  const [size, large, parts, small] =
    seconds < 3599.5
      ? [1, "min", 60, "s"]
      : seconds < 172800
        ? [60, "h", 60, "min"]
        : [3600, "d", 24, "h"];
  const total = Math.round(seconds / size);
  return `${Math.floor(total / parts)} ${large} ${total % parts} ${small}`;
}

const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString();
const dates = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });
const moment = (seconds) => dates.format(1000 * seconds);
const costText = (cost) => (study.parts.totals.cost?.isTime ? duration(cost) : text(cost, 4));

const unit = () => study.parts.layout.unit;
const noun = () => unit().toLowerCase();
const idOf = (row) => (row.sheet ? `${row.id} of ${row.sheet}` : row.id);
const nameOf = (row) => `${unit()} ${idOf(row)}`;
const objectives = () => study.parts.layout.results.filter((result) => result.goal);
/** The results, each with its place among them. */
const shownResults = () => study.parts.layout.results.map((result, k) => ({ ...result, k }));
const inState = (...states) => study.rows.filter((row) => states.includes(row.state));
const lastReport = (row, k) => row.curve?.values[k]?.at(-1);
const hasOnlyLimits = () => !objectives().length;
const bestNumbers = () =>
  memo("best", [study.parts.standing], () => new Set(study.parts.standing.best));

/** The trial that gave this one's setting a second chance, if any has. */
const continuation = (row) =>
  memo("continuations", [study.rows], () => {
    const later = study.rows.filter((each) => each.continues != null);
    return new Map(later.map((each) => [each.continues, each]));
  }).get(row.number);

/** What the model expects of the recommended trials and of the front, by trial number. */
const predictions = () =>
  memo(
    "predictions",
    [study.parts.model],
    () => new Map(study.parts.model?.predictions?.map((each) => [each.number, each])),
  );

function limitText({ min, max }) {
  if (min != null && max != null) return `${text(min)} to ${text(max)}`;
  return min != null ? `≥ ${text(min)}` : max != null ? `≤ ${text(max)}` : "";
}

function goalText(result) {
  const { goal, name, target } = result;
  const aim = !goal
    ? name
    : target != null
      ? `${name} closest to ${text(target)}`
      : `${goal} ${name}`;
  const weight = result.weight && `weight ${text(result.weight)}`;
  return [aim, limitText(result), weight].filter(Boolean).join(goal ? ", " : " ");
}

/** Whether a trial's result is known to miss a limit. A bound may leave that open. */
function misses(row, k) {
  const { min, max } = study.parts.layout.results[k];
  const value = numeric(row.values[k]);
  const bound = row.bounds?.[k];
  if (isImpossible(row, k)) return false;
  return (
    (bound !== ">" && value < (min ?? -Infinity)) || (bound !== "<" && value > (max ?? Infinity))
  );
}

const isImpossible = (row, k) => row.impossible?.includes(study.parts.layout.results[k]?.name);

/** A result as text, with its sign if it is a bound. */
const resultText = (
  row,
  k,
  digits = 5 + sharedDigits(study.parts.figures[`progress ${k}`]?.y.range),
) => (row.bounds?.[k] ?? "") + text(row.values[k], digits);

/** A measured value, marked if it is impossible or misses a limit. */
function measured(row, k, digits) {
  if (row.values[k] == null) return null;
  const error = row.errors?.[k];
  const shown = [resultText(row, k, digits), error ? h("small", ` ± ${text(error, 2)}`) : null];
  if (isImpossible(row, k))
    return [h("s", { title: "It lies far outside the range" }, shown), h("small", " impossible")];
  const title = `The limit is ${limitText(study.parts.layout.results[k])}`;
  return misses(row, k) ? h("span.miss", { title }, shown) : shown;
}

/** Why a complete trial does not count as feasible. */
function infeasibility(row) {
  const { results } = study.parts.layout;
  const any = (test) => results.some(test);
  if (any((_, k) => misses(row, k))) return "infeasible";
  if (row.impossible) return "impossible result";
  if (any((each, k) => limitText(each) && !each.optional && row.values[k] == null))
    return "limit not measured";
  const isOpen = ({ min, max }, k) => ({ ">": max, "<": min })[row.bounds?.[k]] != null;
  const fallsShort = ({ min, max }, k) =>
    row.values[k] != null && (row.values[k] < min || row.values[k] > max);
  return any(isOpen) || any(fallsShort) ? "limit not proven" : "infeasible";
}

const dot = (state) => h("span.dot", { "data-state": state });

/** A trial's state, and how it stands. */
function marks(row) {
  return [
    h("span.state", dot(row.state), row.state),
    bestNumbers().has(row.number) &&
      !hasOnlyLimits() &&
      h("span.badge.best", objectives().length > 1 ? "front" : "best"),
    predictions().get(row.number)?.isRecommended && h("span.badge.pick", "recommended"),
    row.attrs?.some(([name]) => name === "doubted") && h("span.badge", "doubted"),
    row.below && h("span.badge", "below the top fidelity"),
    row.infeasible && h("span.badge", infeasibility(row)),
  ];
}

/** Where a pruned or running trial would end, for each objective: as its pruner saw it, or by now. */
function predictedEnd(row) {
  if (row.state !== "pruned" && row.state !== "running") return null;
  const ends = study.parts.model?.ends,
    latest = ends?.trials[row.number];
  const values = row.end ?? latest?.values;
  return values ? { values, step: latest?.step ?? ends?.lastStep } : null;
}
