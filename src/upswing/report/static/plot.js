// Puts a chart on the screen with Plotly once it is near, and keeps its zoom through updates.
//
// What a chart shows is decided in Python, where `visualization/chart.py` describes it. Here is only
// the reader's view of it: its scales, its zoom, and the dots that fit.

const MOST_DOTS = 600;
const plotly = Vue.shallowRef(null);
const plots = new Map();
/** The trial that the pointer is on, and where that is. */
const pointer = Vue.reactive({ trial: null, x: 0, y: 0 });

const darkness = matchMedia("(prefers-color-scheme: dark)");
const isDark = Vue.ref(darkness.matches);
darkness.addEventListener("change", () => (isDark.value = darkness.matches));

/** The reader's choices for one plot, which outlast its element. */
function plotState(key) {
  if (!plots.has(key)) plots.set(key, Vue.shallowReactive({ zoom: {} }));
  return plots.get(key);
}

const plot = (id, label, chart, options) => Vue.h(Plot, { key: id, id, label, chart, ...options });

/** A hidden page never paints, so this does not wait long. */
const painted = () =>
  new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(resolve));
    setTimeout(resolve, 300);
  });

let loading = null;

/** Plotly takes up to a second to start, so it waits for the first plot, and the rest is shown first. */
async function loadPlotly() {
  const script = document.createElement("script");
  const packed = document.getElementById("plotly").textContent;
  if (packed) script.text = (await Promise.all([unpacked(packed), painted()]))[0];
  else script.src = link.plotly;
  await new Promise((loaded) => {
    document.head.append(Object.assign(script, { onload: loaded }));
    if (packed) loaded();
  });
  plotly.value = window.Plotly;
}

/** New plots are drawn in turn, with a pause after each for it to be painted. */
let turns = Promise.resolve();

const Plot = {
  props: ["id", "label", "chart", "height", "isTurned"],
  setup(props) {
    const state = plotState(props.id);
    const element = Vue.ref();
    loading ??= loadPlotly();
    const own = Vue.reactive({ isNear: false, hasTurn: false, isHeld: false, width: 0, height: 0 });
    const observers = [
      new IntersectionObserver((entries) => (own.isNear = entries.at(-1).isIntersecting), {
        rootMargin: "200px",
      }),
      new ResizeObserver(([{ contentRect }]) => {
        Object.assign(own, { width: contentRect.width, height: contentRect.height });
      }),
    ];
    Vue.onMounted(() => observers.forEach((each) => each.observe(element.value)));
    Vue.onBeforeUnmount(() => {
      observers.forEach((each) => each.disconnect());
      plotly.value?.purge(element.value);
    });
    const figure = Vue.computed(() => inPlotlysTerms(props, state, own));
    let drawn = null;
    Vue.watchPostEffect(() => {
      if (!plotly.value || !own.isNear || own.isHeld || !own.width) return;
      if (!own.hasTurn) {
        turns = turns.then(() => (own.hasTurn = true)).then(painted);
      } else if (drawn !== figure.value) {
        const options = { displayModeBar: false, showTips: false, doubleClick: false };
        plotly.value.react(element.value, figure.value.data, figure.value.layout, options);
        if (!drawn) wire(element.value, state);
        drawn = figure.value;
        state.hasOffScale = drawn.data.some((trace) => trace.hasOffScale);
      }
    });
    const onMousedownCapture = () => {
      own.isHeld = true;
      addEventListener("mouseup", () => setTimeout(choose(own, { isHeld: false })), { once: true });
    };
    return () =>
      h(
        ".frame",
        {
          class: props.height > 300 && "tall",
          style: props.height ? `flex-basis: ${props.height}px` : null,
        },
        Vue.h("div", {
          ref: element,
          class: "plot",
          "data-plot": props.id,
          role: "img",
          "aria-label": props.label,
          onMousedownCapture,
          // Plotly would take a swipe for a zoom. It still gets a tap, as the click that follows.
          onTouchstartCapturePassive: (event) => event.stopPropagation(),
        }),
        Object.keys(state.zoom).length > 0 &&
          h("button.toggle.reset", { onClick: choose(state, { zoom: {} }) }, "Reset zoom"),
      );
  },
};

function wire(element, state) {
  const trialAt = ([point]) => study.rows[point.customdata ?? point.data.meta?.trial]?.number;
  const pointAt = (trial, { clientX = 0, clientY = 0 } = {}) => {
    element.classList.toggle("pointing", trial != null);
    Object.assign(pointer, { trial, x: clientX, y: clientY });
  };
  element.on("plotly_hover", ({ points, event }) => pointAt(trialAt(points), event));
  element.on("plotly_unhover", () => pointAt(null));
  element.on("plotly_click", ({ points }) => trialAt(points) != null && openTrial(trialAt(points)));
  element.on("plotly_doubleclick", choose(state, { zoom: {} }));
  element.on("plotly_relayout", (changes) => {
    for (const name of ["x", "y"]) {
      const { range, type } = element.layout[`${name}axis`];
      if (Object.keys(changes).some((change) => change.startsWith(`${name}axis.range`))) {
        const ends = range.map((end) => (type === "log" ? 10 ** end : end));
        state.zoom = { ...state.zoom, [name]: ends };
      }
    }
  });
}

/** The meaning of each mark in some charts, which are shown under these keys. */
function legend(keys, charts) {
  const entries = charts.flatMap((chart) => chart.legend);
  if (keys.some((key) => plotState(key).hasOffScale))
    entries.push(["arrow", "var(--pruned)", "off the scale"]);
  const distinct = new Map(entries.map((entry) => [entry[2], entry]));
  return h(
    ".legend",
    [...distinct.values()].map(([sign, color, label]) =>
      h("span", h("i", { class: sign, style: { color } }), label),
    ),
  );
}

/** The buttons that change a chart's scales, where that would make a difference. */
function scaleTools(key, { x, y }) {
  const state = plotState(key);
  const axes = [x, y].filter(({ all }) => all);
  const isLog = state.log ?? axes.some(({ log }) => log);
  const hasWild = axes.some(({ all, range }) => all.some((end, j) => end !== range[j]));
  return [
    hasWild && toggle("Outliers", state.all, choose(state, { all: !state.all, zoom: {} })),
    axes.some(({ log }) => log != null) &&
      toggle("Log", isLog, choose(state, { log: !isLog, zoom: {} })),
  ];
}

/** A card with a chart, its legend, and its buttons before any other tools. */
const chartCard = (key, heading, label, chart, tools) =>
  card(
    key,
    heading,
    [scaleTools(key, chart), tools],
    plot(key, label, chart),
    legend([key], [chart]),
  );

const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
/** Plotly reads tags in its labels. */
const escaped = (words) =>
  words.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (name) => (name.length > 40 ? `${name.slice(0, 39)}…` : name);

/** An axis as the reader has chosen it: with a margin or zoomed, and perhaps with its wild values. */
function scaled(axis, choices, zoom) {
  const log = axis.all ? axis.log != null && (choices.log ?? axis.log) : axis.log;
  const isWidened = choices.all && axis.all;
  const [to, from] = log ? [Math.log10, (at) => 10 ** at] : [Number, Number];
  const [low, high] = (zoom ?? (isWidened || axis.range)).map(to);
  const share = axis.margin ?? 0.025;
  const margin = zoom ? 0 : high > low ? (high - low) * share : Math.abs(low) / 10 || 1;
  const ends = [low - margin, high + margin];
  return {
    ...axis,
    log,
    ends,
    ticks: axis.choices || (log && !zoom && !isWidened) ? axis.ticks : null,
    isZoomed: Boolean(zoom),
    /** Where a value lies, from 0 to 1 if it is in view. */
    share: (value) => ((log && value <= 0 ? -Infinity : to(value)) - ends[0]) / (ends[1] - ends[0]),
    at: (share) => from(ends[0] + share * (ends[1] - ends[0])),
  };
}

function axisOptions({ ends, log, ticks, whole, title, isZoomed, choices }, room) {
  const stride = Math.ceil((ticks?.length * (isZoomed ? 0 : 16)) / room) || 1;
  const shown = ticks?.filter((_, k) => k % stride === 0);
  return {
    range: [...ends],
    type: log ? "log" : "linear",
    title: title && { text: escaped(shortened(title)), standoff: 6, font: { size: 12 } },
    ...(shown
      ? { tickvals: shown.map(([at]) => at), ticktext: shown.map(([, label]) => escaped(label)) }
      : { nticks: Math.round(room / 70) + 2 }),
    ...(whole && !log && ends[1] - ends[0] < 12 && { dtick: Math.ceil((ends[1] - ends[0]) / 7) }),
    exponentformat: "e",
    minexponent: 6,
    minorloglabels: "complete",
    automargin: true,
    zeroline: false,
    gridcolor: colour("grid"),
    showgrid: !choices,
    ticklabelstandoff: 4,
  };
}

function inPlotlysTerms({ chart, isTurned }, state, { width, height }) {
  void isDark.value; // The colours of the grid and the text follow it.
  const [across, up] = isTurned ? ["y", "x"] : ["x", "y"];
  const axes = {
    [across]: scaled(chart[across], state, state.zoom.x),
    [up]: scaled(chart[up], state, state.zoom.y),
  };
  const level = (axis, other) => (line) => ({
    type: "line",
    opacity: 1,
    [`${other}ref`]: "paper",
    ...{ [`${other}0`]: 0, [`${other}1`]: 1, [`${axis}0`]: line[0], [`${axis}1`]: line[0] },
    line: { color: line[2], dash: "dash", width: 1.25 },
  });
  const layout = {
    width,
    height,
    xaxis: axisOptions(axes[across], (isTurned ? 0.3 : 0.8) * width),
    yaxis: axisOptions(axes[up], 1.3 * height),
    shapes: [
      ...(chart[across].levels ?? []).map(level("x", "y")),
      ...(chart[up].levels ?? []).map(level("y", "x")),
    ],
    // Plotly draws everything twice if it has to widen a margin.
    margin: { l: chart[up].title ? 60 : 44, r: 10, t: 6, b: chart[across].title ? 46 : 24 },
    showlegend: false,
    hovermode: "closest",
    hoverdistance: 16,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    separators: ".",
    font: {
      family: getComputedStyle(document.body).fontFamily,
      size: 11.5,
      color: colour("muted"),
    },
  };
  const data = Object.values(chart.traces).map((trace) => inView(trace, axes, width, height));
  return { layout, data: isTurned ? data.map(turned) : data };
}

function turned({ x, y, error_y, marker, ...rest }) {
  const turn = (symbol) => symbol.replace("-down", "-left").replace("-up", "-right");
  const symbol = marker?.symbol.map(turn);
  return {
    ...rest,
    x: y,
    y: x,
    error_x: error_y,
    ...(marker && { marker: { ...marker, symbol } }),
  };
}

/** A trace as it fits the axes. The page names a trial under the pointer itself. */
function inView({ ...trace }, { x, y }, width, height) {
  if (trace.z) return structuredClone(trace);
  if (trace.customdata || trace.meta?.trial != null)
    trace.hoverinfo = study.rows.length ? "none" : "x+y";
  // Far outside the view, a browser may drop a whole line.
  const within = (value) =>
    Math.abs(y.share(value)) < 20 ? value : y.at(20 * Math.sign(y.share(value)));
  if (!trace.marker) {
    const ys = trace.y.map(numeric).map((value) => (Number.isNaN(value) ? null : within(value)));
    return { ...trace, y: ys };
  }
  const dots = visible(trace, x, y, width, height);
  const of = (values) => dots.map(({ k }) => (Array.isArray(values) ? values[k] : values));
  const reach = (lengths, sign) =>
    dots.map((dot) => Math.abs(within(dot.y + sign * (dot.edge ? 0 : lengths[dot.k])) - dot.y));
  const { marker, error_y: bars } = trace;
  return {
    ...trace,
    x: dots.map((dot) => dot.x),
    y: dots.map((dot) => dot.y),
    customdata: trace.customdata && of(trace.customdata),
    selectedpoints: trace.selectedpoints && dots.flatMap((dot, j) => (dot.isBest ? [j] : [])),
    hasOffScale: dots.some((dot) => dot.edge),
    marker: {
      ...structuredClone(marker),
      size: marker.size * (trace.x.length > MOST_DOTS / 2 ? 0.6 : 1),
      symbol: of(marker.symbol).map((own, j) => (dots[j].edge ? `arrow-${dots[j].edge}` : own)),
    },
    error_y: bars && {
      ...bars,
      array: reach(bars.array, 1),
      arrayminus: reach(bars.arrayminus, -1),
    },
  };
}

/** The dots to draw. Those off the scale wait at its edge, and of many that overlap, one stands for all. */
function visible(trace, x, y, width, height) {
  const isInside = (share) => share >= 0 && share <= 1;
  const best = new Set(trace.selectedpoints);
  const unmeasured = trace.meta?.edge == null ? NaN : y.at(trace.meta.edge ? 0.97 : 0.03);
  const dots = trace.x.flatMap((across, k) => {
    const dot = { k, x: across ?? NaN, y: trace.y[k] ?? unmeasured, isBest: best.has(k) };
    const [u, v] = [x.share(dot.x), y.share(dot.y)];
    if (isInside(u) && isInside(v)) return [dot];
    if (Number.isNaN(u) || Number.isNaN(v) || x.isZoomed || y.isZoomed) return [];
    const edge = isInside(v) ? (u < 0 ? "left" : "right") : v < 0 ? "down" : "up";
    const pinned = (axis, share, value) =>
      isInside(share) ? value : axis.at(share < 0 ? 0.01 : 0.99);
    return [{ ...dot, x: pinned(x, u, dot.x), y: pinned(y, v, dot.y), edge }];
  });
  dots.sort((a, b) => a.isBest - b.isBest);
  if (dots.length <= MOST_DOTS) return dots;
  const cell = (dot) =>
    `${Math.round((x.share(dot.x) * width) / 9)} ${Math.round((y.share(dot.y) * height) / 9)}`;
  const spaced = new Map(dots.map((dot) => [cell(dot), dot]));
  return [...spaced.values()].sort((a, b) => a.isBest - b.isBest);
}
