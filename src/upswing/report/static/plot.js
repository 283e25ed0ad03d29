// Draws a figure with Plotly once it is near the screen, and keeps its zoom through updates.
//
// A figure is {x, y, layers, isTurned}. An axis is {range, log, ticks, whole, title}, in the data's units.
// An axis that shows a measured result has its index as `result`.
// A layer is {dots}, {line} or {band}, each a list of points [x, y, trial number or text, low, high].

const MOST_DOTS = 600;
const plots = new Map();
let plotly = null;

const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const plot = plots.get(target.dataset.plot);
      if (plot?.element === target) plot.isNear = isIntersecting;
    }
    drawInTurn();
  },
  { rootMargin: "200px" },
);
const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) draw(plots.get(target.dataset.plot));
});
const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.addEventListener("change", () => plots.forEach(draw));

/** The reader's choices for one plot, which outlast its element. */
function plotState(key) {
  if (!plots.has(key)) plots.set(key, { zoom: {} });
  return plots.get(key);
}

function plot(key, label, figure, height) {
  const state = plotState(key);
  const patched = (element) => {
    if (state.element !== element) adopt(state, element);
    draw(Object.assign(state, { figure }));
  };
  const isZoomed = Object.keys(state.zoom).length > 0;
  return h(
    ".frame",
    { key, class: height > 300 && "tall", style: height ? `flex-basis: ${height}px` : null },
    h(".plot", { "data-plot": key, role: "img", "aria-label": label, unmanaged: true, patched }),
    isZoomed && h("button.toggle.reset", { onclick: choose(state, { zoom: {} }) }, "Reset zoom"),
  );
}

function adopt(state, element) {
  if (state.element) {
    for (const observer of [nearScreen, resized]) observer.unobserve(state.element);
    plotly?.purge(state.element);
  }
  Object.assign(state, { element, inputs: null, drawn: null, isNear: false, isWired: false });
  for (const observer of [nearScreen, resized]) observer.observe(element);
  // Plotly would take a swipe for a zoom. It still gets a tap, as the click that follows it.
  element.addEventListener("touchstart", (event) => event.stopPropagation(), {
    capture: true,
    passive: true,
  });
  element.addEventListener(
    "mousedown",
    () => {
      state.isHeld = true;
      addEventListener("mouseup", () => setTimeout(choose(state, { isHeld: false })), {
        once: true,
      });
    },
    true,
  );
}

/** Draws what has come near the screen, with a pause after each plot for it to be painted. */
async function drawInTurn() {
  for (const state of [...plots.values()].filter(({ isNear }) => isNear && plotly)) {
    draw(state);
    await painted();
  }
}

/** A hidden page never paints, so this does not wait long. */
const painted = () =>
  new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(resolve));
    setTimeout(resolve, 300);
  });

function draw(state) {
  const { element } = state;
  if (!plotly || !state.isNear || state.isHeld || !element.clientWidth) return;
  const size = { width: element.clientWidth, height: element.clientHeight };
  const inputs = JSON.stringify([
    study.feed,
    study.version,
    size,
    darkness.matches,
    state.zoom,
    state.log,
    state.all,
    view,
  ]);
  if (inputs === state.inputs) return;
  const figure = inPlotlysTerms(state.figure(), state.zoom, size);
  const drawn = JSON.stringify(figure);
  if (drawn !== state.drawn) {
    plotly.react(element, figure.data, figure.layout, {
      displayModeBar: false,
      showTips: false,
      doubleClick: false,
      showAxisRangeEntryBoxes: false,
    });
  }
  if (!state.isWired) wire(state);
  const hasOffScale = figure.data.some(({ marker }) => Array.isArray(marker?.symbol));
  if (hasOffScale !== Boolean(state.hasOffScale)) queueMicrotask(show);
  Object.assign(state, { inputs, drawn, hasOffScale, isWired: true });
}

function wire(state) {
  const { element } = state;
  element.on("plotly_hover", ({ points, event }) =>
    showTooltip(element, points[0].customdata, event),
  );
  element.on("plotly_unhover", () => showTooltip(element, null));
  element.on("plotly_click", ({ points }) => {
    if (isNumber(points[0].customdata)) openTrial(points[0].customdata);
  });
  element.on("plotly_doubleclick", choose(state, { zoom: {} }));
  element.on("plotly_relayout", (changes) => {
    for (const name of ["x", "y"]) {
      const { range, type } = element.layout[`${name}axis`];
      if (Object.keys(changes).some((change) => change.startsWith(`${name}axis.range`))) {
        state.zoom = {
          ...state.zoom,
          [name]: range.map((end) => (type === "log" ? 10 ** end : end)),
        };
      }
    }
    show();
  });
}

function showTooltip(element, subject, event) {
  const tooltip = document.getElementById("tooltip");
  const row = isNumber(subject) && study.rows[subject];
  element.classList.toggle("pointing", Boolean(row));
  tooltip.hidden = subject == null || Boolean(study.rows[view.trial]);
  if (tooltip.hidden) return;
  patch(tooltip, row ? glance(row) : [subject]);
  const beside = (at, size, room) =>
    Math.max(8, at + 14 + size < room - 8 ? at + 14 : at - 14 - size);
  tooltip.style.left = `${beside(event.clientX, tooltip.offsetWidth, innerWidth)}px`;
  tooltip.style.top = `${beside(event.clientY, tooltip.offsetHeight, innerHeight)}px`;
}

const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
/** Plotly reads tags in its labels. */
const escaped = (words) =>
  words.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** An axis as it is shown: with a margin, or zoomed. */
function scaled(axis, zoom) {
  const [to, from] = axis.log ? [Math.log10, (at) => 10 ** at] : [Number, Number];
  const [low, high] = (zoom ?? axis.range).map(to);
  const margin = zoom ? 0 : (high - low) * (axis.margin ?? 0.05) || Math.abs(low) / 10 || 1;
  const ends = [low - margin, high + margin];
  return {
    ...axis,
    ends,
    isZoomed: Boolean(zoom),
    /** Where a value lies, from 0 to 1 if it is in view. */
    share: (value) =>
      ((axis.log && value <= 0 ? -Infinity : to(value)) - ends[0]) / (ends[1] - ends[0]),
    at: (share) => from(ends[0] + share * (ends[1] - ends[0])),
  };
}

function inPlotlysTerms(figure, zoom, size) {
  const [across, up] = figure.isTurned ? ["y", "x"] : ["x", "y"];
  const { x, y } = { [across]: scaled(figure[across], zoom.x), [up]: scaled(figure[up], zoom.y) };
  const axis = ({ ends, log, ticks, whole, title, isZoomed, choices }, room) => {
    const stride = Math.ceil((ticks?.length * (isZoomed ? 0 : 16)) / room) || 1;
    const shown = (choices || (log && !isZoomed)) && ticks?.filter((_, k) => k % stride === 0);
    return {
      range: ends,
      type: log ? "log" : "linear",
      title: title && { text: title, standoff: 6, font: { size: 12 } },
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
  };
  const layout = {
    ...size,
    xaxis: axis({ x, y }[across], (figure.isTurned ? 0.3 : 0.8) * size.width),
    yaxis: axis({ x, y }[up], 1.3 * size.height),
    // Plotly draws everything twice if it has to widen a margin.
    margin: { l: figure.y.title ? 60 : 44, r: 10, t: 6, b: figure.x.title ? 46 : 24 },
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
  const data = figure.layers
    .flat()
    .filter(Boolean)
    .map((layer) => trace(layer, x, y, size, figure.isTurned));
  return { layout, data: figure.isTurned ? data.map(turned) : data };
}

function turned({ x, y, error_y, marker, ...rest }) {
  const turn = (symbol) => symbol.replace("-down", "-left").replace("-up", "-right");
  const symbol = marker && (Array.isArray(marker.symbol) ? marker.symbol.map(turn) : marker.symbol);
  return { ...rest, x: y, y: x, error_x: error_y, marker: marker && { ...marker, symbol } };
}

/** What stands beside a trial's dot: an arrow for each bound, or "!" for an impossible result. */
function flag(row, x, y, isTurned) {
  if (!row) return "";
  if (isImpossible(row, x.result) || isImpossible(row, y.result)) return "!";
  const [across, up] = (isTurned ? [y, x] : [x, y]).map(({ result }) => row.bounds?.[result]);
  return ({ ">": "→", "<": "←" }[across] ?? "") + ({ ">": "↑", "<": "↓" }[up] ?? "");
}

function trace(layer, x, y, size, isTurned) {
  const color = colour(layer.colour);
  // Far outside the view, a browser may drop a whole line.
  const within = (value) =>
    Math.abs(y.share(value)) < 20 ? value : y.at(20 * Math.sign(y.share(value)));
  if (layer.band) {
    const outline = [
      ...layer.band.map((p) => [p[0], p[3]]),
      ...layer.band.toReversed().map((p) => [p[0], p[4]]),
    ];
    const ys = outline.map(([, value]) => within(numeric(value)));
    return {
      x: outline.map((p) => p[0]),
      y: ys,
      fill: "toself",
      fillcolor: color,
      mode: "none",
      hoverinfo: "skip",
    };
  }
  const points = layer.dots ? visible(layer.dots, x, y, size) : layer.line;
  const common = {
    x: points.map((p) => p[0]),
    y: points.map((p) => (Number.isNaN(numeric(p[1])) ? null : within(numeric(p[1])))),
    customdata: points.map((p) => p[2] ?? null),
    hoverinfo: points.some((p) => p[2] != null) ? "none" : "skip",
    opacity: layer.opacity ?? 1,
  };
  if (layer.line) {
    return {
      ...common,
      mode: "lines",
      line: { color, width: layer.width ?? 2, dash: layer.dash, shape: layer.shape },
    };
  }
  const [symbol, open] = [layer.symbol ?? "circle", layer.hollow ? "-open" : ""];
  const isCrowded = layer.dots.length > MOST_DOTS / 2;
  const reach = (p, k) => (isNumber(p[k]) && !p.edge ? Math.abs(within(p[k]) - p[1]) : 0);
  const flags = points.map((p) => flag(isNumber(p[2]) && study.rows[p[2]], x, y, isTurned));
  return {
    ...common,
    mode: "markers",
    ...(flags.some(Boolean) && {
      mode: "markers+text",
      text: flags,
      textposition: "middle right",
      textfont: { color: colour("ink"), size: 13 },
    }),
    marker: {
      color,
      size: (layer.size ?? 8) * (isCrowded ? 0.6 : 1),
      line: { color, width: layer.hollow ? 1.5 : 0 },
      // Only a trace with dots off the scale has a list of symbols.
      symbol: points.some((p) => p.edge)
        ? points.map((p) => (p.edge ? `triangle-${p.edge}` : symbol) + open)
        : symbol + open,
    },
    error_y: layer.bars && {
      array: points.map((p) => reach(p, 4)),
      arrayminus: points.map((p) => reach(p, 3)),
      color: colour(layer.bars),
      width: 0,
      thickness: layer.thickness ?? 1.5,
    },
  };
}

/** The dots to draw. Those off the scale wait at its edge, and of many that overlap, one stands for all. */
function visible(dots, x, y, size) {
  const isInside = (share) => share >= 0 && share <= 1;
  const placed = dots.flatMap((point) => {
    const [u, v] = [x.share(numeric(point[0])), y.share(numeric(point[1]))];
    if (Number.isNaN(u) || Number.isNaN(v)) return [];
    if (isInside(u) && isInside(v)) return [point];
    if (x.isZoomed || y.isZoomed) return [];
    const edge = isInside(v) ? (u < 0 ? "left" : "right") : v < 0 ? "down" : "up";
    const pinned = (axis, share, value) =>
      isInside(share) ? value : axis.at(share < 0 ? 0.02 : 0.98);
    return [Object.assign([pinned(x, u, point[0]), pinned(y, v, point[1]), point[2]], { edge })];
  });
  if (placed.length <= MOST_DOTS) return placed;
  const [across, down] = [size.width / 9, size.height / 9];
  const cell = (p) => `${Math.round(x.share(p[0]) * across)} ${Math.round(y.share(p[1]) * down)}`;
  return [...new Map(placed.map((point) => [cell(point), point])).values()];
}
