// Setting a campaign up: what each column is, and then its ranges, goals and rules.

const ROLES = [
  ["parameters", "Setting"],
  ["objectives", "Goal"],
  ["outcomes", "Limit"],
  [null, "Not used"],
];
const OWN_SECTIONS = ["parameter_constraints", "related", "result_words"];

/** The form outlasts a visit to another tab. `was` is the file as it was read, or null if it is new. */
const setup = Vue.reactive({
  table: address.get("table"),
  was: null,
  sections: {},
  schema: null,
  survey: null,
  files: [],
  mistakes: [],
  warnings: [],
  names: {},
  mixture: { parts: [], total: 100 },
  wasTried: false,
  isSaved: false,
  error: null,
});

const copyOf = (data) => JSON.parse(JSON.stringify(data));
const entriesOf = (name) => setup.sections[name] ?? {};
const isSetupEdited = () => JSON.stringify(setup.sections) !== JSON.stringify(setup.was ?? {});
const roleOf = (name) =>
  ROLES.find(([role]) => role && Object.hasOwn(entriesOf(role), name))?.[0] ?? null;

/** Sets the value at some keys of the sections. With no value, it removes the key. */
function put([key, ...rest], value, table = setup.sections) {
  if (rest.length) table[key] ??= {};
  if (rest.length) put(rest, value, table[key]);
  else if (value === undefined) delete table[key];
  else table[key] = value;
  setup.isSaved = false;
}

const valueAt = (keys) => keys.reduce((table, key) => table?.[key], setup.sections);

const SetUp = {
  setup() {
    const loading = Vue.reactive({ error: null });
    keepDoing(() => attempt(loading, readSetup));
    const check = latestOnly(async () => {
      await pause(200);
      const { table, sections } = setup;
      const found = await api("POST", "/api/check", { table, sections }).catch(() => ({}));
      Object.assign(setup, found);
    });
    Vue.watch(() => [setup.table, JSON.stringify(setup.sections)], check, { immediate: true });
    return () => [errorNotice(loading), setup.schema && setupForm()];
  },
};

/** Follows the file while nothing has been edited here. After that, a save merges the two. */
async function readSetup() {
  if (isCampaign) {
    const { table, sections } = await api("GET", campaignPath());
    const isNews = JSON.stringify(sections) !== JSON.stringify(setup.was);
    if (isNews && !isSetupEdited())
      Object.assign(setup, { was: sections, sections: copyOf(sections) });
    setup.table = table;
  }
  if (setup.schema) return;
  const [schema, files, survey] = await Promise.all([
    api("GET", "/form"),
    api("GET", "/api/tables"),
    api("GET", `/api/tables/${inPath(setup.table)}`).catch((error) => {
      if (!isCampaign && error.status !== 404) throw error; // A campaign's may have no rows yet.
    }),
  ]);
  const folder = setup.table.slice(0, setup.table.lastIndexOf("/") + 1);
  const beside = files.filter(({ name }) => name.startsWith(folder) && name !== setup.table);
  Object.assign(setup, {
    schema,
    survey,
    files: beside.map(({ name }) => name.slice(folder.length)),
  });
}

async function saveSetup(options = {}) {
  setup.wasTried = true;
  await attempt(setup, async () => {
    const { table, was, sections } = setup;
    const saved = was
      ? await api("PUT", campaignPath(), { sections, was, ...options })
      : await api("POST", "/api/campaigns", { table, sections, ...options });
    Object.assign(setup, { was: saved.sections, sections: copyOf(saved.sections), isSaved: true });
    if (!was) location.replace(addressOf({ campaign: saved.name, tab: "plan" }));
  });
  if (setup.error?.mistakes) {
    Object.assign(setup, { mistakes: setup.error.mistakes, error: null });
    await Vue.nextTick();
    const first = document.querySelector(".mistake");
    first?.closest(".field, .entry, .card")?.querySelector("input, select, textarea")?.focus();
    first?.scrollIntoView({ block: "center" });
  }
}

function setupForm() {
  const others = setup.schema[""].filter(
    ({ key }) => !setup.schema[key] && !OWN_SECTIONS.includes(key),
  );
  const words = new Set([...Object.keys(entriesOf("result_words")), ...wordsInResults()]);
  const hasMore = [...others.map(({ key }) => key), "related"].some(
    (key) => valueAt([key]) != null,
  );
  return h(
    ".setup",
    setup.survey && columnsCard(),
    entriesCard("parameters", "Settings", "What you choose for an experiment.", "setting"),
    entriesCard("objectives", "Goals", "The results that you want to improve.", "goal"),
    entriesCard("outcomes", "Limits", "The results that only have to stay within limits.", "limit"),
    rulesCard(),
    words.size > 0 && card("words", "Words in place of results", null, wordFields([...words])),
    h(
      "details.card",
      { open: hasMore || undefined },
      h("summary", "Earlier work, costs and words such as “trace”"),
      relatedFields(),
      h(
        ".fields",
        others.map((each) => schemaField([each.key], each)),
      ),
      nameForm("result_words", "word", (word) => put(["result_words", word], "unmeasured")),
    ),
    saveBar(),
  );
}

/** The mistakes and warnings at some keys. Those further in count too, unless a field has them. */
function messagesAt(keys, ownFields = []) {
  const isHere = ({ at }) =>
    keys.every((key, k) => at[k] === key) && !ownFields.includes(at[keys.length]);
  const shown = (kind) => (each) => h(`p.${kind}`, { role: "alert" }, each.message);
  return [
    ...setup.mistakes.filter(isHere).map(shown("mistake")),
    ...setup.warnings.filter(isHere).map(shown("caution")),
  ];
}

function columnsCard() {
  const { columns, count: rows } = setup.survey;
  const spare = columns.filter(({ name, doubt }) => !roleOf(name) && !doubt);
  const hasResult = columns.some(({ name }) => ["objectives", "outcomes"].includes(roleOf(name)));
  const line = (tag, cell) =>
    h(
      "tr",
      columns.map((each) => h(tag, { "data-role": roleOf(each.name) }, cell(each))),
    );
  const role = ({ name, doubt }) => [
    menu(roleOf(name), ROLES, (chosen) => giveRole(name, chosen), { "aria-label": `${name} is a` }),
    doubt && roleOf(name) === "parameters" && h("p.caution", `It ${doubt}.`),
  ];
  return card(
    "columns",
    ["What is each column?", h("small", ` ${setup.table}, ${plural(rows, "row")}`)],
    !setup.was &&
      hasResult &&
      spare.length > 0 &&
      button("The others are settings", () =>
        spare.forEach(({ name }) => giveRole(name, "parameters")),
      ),
    h(
      ".scroll.columns",
      { tabindex: 0 },
      h(
        "table.plain",
        h(
          "thead",
          line("th.text", ({ name }) => name),
          line("td.text", role),
        ),
        h(
          "tbody",
          columns[0].cells.map((_, k) => line("td.text", ({ cells }) => cells[k])),
        ),
      ),
    ),
  );
}

/** A new setting starts with what its rows have shown, and a mixture gets its rule once it is whole. */
function giveRole(name, role) {
  for (const [each] of ROLES) if (each && valueAt([each, name])) put([each, name], undefined);
  const column = setup.survey?.columns.find((each) => each.name === name);
  if (role) put([role, name], role === "parameters" ? copyOf(column?.setting ?? {}) : {});
  for (const { parts, total } of setup.survey?.mixtures ?? []) {
    if (!parts.includes(name)) continue;
    const rule = mixtureRule(parts, total);
    const rules = (setup.sections.parameter_constraints ?? []).filter((each) => each !== rule);
    const isWhole = parts.every((part) => roleOf(part) === "parameters");
    put(["parameter_constraints"], isWhole ? [...rules, rule] : rules);
  }
}

const wordsInResults = () =>
  (setup.survey?.columns ?? [])
    .filter(({ name }) => ["objectives", "outcomes"].includes(roleOf(name)))
    .flatMap(({ words }) => words);

function entriesCard(name, heading, hint, noun) {
  const entries = Object.keys(entriesOf(name));
  const add = (typed) =>
    roleOf(typed) ? put([name, typed], valueAt([name, typed]) ?? {}) : giveRole(typed, name);
  return card(
    name,
    [heading, h("small", ` ${hint}`)],
    null,
    entries.map((each) => entry([name, each])),
    setup.wasTried && messagesAt([name], entries),
    nameForm(name, noun, add),
  );
}

/** Asks for the name of something new. */
function nameForm(key, noun, add) {
  const send = async () => {
    const name = setup.names[key]?.trim();
    setup.names[key] = "";
    if (name) add(name);
  };
  const box = h("input", {
    value: setup.names[key] ?? "",
    placeholder: `Name of a new ${noun}`,
    "aria-label": `Name of a new ${noun}`,
    onInput: ({ target }) => (setup.names[key] = target.value),
  });
  return form(".adding", send, box, h("button.button", `Add ${noun}`));
}

const inRule = (name) => (/^[\p{L}_][\p{L}\d_]*$/u.test(name) ? name : `\`${name}\``);
const mixtureRule = (parts, total) => `${parts.map(inRule).join(" + ")} == ${total}`;

function rulesCard() {
  const keys = ["parameter_constraints"];
  const rules = valueAt(keys) ?? [];
  const line = (rule, k) => [
    h(
      ".adding",
      textBox(rule, (typed) => put(keys, rules.with(k, typed ?? "")), {
        class: "rule",
        "aria-label": `Rule ${k + 1}`,
      }),
      removeButton(`Remove rule ${k + 1}`, () => put(keys, rules.toSpliced(k, 1))),
    ),
    rule && messagesAt([...keys, k]),
  ];
  const { mixture } = setup;
  const amounts = Object.keys(entriesOf("parameters")).filter(
    (name) => !valueAt(["parameters", name, "choices"]),
  );
  const parts = amounts.filter((name) => mixture.parts.includes(name));
  const part = (name) => {
    const take = (isOn) =>
      (mixture.parts = isOn ? [...parts, name] : parts.filter((each) => each !== name));
    return field(name, tickBox(parts.includes(name), take), null, { class: "of-switch" });
  };
  const addMixture = () => {
    put(keys, [...rules, mixtureRule(parts, mixture.total)]);
    mixture.parts = [];
  };
  return card(
    "rules",
    ["Rules", h("small", " What every experiment must keep to.")],
    null,
    rules.map(line),
    messagesAt(
      keys,
      rules.map((_, k) => k),
    ),
    h(
      ".adding",
      button("Add rule", () => put(keys, [...rules, ""])),
      h(
        "small",
        "Such as ",
        h("code", "acid <= 2 * base"),
        " or ",
        h("code", "solvent != 'THF' or temperature <= 66"),
        ". A name with spaces goes in `backticks`.",
      ),
    ),
    amounts.length > 1 &&
      h(
        "details",
        h("summary", "A mixture, whose parts add up to a total"),
        h(".fields", amounts.map(part)),
        h(
          ".fields",
          field(
            "Total",
            numberBox(mixture.total, (total) => (mixture.total = total)),
          ),
          button("Add mixture", addMixture, {
            disabled: parts.length < 2 || !isNumber(mixture.total),
          }),
        ),
      ),
  );
}

function saveBar() {
  const { error, mistakes, was } = setup;
  const isEdited = isSetupEdited();
  const placed = ({ at }) => at.length && setup.schema[""].some(({ key }) => key === at[0]);
  const discard = () => Object.assign(setup, { sections: copyOf(was), error: null });
  const standing =
    mistakes.length && (setup.wasTried || was)
      ? `${plural(mistakes.length, "thing")} to mend first`
      : setup.isSaved
        ? "Saved"
        : isEdited && was
          ? "Not saved yet"
          : "";
  return h(
    ".savebar",
    !error?.conflicts && errorNotice(setup),
    [...mistakes, ...setup.warnings]
      .filter((each) => !placed(each))
      .map(({ message }) => h("p.notice", message)),
    h(
      ".actions",
      h("span", { role: "status" }, standing),
      error?.mayBeOpen && button("Nobody has it open", () => saveSetup({ closed: true })),
      was && isEdited && button("Discard changes", discard),
      mainButton(was ? "Save" : "Create campaign", () => saveSetup(), {
        disabled: was && !isEdited,
      }),
    ),
    error?.conflicts &&
      question(
        "The campaign file was changed meanwhile",
        conflictTable(
          error.conflicts.map(({ at, theirs, mine }) => [
            at.slice(1).join(", ") || at[0],
            theirs,
            mine,
          ]),
        ),
        button("Keep the file's", () => saveSetup({ keep: "theirs" })),
        mainButton("Use mine", () => saveSetup({ keep: "mine" })),
      ),
  );
}
