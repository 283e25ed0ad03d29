// The app's page: the folder, a new campaign, a comparison, or the tabs of one campaign or study.

const Understand = () =>
  study.parts.layout
    ? [
        introduction(),
        studySections().map(([, , content]) => content),
        !study.rows.length &&
          isCampaign &&
          h(
            "p",
            mainButton("Plan the first batch", () => openTab("plan")),
          ),
      ]
    : !study.parts.problem && h("p.note", "Loading…");

const TABS = {
  ...(isCampaign && { setup: ["Set up", SetUp], plan: ["Plan", Plan], record: ["Record", Record] }),
  understand: ["Understand", Understand],
  explore: ["Explore", Explore],
};
const tab = Vue.ref(address.get("tab"));

function openTab(name) {
  history.pushState(
    null,
    "",
    addressOf({ [isCampaign ? "campaign" : "study"]: opened, tab: name }),
  );
  tab.value = name;
  scrollTo(0, 0);
}

/** A campaign opens where its work is: at a mistake, at its first batch, or at its results. */
function firstTab() {
  const { layout, problem, totals } = study.parts;
  if (!layout && !problem) return null;
  if (!isCampaign || totals?.counts.complete) return "understand";
  if (problem) return grid.error ? "setup" : grid.table && "record";
  return study.rows.length ? "record" : "plan";
}

/** Where a workbook has the table on several worksheets, one of them can be taken alone. */
function sheetMenu() {
  const [file, table, sheet] = opened.split(":");
  if (!table || !(sheet || grid.table?.sheets.length > 1)) return null;
  const options = [[undefined, "All worksheets"], ...plainOptions(grid.table?.sheets ?? [sheet])];
  const open = (chosen) =>
    location.assign(addressOf({ campaign: [file, table, chosen].filter(Boolean).join(":") }));
  return menu(sheet, options, open, { "aria-label": "Worksheet" });
}

const Opened = {
  setup() {
    if (isCampaign) keepDoing(readTable);
    Vue.watchEffect(() => Object.hasOwn(TABS, tab.value) || (tab.value = firstTab()));
    return () => [
      h("header", h("h1", titleOf(opened)), h(".tools", isCampaign && sheetMenu())),
      Vue.h(SavingNotices),
      TABS[tab.value] && Vue.h(TABS[tab.value][1]),
      study.parts.layout && Vue.h(trialDialog),
    ];
  },
};

function AppPage() {
  const tabLink = ([name, [label]]) =>
    h(
      "button",
      {
        key: name,
        "aria-current": name === tab.value ? "page" : null,
        onClick: () => openTab(name),
      },
      label,
    );
  const isNew = address.has("table");
  const page = opened ? Opened : isNew ? SetUp : address.has("compare") ? Overlay : Home;
  document.title = `${study.parts.title} · Upswing`;
  return frame(
    page === Home ? h("span.brand", "Upswing") : h("a.brand", { href: "/" }, "‹ Upswing"),
    opened && Object.entries(TABS).map(tabLink),
    [isNew && h("h1", "New campaign", h("small", ` ${setup.table}`)), Vue.h(page)],
  );
}

if (address.has("token")) {
  address.delete("token"); // A cookie has it now.
  history.replaceState(null, "", address.size ? addressOf(address) : "/");
}
if (opened) link.poll += new URLSearchParams({ study: opened });
addEventListener(
  "popstate",
  () => (tab.value = new URLSearchParams(location.search).get("tab") ?? firstTab()),
);
addEventListener("keydown", (event) => {
  if (
    tab.value === "record" &&
    (event.ctrlKey || event.metaKey) &&
    event.key === "z" &&
    !event.target.closest("tfoot")
  ) {
    event.preventDefault();
    undo();
  }
});
addEventListener("beforeunload", (event) => {
  document.activeElement.blur(); // A cell that is being typed in is then on its way too.
  if (saving.queue.length || isSetupEdited()) event.preventDefault();
});
// Plotly starts while the server reads the study.
if (opened && ["understand", null].includes(tab.value)) loading ??= loadPlotly();
start(AppPage);
