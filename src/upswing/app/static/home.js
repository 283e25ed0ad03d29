// The folder's campaigns and studies, the ways to start a new one, and several laid over each other.

const isCampaignName = (name) => /^[^:]*\.toml:/i.test(name);

/** A campaign goes by its table, and a study by its own name, each with the file that it is in. */
function titleOf(name) {
  const [, folder, file, own] = /^((?:[^:]*\/)?)([^:]*):(.*)$/s.exec(name) ?? [, "", "", name];
  return isCampaignName(name)
    ? [folder + own, h("small", ` ${file}`)]
    : [own, h("small", ` ${folder}${file}`)];
}

const Home = {
  setup() {
    const home = Vue.reactive({ tables: [], picked: [], name: "", suffix: ".xlsx", error: null });
    keepDoing(async () => (home.tables = await api("GET", "/api/tables").catch(() => home.tables)));
    const setUp = (table) => location.assign(addressOf({ table }));
    const upload = (file) =>
      attempt(home, async () => {
        if (!file) return;
        if (file.size > link.mostUpload)
          throw new Refusal(`${file.name} is over the limit of ${link.mostUpload / 1e6} MB.`);
        setUp((await api("PUT", `/api/tables/${inPath(file.name)}`, file)).name);
      });
    const startEmpty = () => {
      const table = home.name.trim().replace(/\.(xlsx|csv)$/i, "") + home.suffix;
      if (!home.tables.some(({ name }) => name === table)) setUp(table);
      else home.error = new Refusal(`The folder has a ${table} already. Choose another name.`);
    };
    const entry = (each) => {
      const { name } = each;
      const pick = (isOn) =>
        (home.picked = isOn
          ? [...home.picked, name]
          : home.picked.filter((other) => other !== name));
      const href = addressOf(isCampaignName(name) ? { campaign: name } : { study: name });
      return h(
        ".listed",
        { key: name },
        studyCard(each, href, titleOf(name)),
        study.parts.studies.length > 1 &&
          h(
            "label",
            tickBox(home.picked.includes(name), pick, { "aria-label": `Compare ${name}` }),
            "Compare",
          ),
      );
    };
    const onDrop = (event) => (event.preventDefault(), upload(event.dataTransfer.files[0]));
    const formats = [
      [".xlsx", "Excel"],
      [".csv", "CSV"],
    ];
    return () => {
      const { studies = [] } = study.parts;
      const spare = home.tables.filter(
        ({ name, isUsed }) => !isUsed && /\.(csv|tsv|xlsx)$/i.test(name),
      );
      const compare = () =>
        location.assign(addressOf(home.picked.map((name) => ["compare", name])));
      return [
        h(
          "header",
          h("h1", study.parts.title),
          h(
            ".tools",
            home.picked.length > 0 &&
              mainButton(`Compare ${home.picked.length}`, compare, {
                disabled: home.picked.length < 2,
              }),
          ),
        ),
        studies.length > 0 && h(".grid.narrow.studies", studies.map(entry)),
        section(
          "new",
          "New campaign",
          null,
          errorNotice(home),
          h(
            ".grid.wide",
            h(
              ".card.drop",
              { onDrop, onDragover: (event) => event.preventDefault() },
              h("h3", "From a spreadsheet"),
              h(
                "p.note",
                `A table of your experiments so far, as .xlsx, .csv or .tsv of up to ${link.mostUpload / 1e6} MB. Drop it here, and it is copied into this folder.`,
              ),
              h("input", {
                type: "file",
                accept: ".xlsx,.csv,.tsv",
                "aria-label": "A spreadsheet",
                onChange: ({ target }) => upload(target.files[0]),
              }),
              spare.length > 0 && h("p.note", "Or one that is here already:"),
              h(
                ".spare",
                spare.map(({ name }) =>
                  h("a.button", { key: name, href: addressOf({ table: name }) }, name),
                ),
              ),
            ),
            form(
              ".card",
              startEmpty,
              h("h3", "From nothing"),
              h(
                "p.note",
                "Say what you vary and what you want, and get a first batch. The table is made for you.",
              ),
              h(
                ".fields",
                field(
                  "Name",
                  textBox(home.name, (name) => (home.name = name ?? ""), {
                    required: true,
                    pattern: '[^.\\/\\\\:*?"<>\\|][^\\/\\\\:*?"<>\\|]*',
                  }),
                  null,
                  { class: "of-text" },
                ),
                field(
                  "Kept as",
                  menu(home.suffix, formats, (suffix) => (home.suffix = suffix)),
                ),
                h("button.button", "Set up"),
              ),
            ),
          ),
        ),
      ];
    };
  },
};

const Overlay = {
  setup() {
    const state = Vue.shallowReactive({ result: null, by_cost: false, found: null, error: null });
    const read = () =>
      attempt(state, async () => {
        const { result, by_cost } = state;
        const found = await api("POST", "/overlay", {
          studies: address.getAll("compare"),
          result,
          by_cost,
        });
        if (JSON.stringify(found) !== JSON.stringify(state.found)) state.found = found;
      });
    keepDoing(read);
    const change = (choices) => () => {
      Object.assign(state, choices);
      plotState("overlay").zoom = {};
      read();
    };
    return () => {
      const { results, result, hasCosts, studies, chart } = state.found ?? {};
      const keys = studies?.map((name, k) => [
        "circle",
        chart.traces[`dots ${k}`].marker.color,
        titleOf(name),
      ]);
      return [
        h("h1", "Side by side"),
        errorNotice(state),
        chart &&
          card(
            "overlay",
            result,
            [
              results.length > 1 &&
                results.map((name) => toggle(name, name === result, change({ result: name }))),
              scaleTools("overlay", chart),
              hasCosts && toggle("By cost", state.by_cost, change({ by_cost: !state.by_cost })),
            ],
            plot("overlay", `${result} in each study`, chart, { height: 460 }),
            legend(["overlay"], [{ legend: keys }]),
            h(
              "p.note",
              "A line is a study's best so far, and a hollow dot is infeasible. A study that lacks this result is left out.",
            ),
          ),
      ];
    };
  },
};
