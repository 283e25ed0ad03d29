// Starts the page, and keeps it current from a server or from the files of a watch.

const PAUSE = 700;
/** After so many milliseconds without word, the page says that it has lost touch. */
const SILENCE = 8000;

const root = document.getElementById("page");
const link = JSON.parse(root.dataset.link);
link.isLive = Boolean(link.poll || link.script);
/**
 * By this machine's clock: the time, and when the feed was last heard and last had news.
 * `now` is the feed's own time then.
 */
const contact = Vue.reactive({
  time: Date.now(),
  heard: null,
  changed: Date.now(),
  opened: Date.now(),
  now: null,
  failures: 0,
});

async function unpacked(base64) {
  const letters = atob(base64),
    bytes = new Uint8Array(letters.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = letters.charCodeAt(k);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
}

/** Applies an update, or returns false if it starts after the version that the page has. */
function receive({ feed, since, version, parts, patches, count, rows }) {
  if (since > 0 && (feed !== study.feed || since > study.version)) return false;
  if (feed === study.feed && version <= study.version) return true;
  // After a restart, the model stays until the new one is fitted, so the page does not collapse.
  const isSameStudy =
    count >= study.rows.length &&
    study.rows.length > 0 &&
    ["title", "layout"].every((n) => JSON.stringify(parts[n]) === JSON.stringify(study.parts[n]));
  const kept = isSameStudy ? { model: study.parts.model } : {};
  const all = since === 0 ? [] : study.rows.slice(0, count);
  for (const row of rows) all[row.number] = row;
  for (const [to, edits] of patches) {
    if (to > study.version)
      parts.figures = edits.reduce(edited, parts.figures ?? study.parts.figures);
  }
  Object.assign(study, {
    feed,
    version,
    rows: all,
    parts: { ...(since === 0 ? kept : study.parts), ...parts },
  });
  contact.changed = Date.now();
  return true;
}

/** A copy of a value after one edit: at its path a value, nothing, or a list's new tail. */
function edited(old, [[key, ...path], ...edit]) {
  const [value, start] = edit;
  if (key === undefined) return start == null ? value : old.slice(0, start).concat(value);
  const copy = { ...old, [key]: edited(old[key], [path, ...edit]) };
  if (copy[key] === undefined) delete copy[key];
  return copy;
}

async function fromServer() {
  const query = new URLSearchParams({ feed: study.feed, since: study.version });
  const response = await fetch(`${link.poll}&${query}`, { signal: AbortSignal.timeout(60000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function fromFile(part) {
  const script = document.createElement("script");
  try {
    await new Promise((onload, onerror) => {
      document.head.append(
        Object.assign(script, { src: `${link.script}.${part}.js?${Date.now()}`, onload, onerror }),
      );
    });
  } finally {
    script.remove();
  }
  return JSON.parse(await unpacked(window.upswingUpdate));
}

async function poll() {
  try {
    const update = await (link.poll ? fromServer() : fromFile("recent"));
    if (!receive(update)) receive(await fromFile("all"));
    // A file outlives a watch that is killed, so only a change in it is a sign of life.
    if (link.poll || (contact.now && update.now !== contact.now)) contact.heard = Date.now();
    Object.assign(contact, { now: update.now, failures: 0 });
  } catch {
    contact.failures++;
  }
  setTimeout(poll, contact.failures > 10 ? 3 * PAUSE : PAUSE);
}

function isLost() {
  const silence = contact.time - Math.max(contact.heard ?? 0, contact.opened);
  return link.isLive && (contact.failures > 2 || silence > SILENCE);
}

function Status() {
  if (!link.isLive) return link.written && h("span.status", `Written ${moment(link.written)}`);
  const [state, words] = isLost()
    ? ["failed", "Lost touch"]
    : study.parts.problem
      ? ["pruned", "Waiting"]
      : contact.heard
        ? ["running", "Live"]
        : ["pruned", "Connecting"];
  return h(
    "span.status",
    { id: "status" },
    dot(state),
    h("b", { role: "status" }, words),
    h("span", `updated ${clock(contact.changed / 1000)}`),
  );
}

function Trouble() {
  if (!isLost())
    return study.parts.problem && h("p.notice.trouble", { role: "alert" }, study.parts.problem);
  const since = contact.heard ? ` since ${clock(contact.heard / 1000)}` : "";
  const command = h(
    "code",
    `upswing ${link.plotly ? "app" : link.poll ? "dashboard" : "report --watch"}`,
  );
  return h(
    "p.notice.bad.trouble",
    { role: "alert" },
    "No word from ",
    command,
    `${since}. This page catches up when it is back${link.plotly ? ", and you have opened its new address" : ""}.`,
  );
}

/** The top bar and the content of any page. */
const frame = (home, nav, content) => [
  h("header.top", h(".bar", home, h("nav", nav), Vue.h(Status)), Vue.h(Trouble)),
  h("main", content),
  Vue.h(Tooltip),
];

async function start(page) {
  receive(JSON.parse(await unpacked(document.getElementById("update").textContent)));
  const followAddress = () => {
    const named = location.hash.match(/^#trial-(\d+)$/);
    view.trial = named && Number(named[1]);
  };
  addEventListener("hashchange", followAddress);
  followAddress();
  const app = Vue.createApp(page);
  app.config.errorHandler = (error) => reportError(error);
  app.mount(root);
  if (link.isLive) {
    // A browser slows the timers of a hidden page, which is no fault of the feed's.
    document.addEventListener("visibilitychange", () => (contact.opened = Date.now()));
    setInterval(() => (contact.time = Date.now()), 1000);
    poll();
  }
}
