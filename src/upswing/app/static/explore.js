// What if: a profiler with a slider for each setting, and a contour of any two.

/** `expected` is the server's answer at the setting. `moving` is the slider in the user's hand. */
const explore = Vue.shallowReactive({
  expected: null,
  sliders: [],
  moving: null,
  held: [],
  pair: {},
  contour: null,
  added: null,
  error: null,
});

const place = () => ({ study: opened, at: explore.expected?.at ?? {}, held: explore.held });

/** While a slider moves, the others give way from where they stood when it was taken up. */
const moveTo = latestOnly((moving) =>
  attempt(explore, async () => {
    const move = { [moving.name]: moving.value };
    explore.expected = await api("POST", "/profile", { ...place(), at: moving.from, move });
    if (explore.moving === moving) {
      if (moving.isReleased) explore.moving = null;
      drawCurves();
    }
  }),
);

function slide(name, value, isReleased) {
  const from = explore.moving?.name === name ? explore.moving.from : explore.expected.at;
  moveTo((explore.moving = { name, value, from, isReleased }));
}

const drawCurves = latestOnly(() =>
  attempt(explore, async () => {
    if (explore.moving) await pause(300); // The results themselves come first.
    explore.sliders = (await api("POST", "/profile", { ...place(), sliders: true })).sliders;
    if (!explore.moving) drawContour();
  }),
);

const drawContour = latestOnly(async () => {
  await pause(250); // It must not hold up the next move.
  if (explore.sliders.length < 2 || explore.moving) return;
  await attempt(explore, async () => {
    explore.contour = await api("POST", "/contour", { ...place(), ...contourChoices() });
  });
});

/** Asks anew at this setting or, if it no longer fits the study, at the recommended one. */
async function refreshProfile(at = place().at) {
  const ask = (setting) => api("POST", "/profile", { ...place(), at: setting });
  await attempt(explore, async () => (explore.expected = await ask(at).catch(() => ask({}))));
  if (!explore.error) drawCurves();
}

const modelledResults = () => shownResults().filter(({ k }) => explore.expected.values[k]);

/** At first, the first result over the two settings that matter most to it. */
function contourChoices() {
  const names = explore.sliders.map(({ name }) => name);
  const results = modelledResults();
  const result = results.find(({ name }) => name === explore.pair.result) ?? results[0];
  const ranked = study.parts.model?.results?.[result.k]?.params.map(({ name }) => name) ?? [];
  const first = (wanted, taken) =>
    [wanted, ...ranked, ...names].find((name) => names.includes(name) && name !== taken);
  const x = first(explore.pair.x);
  return { result: result.name, x, y: first(explore.pair.y, x) };
}

/** A function from a result's value to its share of the way up its scale. */
function resultScale(k) {
  const estimates = explore.sliders.flatMap(({ curves, allowed }) =>
    (curves[k] ?? []).flatMap(([estimate], j) =>
      allowed[j] && isNumber(estimate) ? [estimate] : [],
    ),
  );
  const values = [...study.parts.figures[`progress ${k}`].y.range, ...estimates];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = 0.15 * (high - low) || 1;
  return (value) =>
    (100 * (Math.min(Math.max(numeric(value), low - margin), high + margin) - low + margin)) /
    (high - low + 2 * margin);
}

const levelsOf = (k) => study.parts.figures[`progress ${k}`].y.levels;

function Expected() {
  const { values, chance, isStopped } = explore.expected;
  const gauge = (result) => {
    const [estimate, low, high] = values[result.k];
    const at = resultScale(result.k);
    const misses = estimate < (result.min ?? -Infinity) || estimate > (result.max ?? Infinity);
    return h(
      ".gauge",
      { key: result.name, "data-result": result.name },
      h("small", goalText(result)),
      h("output", { class: misses && "miss" }, interval(values[result.k])),
      h(
        ".track",
        h("i.span", { style: { left: `${at(low)}%`, right: `${100 - at(high)}%` } }),
        levelsOf(result.k).map(([level, , color]) =>
          h("i.level", { style: { left: `${at(level)}%`, color } }),
        ),
        h("i.estimate", { style: { left: `${at(estimate)}%` } }),
      ),
    );
  };
  return h(
    ".card.gauges",
    { id: "expected" },
    modelledResults().map(gauge),
    chance != null &&
      h(
        ".gauge",
        h("small", "chance of meeting every limit"),
        h("output", { class: chance < 0.5 && "miss" }, percent(chance)),
      ),
    isStopped &&
      h(
        "p.caution",
        { role: "status" },
        "The rules, or the settings that you hold, allow no more than this.",
      ),
  );
}

/** A slider's own scale: choices go by their places, and a wide range by its logarithm. */
function sliderScale({ low, high, step, log, values }) {
  if (low == null)
    return {
      min: 0,
      max: values.length - 1,
      step: 1,
      to: (value) => values.indexOf(value),
      from: (at) => values[at],
    };
  if (!log)
    return {
      min: low,
      max: high,
      step: step ?? 10 ** Math.floor(Math.log10((high - low) / 100)),
      to: Number,
      from: Number,
    };
  const share = (value) => (200 * Math.log(value / low)) / Math.log(high / low);
  const value = (at) => low * (high / low) ** (at / 200);
  return {
    min: 0,
    max: 200,
    step: 1,
    to: share,
    from: (at) => (step ? Math.round(value(at)) : Number(value(at).toPrecision(3))),
  };
}

/** One result along one slider: its estimate and interval, with gaps where the rules forbid. */
function Curve({ slider, k }) {
  const scale = sliderScale(slider);
  const up = resultScale(k);
  const pieces = [[]];
  slider.values.forEach((value, j) => {
    const x = (100 * (scale.to(value) - scale.min)) / (scale.max - scale.min);
    if (slider.allowed[j]) pieces.at(-1).push([x, ...slider.curves[k][j].map((y) => 100 - up(y))]);
    if (!slider.allowed[j] || slider.low == null) pieces.push([]);
  });
  const piece = (points) => {
    const wide =
      points.length === 1 ? [-2, 2].map((by) => points[0].with(0, points[0][0] + by)) : points;
    const path = (part) => wide.map((point) => `${point[0]},${point[part]}`);
    return [
      Vue.h("polygon", { class: "band", points: [...path(2), ...path(3).reverse()].join(" ") }),
      Vue.h("polyline", { points: path(1).join(" ") }),
    ];
  };
  const level = ([at, , stroke]) =>
    Vue.h("path", { class: "level", d: `M0 ${100 - up(at)}H100`, stroke });
  return Vue.h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    [pieces.map(piece), levelsOf(k).map(level)],
  );
}

function sliderCard(slider) {
  const { name } = slider;
  const scale = sliderScale(slider);
  const { at, values } = explore.expected;
  const value = at[name];
  if (value == null) return null;
  const left = `${(100 * (scale.to(value) - scale.min)) / (scale.max - scale.min)}%`;
  const curve = (result) =>
    slider.curves[result.k] &&
    h(
      ".curve",
      { key: result.name },
      Vue.h(Curve, { slider, k: result.k }),
      h("small", result.name),
      h("i", { style: { left, bottom: `${resultScale(result.k)(values[result.k][0])}%` } }),
    );
  const isHeld = explore.held.includes(name);
  const hold = () => {
    explore.held = isHeld ? explore.held.filter((each) => each !== name) : [...explore.held, name];
    drawCurves();
  };
  const typed = ({ target }) =>
    isNumber(typedNumber(target.value)) && slide(name, typedNumber(target.value), true);
  const label = { "aria-label": `The value of ${name}` };
  const isRuled =
    slider.low != null && study.parts.layout.rules.some((rule) => rule.includes(name));
  return card(
    `slider ${name}`,
    name,
    isRuled &&
      h(
        "button.toggle",
        {
          "aria-pressed": isHeld,
          "aria-label": `Hold ${name}`,
          title: "Keep it as it is while others move",
          onClick: hold,
        },
        "Hold",
      ),
    modelledResults().map(curve),
    h("input", {
      type: "range",
      "aria-label": name,
      "aria-valuetext": text(value),
      min: scale.min,
      max: scale.max,
      step: scale.step,
      value: scale.to(explore.moving?.name === name ? explore.moving.value : value),
      onInput: ({ target }) => slide(name, scale.from(target.value), false),
      onChange: ({ target }) => slide(name, scale.from(target.value), true),
    }),
    slider.low == null
      ? menu(value, plainOptions(slider.values), (choice) => slide(name, choice, true), label)
      : h(
          ".ends",
          h("small", text(slider.low)),
          Vue.h(Box, {
            text: paramText(value, { range: [slider.low, slider.high] }),
            take: () => {},
            onChange: typed,
            ...label,
          }),
          h("small", text(slider.high)),
        ),
  );
}

function ContourSection() {
  if (explore.sliders.length < 2) return null;
  const choices = contourChoices();
  const names = explore.sliders.map(({ name }) => name);
  const chooser = (label, key, options) => {
    const take = (chosen) => {
      explore.pair = { ...choices, [key]: chosen };
      plotState("contour").zoom = {};
      drawContour();
    };
    return field(label, menu(choices[key], plainOptions(options), take));
  };
  const { contour } = explore;
  return section(
    "contour",
    "Two settings at once",
    null,
    h(
      ".card",
      h(
        ".fields",
        chooser(
          "Result",
          "result",
          modelledResults().map(({ name }) => name),
        ),
        chooser("Across", "x", names),
        chooser(
          "Up",
          "y",
          names.filter((name) => name !== choices.x),
        ),
      ),
      contour
        ? plot("contour", `${choices.result} over ${choices.x} and ${choices.y}`, contour, {
            height: 440,
          })
        : h(".frame"),
      h(
        "p.note",
        "Darker is better, and the other settings are as on the sliders. ",
        contour?.traces.limits &&
          "All limits are expected to be met in the clear part, and not in the grey. ",
        study.parts.layout.rules.length > 0 && "The rules forbid what is blank. ",
        `The dots are the ${noun()}s, whatever their other settings.`,
      ),
    ),
  );
}

function Profiler() {
  const { at } = explore.expected;
  const add = async () => {
    const cells = Object.fromEntries(
      Object.entries(at).map(([name, value]) => [
        name,
        isNumber(value) ? Number(value.toPrecision(8)) : value,
      ]),
    );
    if (await save("the new row", [{ cells }])) explore.added = JSON.stringify(at);
  };
  const isAdded = explore.added === JSON.stringify(at);
  return section(
    "profiler",
    "What if…",
    [
      button("Back to the recommendation", () => refreshProfile({})),
      isCampaign &&
        button(isAdded ? "Added to the table" : "Add as an experiment", add, { disabled: isAdded }),
    ],
    Vue.h(Expected),
    caution(),
    h(".sliders", explore.sliders.map(sliderCard)),
  );
}

const Explore = {
  setup() {
    const hasModel = () => Boolean(study.parts.model?.results);
    Vue.watch(
      () => study.parts.model,
      () => hasModel() && refreshProfile(),
      { immediate: true },
    );
    return () =>
      hasModel() && explore.expected?.values.length === study.parts.layout.results.length
        ? [errorNotice(explore), Vue.h(Profiler), Vue.h(ContourSection)]
        : (errorNotice(explore) ??
          h(
            "p.note",
            study.parts.model && !hasModel()
              ? "A model needs three experiments whose results differ."
              : "Fitting the model…",
          ));
  },
};
