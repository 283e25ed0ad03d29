// Starts the page, and keeps it current from a server or from the files of a watch.

const PAUSE = 700;
/** After so many milliseconds without word, the page says that it has lost touch. */
const SILENCE = 8000;

const root = document.getElementById("page");
const link = JSON.parse(root.dataset.link);
link.isLive = Boolean(link.poll || link.script);
/** When the feed was last heard and last had news, by this machine's clock; and its own time then. */
const contact = { heard: null, changed: Date.now(), opened: Date.now(), now: null, failures: 0 };

async function unpacked(base64) {
  const letters = atob(base64),
    bytes = new Uint8Array(letters.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = letters.charCodeAt(k);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
}

/** Applies an update, or returns false if it starts after the version that the page has. */
function receive({ feed, since, version, parts, count, rows }) {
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
  Object.assign(study, {
    feed,
    version,
    rows: all,
    parts: { ...(since === 0 ? kept : study.parts), ...parts },
  });
  contact.changed = Date.now();
  return true;
}

async function fromServer() {
  const query = new URLSearchParams({ feed: study.feed, since: study.version });
  const response = await fetch(`${link.poll}&${query}`, { signal: AbortSignal.timeout(60000) });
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
  show();
}

function isLost() {
  const silence = Date.now() - Math.max(contact.heard ?? 0, contact.opened);
  return link.isLive && (contact.failures > 2 || silence > SILENCE);
}

function status() {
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

function trouble() {
  if (!isLost())
    return study.parts.problem && h("p.notice.trouble", { role: "alert" }, study.parts.problem);
  const since = contact.heard ? ` since ${clock(contact.heard / 1000)}` : "";
  const command = h("code", link.poll ? "upswing dashboard" : "upswing report --watch");
  return h(
    "p.notice.bad.trouble",
    { role: "alert" },
    "No word from ",
    command,
    `${since}. This page catches up when it is back.`,
  );
}

let isShowing = false;

function show() {
  // Patching can fire events, whose handlers must not patch in the middle of it.
  if (isShowing) return queueMicrotask(show);
  const { title, studies, layout } = study.parts;
  const { nav, content } = studies
    ? listPage()
    : layout
      ? studyPage()
      : { content: !trouble() && h("p.note", "Loading…") };
  const home = link.home
    ? h("a.brand", { href: link.home }, "‹ Studies")
    : h("span.brand", "Upswing");
  document.title = title;
  isShowing = true;
  try {
    patch(root, [
      h("header.top", h(".bar", home, h("nav", nav), status()), trouble()),
      h("main", h("h1", title), content),
    ]);
  } finally {
    isShowing = false;
  }
}

async function start() {
  const library = document.getElementById("plotly").textContent;
  const unpacking = library && unpacked(library);
  receive(JSON.parse(await unpacked(document.getElementById("update").textContent)));
  const followAddress = () => {
    const named = location.hash.match(/^#trial-(\d+)$/);
    choose(view, { trial: named && Number(named[1]) })();
  };
  addEventListener("hashchange", followAddress);
  followAddress();
  if (link.isLive) {
    // A browser slows the timers of a hidden page, which is no fault of the feed's.
    document.addEventListener("visibilitychange", () => (contact.opened = Date.now()));
    setInterval(show, 1000);
    poll();
  }
  if (unpacking) {
    await painted(); // Plotly takes a second to start, so the rest comes first.
    document.head.append(
      Object.assign(document.createElement("script"), { text: await unpacking }),
    );
    plotly = window.Plotly;
    drawInTurn();
  }
}

start();
